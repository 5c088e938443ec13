"""`cluster`: a run for each k, on all the samples and on draws of them, and its analysis."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from kmbench.benchmark.api import run_plan
from kmbench.benchmark.config import AlgorithmSpec
from kmbench.benchmark.result import BenchmarkResult
from kmbench.clustering.findings import Clustering, add_findings
from kmbench.clustering.sample_checks import cell_counts
from kmbench.clustering.sweep import quick_search
from kmbench.core.dataset import Dataset, numbered
from kmbench.core.method import Method
from kmbench.data.fitted import ExpressionNormaliser
from kmbench.data.recipes import RECIPES, Preprocessed, preprocess
from kmbench.data.sources import one_source
from kmbench.data.steps import Step, parse_step, pipeline_name
from kmbench.engine.thread_limits import single_threaded
from kmbench.errors import InputError, advice_for
from kmbench.methods.auto import trials_for
from kmbench.methods.registry import find
from kmbench.numerics.pca import pca
from kmbench.plugins.catalogue import Catalogue
from kmbench.runner.execute import Execution
from kmbench.runner.plan import Plan
from kmbench.runner.prepared import PreparedData, Subsampling
from kmbench.store.results import claim_folder
from kmbench.validation import declared_by, validate
from kmbench.yaml_document import YamlDocument

MOST_CLUSTERS = 200
# By default k goes as far as leaves so many samples in a cluster, but within these bounds,
SAMPLES_PER_CLUSTER = 4
DEFAULT_K_MAX = 5, 15
# or to this k from this many samples on.
K_MAX_FOR_MANY, MANY_SAMPLES = 20, 1000
# Among many samples, a quick search misses small clusters, which would pass for instability.
EFFORT_FOR_MANY = 3
DRAWN_SHARE = 0.8
# Larger draws vary less, so by default their number falls, within bounds, to draw so many samples.
SAMPLES_DRAWN = 20_000
DEFAULT_RESAMPLES = 10, 200
# The draws come from a pool of samples on their leading components, which bounds their cost.
POOL_SAMPLES = 2500
POOL_COMPONENTS = 100


@dataclass(frozen=True)
class ClusterSettings:
    k: Annotated[int, Field(ge=1, le=MOST_CLUSTERS)] | None = None  # by default the recommended
    k_max: Annotated[int, Field(ge=2, le=MOST_CLUSTERS)] | None = None
    preprocess: Any = "auto"  # a recipe's name, or steps as in a config
    algorithm: Any = None  # as in a config; by default the search of `auto`
    alpha: Annotated[float, Field(ge=0.001, le=0.5)] = 0.01
    resamples: Annotated[int, Field(ge=10, le=2000)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @classmethod
    def checked(cls, **given: Any) -> "ClusterSettings":
        return cls(**validate(declared_by(cls), given, noun="option"))

    def steps(self) -> str | list[Step]:
        """Return a recipe's name, or the steps. Text is YAML, whose outer brackets are optional."""
        given = self.preprocess
        if isinstance(given, str):
            if (name := given.lower().replace("ise", "ize")) in ("auto", *RECIPES):
                return name
            given = _from_yaml("preprocess", given if given.lstrip()[:1] == "[" else f"[{given}]")
        return list(map(parse_step, given if isinstance(given, list | tuple) else [given]))

    def method(self, plugins: Iterable[str | Path] = ()) -> Method | None:
        """Return the algorithm that was asked for, if it is not the default."""
        given = self.algorithm
        if isinstance(given, str):
            given = _from_yaml("algorithm", given)
        if given in (None, "auto"):
            return None
        parameters = dict(given) if isinstance(given, Mapping) else {"name": given}
        if not isinstance(name := parameters.pop("name", None), str):
            raise InputError("write an algorithm as 'kmeans', or as '{name: kmeans, init: forgy}'")
        for key in "label", "trials":  # these concern a config's row
            parameters.pop(key, None)
        method = Catalogue(plugins).find(name).configure(parameters)
        if method.chooses_k:
            raise InputError(f"{name} would choose its own k, but cluster must try each k in turn")
        return method


def _from_yaml(option: str, text: str) -> Any:
    return YamlDocument.parse(option, text.encode(errors="replace")).content


