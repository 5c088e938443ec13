"""From a config to the rows of its tables and their jobs. Bad input is refused before any trial."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from kmbench.benchmark.config import AlgorithmSpec, Config, require_few_trials
from kmbench.benchmark.dataset_specs import DatasetSpec
from kmbench.core.dataset import Dataset
from kmbench.core.result import nan_mean, succeeded
from kmbench.core.trials import Trials
from kmbench.data.fitted import sheet_column
from kmbench.data.steps import Step
from kmbench.engine.thread_limits import single_threaded
from kmbench.engine.threads import iteration_work
from kmbench.errors import InputError
from kmbench.optimum.proof import can_prove, prover
from kmbench.runner.jobs import Workload
from kmbench.runner.prepared import PreparedData, Subsampling
from kmbench.stats.measures import MEASURES, measure_for, require_measurable, user_measure
from kmbench.store.results import NO_TRIALS, TrialRange

DEFAULT_SUBSAMPLES = 40
MIN_SEEDS_PER_SUBSAMPLE = 2  # with one, variation across seeds would count as sampling variation
MAX_SEEDS_PER_SUBSAMPLE = 10
TRIALS_PER_SUBSAMPLE_SEED = 10  # so that a row's subsamples cost about twice its trials

# Unless the config sets `resamples`, a data set is subsampled only within these limits.
MIN_SAMPLES_PER_CLUSTER = 4
MAX_SAMPLES = 10_000
MAX_VALUES_BEFORE_STEPS = 20_000_000  # this and the next apply if the steps must be refitted
MAX_VALUES_AFTER_STEPS = 3_000_000
# The limit for one row, in the units of `iteration_work`: about two minutes on one core.
MAX_SUBSAMPLE_WORK = 2e12


class PlannedRow(NamedTuple):
    """A row of the tables, and where its trials will be stored."""

    data: PreparedData
    algorithm: AlgorithmSpec
    k: int
    trials: TrialRange
    resamples: TrialRange = NO_TRIALS
    known_sse: float = np.nan


@dataclass
class Plan:
    """The rows of a result, and the jobs that will fill them."""

    config: Config
    workload: Workload
    rows: list[PlannedRow] = field(default_factory=list)
    proofs: list[PlannedRow] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@single_threaded()
def make_plan(config: Config, data_loaded: Callable[[str, bool], None] | None = None) -> Plan:
    """Read and preprocess the data, and check each row.

    `data_loaded` is called with each data set's description, and whether it is built in."""
    plan = Plan(config, Workload(config.settings.seed))
    for spec in config.datasets:
        with config.document.at("dataset"):
            raw = spec.source.load_without_copy()
        prepared = []
        for pipeline, steps in config.pipelines.items():
            with config.document.at("preprocess" if steps else "dataset"):
                prepared.append(PreparedData(raw, pipeline, steps))
            if data_loaded:
                data_loaded(prepared[-1].description, raw.builtin)
        plan.warnings += _batch_warnings(raw, chain(*config.pipelines.values()))
        for data in prepared:
            _add_rows(plan, spec, data, is_small=all(map(_is_small_enough, prepared)))
    with config.document.at():
        labelled = any(data.classes is not None for data in plan.workload.datasets)
        require_measurable(config.settings.measure, labelled)
        require_few_trials(
            sum(job.count * job.method.n_init for job in plan.workload.jobs.values())
        )
    return plan


def _batch_warnings(data: Dataset, steps: Iterable[Step]) -> list[str]:
    """Return a warning for each removed batch column that is confounded with another column."""
    columns = {step.parameters["column"] for step in steps if step.name == "remove_batch"}
    if not columns:
        return []
    from kmbench.clustering.associations import confounding_warnings, sample_sheet  # slow to import

    sheet, _ = sample_sheet(data)
    return [
        f"{data.name}: {warning}"
        for column in sorted(columns)
        for warning in confounding_warnings(sheet, sheet_column(data, column))
    ]


