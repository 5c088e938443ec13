"""`kmbench.cluster` and `kmbench.predict`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from kmbench.clustering.analysis import analyse
from kmbench.clustering.design import Design, set_aside
from kmbench.clustering.model import Model
from kmbench.clustering.model_storage import model_file, read_model
from kmbench.clustering.null_test import null_test_input
from kmbench.clustering.predict import Prediction, classify
from kmbench.clustering.prediction_report import prediction_files
from kmbench.clustering.report import CLUSTER_TABLES, cluster_files
from kmbench.clustering.result import ClusterResult
from kmbench.clustering.sample_checks import preprocess_cohort
from kmbench.clustering.settings import ClusterSettings
from kmbench.clustering.shift import Adjust
from kmbench.clustering.storage import (
    cluster_index,
    cluster_manifest,
    prediction_index,
    prediction_manifest,
)
from kmbench.clustering.sweep import plan_sweep, run_sweep
from kmbench.core.dataset import Dataset, default_names
from kmbench.data.sources import Source, one_source
from kmbench.engine.thread_limits import single_threaded
from kmbench.engine.threads import thread_map
from kmbench.errors import InputError, advice_for
from kmbench.io.file_options import FileOptions
from kmbench.parallel import worker_count
from kmbench.plugins.catalogue import PluginFiles
from kmbench.report.page import Export, exported_names
from kmbench.runner.execution import Execution, RunOptions, open_store
from kmbench.runner.jobs import as_stored
from kmbench.runner.observer import Observer
from kmbench.store.archive import Damaged
from kmbench.store.default_folder import Input, Output, claim_output, inputs_entry
from kmbench.store.folder import ARCHIVE, MODEL, OutputFolder
from kmbench.store.results import archive_file, manifest_file
from kmbench.validation import validate_value

DataLike = Any  # a built-in name, a path, a `Source`, or data in memory

_FOLDER_SUFFIXES = {"cluster": "clusters", "predict": "predicted"}  # of the default folders


@advice_for("python")
def cluster(
    data: DataLike,
    *,
    out: Output | None = None,
    jobs: int | None = None,
    fresh: bool = False,
    plugins: PluginFiles = (),
    export: Export = None,
    observer: Observer | None = None,
    **options: Any,
) -> ClusterResult:
    """Test whether a data set has clusters, choose their number, and describe them.

    `data` is a built-in name, a path, or data in memory whose rows are samples: an array, a sparse
    matrix, a DataFrame, an AnnData or a data set from `kmbench.load_dataset`. The `options` are
    those of the command: `k`, `k_max`, `preprocess`, `algorithm`, `alpha`, `resamples`, `seed`,
    `batch`, `subject`, `survival=(time, status)`, and the reading options, such as `labels`.

    Nothing is written unless `out` is given. Then the run can resume, and the result and the model
    are stored there. `export="tables"` also writes the CSV files, and `export="page"` adds
    report.html and the figures."""
    reading = {key: options.pop(key) for key in ("name", *vars(FileOptions())) if key in options}
    run_options, settings = RunOptions(jobs, fresh=fresh), ClusterSettings.validated(**options)
    settings.steps()  # so that a mistake in them is reported before the data is read
    method, source = settings.method(plugins), _source(data, reading)
    names = [MODEL, *exported_names(export, CLUSTER_TABLES, out)]
    observer = observer or Observer()
    if isinstance(source.origin, Path):
        observer.reading(source.origin)
    folder, inputs = _claim(out, "cluster", source, names)
    with (
        observer.progress(source.name) as progress,
        single_threaded(),
        thread_map(worker_count(jobs)) as map_on_threads,
    ):
        declared = settings.batch, settings.subject, *(settings.survival or ())
        cohort = preprocess_cohort(_load(source, declared), settings, map_on_threads)
        observer.data_loaded(cohort.raw.describe(), cohort.raw.builtin)
        plan = plan_sweep(cohort.preprocessed, settings, method, cohort.design.subjects)
        # The null test does not depend on the sweep, so a thread prepares it in the meantime.
        tested = map_on_threads(null_test_input, [cohort], [plan.points], [settings.seed])
        with open_store(folder, plan.workload, run_options) as store:
            with Execution(plan.workload, store, run_options, progress) as execution:
                sweep = run_sweep(plan, execution, store)
            genes = _genes_of_embedding(source, cohort.raw)
            result = analyse(cohort, sweep, next(tested), settings, method, genes, map_on_threads)
            config = as_stored({"dataset": source.as_config(), **vars(settings)})
            provenance = {"data": [plan.data.provenance()], **plan.workload.provenance()}
            result = replace(result, manifest=cluster_manifest(result, config, provenance | inputs))
            files = chain([model_file(result)], cluster_files(result, export, jobs))
            store.save(cluster_index(result), files)
    return result


@advice_for("python")
def predict(
    model: str | os.PathLike | ClusterResult,
    data: DataLike,
    *,
    adjust: Adjust = "auto",
    subject: str | None = None,
    survival: tuple[str, str] | None = None,
    out: Output | None = None,
    export: Export = "tables",
    **reading: Any,
) -> Prediction:
    """Assign each new sample to one of the clusters that `cluster` found, or -1 if it fits none.

    `model` is the result of `cluster`, its folder, or the model.npz in that folder. `data` and
    its reading options are as in `cluster`. Features are matched by id, in any order, or by
    position if neither cohort names them.

    `adjust="auto"` centres each feature if there is a systematic shift between the cohorts;
    "center" always does, and "none" never. `subject` and `survival=(time, status)` name columns of
    the sample sheet.

    If `out` is given, the result and its CSV files are written there. `export="page"` adds
    report.html and the figures."""
    adjust = validate_value(Adjust, adjust, "adjust")
    subject = validate_value(str | None, subject, "subject")
    survival = validate_value(tuple[str, str] | None, survival, "survival")
    fitted, source = _open_model(model), _source(data, reading)
    model_path = None if isinstance(model, ClusterResult) else Path(model)
    names = [] if out is None else exported_names(export, ["assignments.csv"], out)
    folder, inputs = _claim(out, "predict", source, names, model_path)
    dataset = _load(source, [subject, *(survival or ())])
    prediction = classify(fitted, dataset, adjust, Design.read(dataset, subject, survival))
    options = {"adjust": adjust, "subject": subject, "survival": survival}
    config = as_stored({"dataset": source.as_config(), **options})
    prediction = replace(prediction, manifest=prediction_manifest(prediction, config) | inputs)
    if folder:
        archive = {ARCHIVE: archive_file(prediction_index(prediction))}
        with folder:
            stored = archive | manifest_file(prediction.manifest)
            folder.write_parts(chain([stored], prediction_files(prediction, export)))
    return prediction


def _load(source: Source, declared: Iterable[str | None]) -> Dataset:
    """Return the data, with these columns of its sample sheet set aside."""
    keep_classes = "label_column" in source.options
    return set_aside(source.load_without_copy(), declared, keep_classes)


def _genes_of_embedding(source: Source, data: Dataset) -> Dataset | None:
    """Return the main matrix of an .h5ad file, if the clustered matrix is an embedding in it."""
    is_h5ad = isinstance(source.origin, Path) and source.origin.suffix.lower() == ".h5ad"
    is_unnamed = data.features == default_names(len(data.features), "column ")
    if is_h5ad and is_unnamed and "table" in source.options:
        with suppress(InputError):  # the file may hold nothing but embeddings
            return replace(source, options=source.options | {"table": "X"}).load()
    return None


def _claim(
    out: Output | None,
    command: str,
    source: Source,
    exports: list[str],
    model: Path | None = None,
) -> tuple[OutputFolder | None, dict[str, Any]]:
    """Return the output folder, and the entry of its manifest that lists the inputs."""
    if out is None:
        return None, {}
    inputs = [Input.of_dataset(source.name, source.as_config())]
    if model:
        inputs.append(Input.of_file("model", model / MODEL if model.is_dir() else model))
    # A folder can be given as "..", which is not its name.
    name = Path(inputs[0].location).name if source.name == ".." else source.name
    folder = claim_output(out, f"{name}-{_FOLDER_SUFFIXES[command]}", command, inputs, exports)
    return folder, inputs_entry(inputs)


def _source(data: DataLike, reading: dict[str, Any]) -> Source:
    """Resolve the data and its reading options, without reading any data file."""
    return data if isinstance(data, Source) else one_source(data, **reading)


def _open_model(source: str | os.PathLike | ClusterResult) -> Model:
    if isinstance(source, str | os.PathLike):
        place = str(source)
        try:
            model = read_model(Path(source))
        except Damaged:
            message = f"the model in {place} is damaged; run 'kmbench cluster' again"
            raise InputError(message) from None
    else:
        place, model = "this result", source.model if isinstance(source, ClusterResult) else None
    if model is None:
        raise InputError(
            f"{place} holds no model; make one from the first cohort with "
            "'kmbench cluster FILE --out DIR', and give that DIR"
        )
    return model