@advice_for("python")
def cluster(
    data: str | os.PathLike | Dataset,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    fresh: bool = False,
    plugins: Iterable[str | Path] = (),
    **settings: Any,
) -> BenchmarkResult:
    """Find out whether a data set has clusters, how many, and what marks them.

    `data` is a built-in name, a path, or what `kmbench.load_dataset` returned. `settings` are the
    command's options. The result's `manifest` has the choice of k, and its `tables` the files."""
    execution, checked = Execution(jobs, fresh=fresh), ClusterSettings.checked(**settings)
    folder = None if out is None else claim_folder(Path(out), "cluster")
    dataset = data if isinstance(data, Dataset) else one_source(data).load()
    files = [plugins] if isinstance(plugins, str | Path) else plugins
    plan, clustering = plan_clustering(dataset, dataset.name, checked, checked.method(files))
    return run_plan(plan, folder, execution, analyse=partial(analyse, clustering))


analyse = single_threaded()(add_findings)


@single_threaded()
def plan_clustering(
    dataset: Dataset, source: object, settings: ClusterSettings, method: Method | None = None
) -> tuple[Plan, Clustering]:
    """Prepare the data, and plan two rows for each k. `source` is what the manifest calls it."""
    raw, preprocessed, used = _treat_all_but_empty(dataset, settings.steps())
    # The run never sees the known classes. They are only compared with the finished clusters.
    unlabelled = replace(preprocessed.prepared, y=None, annotations=None)
    data, n = PreparedData(unlabelled, pipeline_name(preprocessed.steps), []), len(used)
    data.problem.require_distinct(settings.k or 1)
    most = (
        K_MAX_FOR_MANY if n >= MANY_SAMPLES else np.clip(n // SAMPLES_PER_CLUSTER, *DEFAULT_K_MAX)
    )
    last = data.problem.count_distinct(min(settings.k_max or int(most), max(2, n // 2)))
    ks = sorted({*range(1, last + 1), settings.k or 1})

    points = pca(data.problem.coords, POOL_COMPONENTS).scores
    shuffled = np.random.default_rng(settings.seed).permutation(n)
    pool = np.sort(shuffled[: max(POOL_SAMPLES, 2 * max(ks))])
    pooled = unlabelled.take(pool)
    if method is None:  # another algorithm may need the features themselves
        pooled = replace(pooled, X=points[pool], features=numbered(points.shape[1], "PC"))
    pooled_data = PreparedData(pooled, "draws", [])
    count = settings.resamples or int(np.clip(SAMPLES_DRAWN // len(pool), *DEFAULT_RESAMPLES))
    resampling = Subsampling(count, share=DRAWN_SHARE, keep_labels=True)

    config = {"dataset": source, **vars(settings), "resamples": count, "k_max_tried": last}
    plan = Plan({"command": "cluster", "name": dataset.name, "config": config}, settings.seed)
    default = search = AlgorithmSpec("swap-kmeans", find("swap-kmeans"), 1)
    if method:
        search = AlgorithmSpec(method.name, method, 1)
    if not search.method.deterministic:
        search = replace(search, trials=trials_for(data.problem))
    thorough = default.method.configure({"effort": EFFORT_FOR_MANY})
    on_draws = AlgorithmSpec(
        search.label, method or (thorough if n >= MANY_SAMPLES else quick_search()), 0
    )
    for k in ks:
        plan.add_row(data, search if k > 1 else default, k)
        if 1 < k <= pooled_data.problem.count_distinct(k):
            plan.add_row(pooled_data, on_draws, k, resampling)
    draws = pool[[resampling.rows(len(pool), settings.seed, draw) for draw in range(count)]]
    return plan, Clustering(dataset.samples, used, raw, preprocessed, points, draws)


def _treat_all_but_empty(
    dataset: Dataset, steps: str | list[Step]
) -> tuple[Dataset, Preprocessed, np.ndarray]:
    """Return the samples that are not empty, their preprocessed and their positions.

    An empty sample has no values or, in expression data, nothing but zeros."""

    def treated(is_used: np.ndarray) -> tuple[Dataset, Preprocessed, np.ndarray]:
        if len(used := np.flatnonzero(is_used)) < 3:
            message = f"clustering needs at least 3 samples with values, not {len(used)}"
            raise InputError(f"{dataset.name}: {message}")
        raw = dataset if is_used.all() else dataset.take(used)
        return raw, preprocess(raw, steps), used

    missing, zeros = cell_counts(dataset)
    has_values, has_counts = (
        missing < len(dataset.features),
        missing + zeros < len(dataset.features),
    )
    if has_counts.sum() >= 3:
        raw, preprocessed, used = treated(has_counts)
        if preprocessed.fitted_step(ExpressionNormaliser) or len(used) == has_values.sum():
            return raw, preprocessed, used
    return treated(has_values)
