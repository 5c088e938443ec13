"""From a plan to its result: the order in which the jobs run, and the assembly of the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from kmbench.benchmark.plan import Plan, PlannedRow, keeps_subsamples
from kmbench.benchmark.result import BenchmarkResult
from kmbench.core.method import Method
from kmbench.core.result import MethodInfo, Row, best_kept, describe_parameters, typical_and_worst
from kmbench.core.trials import Trials
from kmbench.report.figures.selection import figure_data
from kmbench.runner.execution import Execution, RunOptions
from kmbench.runner.jobs import as_stored
from kmbench.runner.observer import Progress
from kmbench.stats.scores import Silhouette
from kmbench.store.archive import FORMAT_VERSION
from kmbench.store.results import NO_TRIALS, TrialRange
from kmbench.store.trial_store import TrialStore


def execute(
    plan: Plan, store: TrialStore, options: RunOptions, progress: Progress | None = None
) -> BenchmarkResult:
    """Run the trials that are not yet stored, and return the result."""
    with Execution(plan.workload, store, options, progress) as execution:
        # The timed trials run first, so that no subsample or proof disturbs their times.
        execution.run(row.trials.key for row in plan.rows)
        for index, row in enumerate(plan.rows):
            if not keeps_subsamples(plan, row, _stored(store, row.trials)):
                plan.rows[index] = row._replace(resamples=NO_TRIALS)
        later = [row.resamples.key for row in plan.rows] + [row.trials.key for row in plan.proofs]
        execution.skip_remaining(except_keys=later)
        execution.run(later)
        for trials in _plotted_trials_without_labels(plan, store):
            execution.recover_labels(trials)
        return _assemble(plan, store)


def _stored(store: TrialStore, trials: TrialRange) -> Trials:
    return trials.of(store.get(trials.key))


def _plotted_trials_without_labels(plan: Plan, store: TrialStore) -> list[dict[str, int]]:
    """Return the trials that the figure `trials` shows, but whose labels were not kept.

    The two dicts map the keys of jobs to the numbers of their typical and their worst trials."""
    typical: dict[str, int] = {}
    worst: dict[str, int] = {}
    for row in plan.rows:
        if row.data.problem.planar:
            trials = _stored(store, row.trials)
            for missing, trial in zip((typical, worst), typical_and_worst(trials), strict=False):
                if trial not in trials.fits:
                    missing[row.trials.key] = trial
    return [typical, worst]


def _assemble(plan: Plan, store: TrialStore) -> BenchmarkResult:
    planned, rows_by_index = [*plan.rows, *plan.proofs], {}
    for data in plan.workload.datasets:  # one at a time, since each needs its pairwise distances
        silhouette = Silhouette(data.problem.compact)
        for index, each in enumerate(planned):
            if each.data is data:
                rows_by_index[index] = _row(each, store, silhouette)
    rows = [rows_by_index[index] for index in range(len(planned))]
    result = BenchmarkResult(_manifest(plan), rows[: len(plan.rows)], rows[len(plan.rows) :])
    plots = {data.info: data.plot for data in plan.workload.datasets}
    comparisons = result.comparisons
    shown = {each.key: figure_data(each, comparisons, plots[each.data]) for each in comparisons}
    return replace(result, figure_data=shown)


def _row(planned: PlannedRow, store: TrialStore, silhouette: Silhouette) -> Row:
    trials, method = _stored(store, planned.trials), planned.algorithm.method
    best = best_kept(trials)
    return Row(
        planned.data.info,
        planned.algorithm.label,
        planned.k,
        _method_info(method),
        trials,
        _stored(store, planned.resamples),
        silhouette=np.nan if best is None else silhouette(trials.fits[best].labels),
        ran_as=method.runs_as(planned.data.problem),
        known_sse=planned.known_sse,
        title=planned.algorithm.title,
    )


def _method_info(method: Method) -> MethodInfo:
    return MethodInfo(
        name=method.name,
        parameters=as_stored(method.parameters),
        uses_defaults=method.uses_defaults,
        deterministic=method.deterministic,
        chooses_k=method.chooses_k,
        start=method.seeding.name if method.seeding else None,
        changed=describe_parameters(method.changed_parameters),
    )


def _manifest(plan: Plan) -> dict[str, Any]:
    config = plan.config.as_config()
    if len(ks := {row.k for row in plan.rows}) == 1:
        config["k"] = ks.pop()
    measures = [
        {"options": each.plugin.measure_options, "code": each.code}
        for each in plan.config.user_measures
    ]
    return {
        "format_version": FORMAT_VERSION,
        "name": plan.config.name,
        "config": as_stored(config),
        "data": [data.provenance() for data in plan.workload.datasets],
        **({"measures": measures} if measures else {}),
        **({"warnings": plan.warnings} if plan.warnings else {}),
        **plan.workload.provenance(),
    }
