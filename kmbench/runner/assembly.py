"""From a plan whose trials are all stored to the `Result`."""

import json
import os
import platform
from typing import Any

import numpy as np

import kmbench
from kmbench.core.method import Method
from kmbench.core.result import MethodInfo, Result, Row, best_kept
from kmbench.runner.plan import Plan, PlannedRow, as_json, library_versions
from kmbench.stats.scores import Silhouette
from kmbench.store.archive import FORMAT_VERSION
from kmbench.store.trial_store import TrialStore


def assemble(plan: Plan, store: TrialStore) -> Result:
    planned, made = [*plan.rows, *plan.proofs], {}
    for data in plan.datasets:  # one at a time, since each needs a table of all pairs
        silhouette = Silhouette(data.problem.coords)
        for place, each in enumerate(planned):
            if each.data is data:
                made[place] = _row(each, store, silhouette)
    rows = [made[place] for place in range(len(planned))]
    return Result(_manifest(plan), rows[: len(plan.rows)], proofs=rows[len(plan.rows) :])


def _method_info(method: Method) -> MethodInfo:
    return MethodInfo(
        name=method.name,
        parameters=_as_stored(method.parameters),
        uses_defaults=method.uses_defaults,
        deterministic=method.deterministic,
        chooses_k=method.chooses_k,
        start=method.start,
    )


def _row(planned: PlannedRow, store: TrialStore, silhouette: Silhouette) -> Row:
    data, entry = planned.data, planned.entry
    trials, resamples = (
        selection.of(store.get(selection.key)) for selection in (planned.trials, planned.resamples)
    )
    best = best_kept(trials)
    width = np.nan if best is None else silhouette(trials.fits[best].labels)
    return Row(
        data.info,
        entry.label,
        planned.k,
        _method_info(entry.method),
        trials,
        resamples,
        silhouette=width,
        ran_as=entry.method.runs_as(data.problem),
        known_sse=planned.known_sse,
    )


def _manifest(plan: Plan) -> dict[str, Any]:
    methods = [job.method for job in plan.jobs.values()]
    return {
        "format_version": FORMAT_VERSION,
        **_as_stored(plan.manifest),
        "data": [
            {
                "dataset": data.info.name,
                "preprocess": data.info.pipeline,
                "read": data.description,
                "sha256": data.sha256,
            }
            for data in plan.datasets
        ],
        "plugins": {each.name: each.external_code for each in methods if each.external_code},
        "versions": {"kmbench": kmbench.__version__, "python": platform.python_version()}
        | library_versions(),
        "machine": {
            "system": f"{platform.system()} {platform.release()}",
            "processor": platform.machine(),
            "cores": os.cpu_count(),
        },
    }


def _as_stored(value: Any) -> Any:
    """Return a value as it will come back from JSON, so that a loaded result equals a new one."""
    return json.loads(as_json(value))