def _add_rows(plan: Plan, spec: DatasetSpec, data: PreparedData, is_small: bool) -> None:
    """Add the rows of one data set under one pipeline: one for each k and algorithm."""
    config, name, n_classes = plan.config, data.info.name, len(data.info.class_sizes)
    if not (spec.ks or config.ks or n_classes):
        raise config.document.error(f"{name} has no labels, so give 'k'", "dataset")
    for k, best_sse in zip_longest(spec.ks or config.ks or [n_classes], spec.best_sse):
        try:
            data.problem.require_distinct(k)
        except InputError as error:
            raise config.document.error(f"{name}: {error}", "dataset" if spec.ks else "k") from None
        subsamples = _subsample_count(config, data, k, is_small)
        for algorithm in config.algorithms:
            try:
                row = _plan_row(plan, data, algorithm, k, subsamples)
            except InputError as error:
                message = f"{algorithm.label} on {name}: {error}"
                raise config.document.error(message, *algorithm.key_path) from None
            plan.rows.append(row._replace(known_sse=best_sse or np.nan))
        if config.settings.prove and can_prove():
            try:
                plan.proofs.append(_plan_proof(plan, data, k))
            except InputError as error:
                raise config.document.error(f"{name}: {error}; remove 'prove'", "prove") from None


def _subsample_count(config: Config, data: PreparedData, k: int, is_small: bool) -> int:
    """Return the config's number of subsamples, or else the default for this data and k."""
    if config.settings.resamples is not None:
        return config.settings.resamples
    own = {each.name: user_measure(**each.plugin.measure_options) for each in config.user_measures}
    measure = measure_for(config.settings.measure, bool(data.info.class_sizes), MEASURES | own)
    has_comparison = len(config.algorithms) * len(config.pipelines) > 1
    is_useful = has_comparison and measure.judged_on_subsamples
    is_feasible = is_small and data.problem.n >= MIN_SAMPLES_PER_CLUSTER * k
    return DEFAULT_SUBSAMPLES if is_useful and is_feasible else 0


def _plan_row(
    plan: Plan, data: PreparedData, algorithm: AlgorithmSpec, k: int, subsamples: int
) -> PlannedRow:
    method, timeout = algorithm.method, plan.config.settings.timeout
    measures = plan.config.user_measures
    trials = plan.workload.add(data, method, k, algorithm.trials, timeout, measures)
    if not subsamples:
        return PlannedRow(data, algorithm, k, trials)
    seeds = max(algorithm.trials // TRIALS_PER_SUBSAMPLE_SEED, MIN_SEEDS_PER_SUBSAMPLE)
    subsampling = Subsampling(subsamples, min(seeds, MAX_SEEDS_PER_SUBSAMPLE, algorithm.trials))
    resamples = plan.workload.add(data, method, k, subsampling, timeout, measures)
    return PlannedRow(data, algorithm, k, trials, resamples)


def _plan_proof(plan: Plan, data: PreparedData, k: int) -> PlannedRow:
    """Plan a lower bound as a row of one trial. It has its own time limit, and no `timeout`."""
    method = prover().configure({"seconds": plan.config.settings.prove})
    trial = plan.workload.add(data, method, k, 1)
    return PlannedRow(data, AlgorithmSpec(method.name, method, 1), k, trial)


def _is_small_enough(data: PreparedData) -> bool:
    """Return whether a data set is small enough to be subsampled by default."""
    if data.problem.n > MAX_SAMPLES:
        return False
    return data.raw is None or (
        data.raw.X.size <= MAX_VALUES_BEFORE_STEPS and data.problem.X.size <= MAX_VALUES_AFTER_STEPS
    )


def keeps_subsamples(plan: Plan, row: PlannedRow, trials: Trials) -> bool:
    """Return whether a row's subsamples should run, given its trials on all the samples.

    The answer depends on counted work, not on time, so it is the same on every machine."""
    if not succeeded(trials).any():
        return False
    full_size_trials = row.resamples.size / 2  # each runs on half the samples
    if plan.config.settings.resamples is not None or full_size_trials <= len(trials):
        return True
    return full_size_trials * _work_per_trial(row, trials) <= MAX_SUBSAMPLE_WORK


def _work_per_trial(row: PlannedRow, trials: Trials) -> float:
    """Return a trial's iterations times the work of one iteration.

    A method that counts no iterations is assumed to compare all pairs of samples once."""
    n, d = row.data.problem.compact.shape
    for column in "total_iterations", "iterations":
        if (iterations := nan_mean(trials.columns.get(column, np.empty(0)))) > 0:
            return iterations * iteration_work(n, d, row.k)
    return iteration_work(n, d, n)
