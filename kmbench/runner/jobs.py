"""Jobs: what to compute, and the key under which the trials are stored."""

import hashlib
import json
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import kmbench
from kmbench.core.method import Method
from kmbench.methods.kmeans import reads_float32
from kmbench.plugins.adapters import UserMeasure
from kmbench.runner.prepared import PreparedData, Subsampling
from kmbench.store.results import TrialRange
from kmbench.store.trial_store import PLUGIN_PREFIX


@dataclass(frozen=True)
class Job:
    """The trials of one method on one data set at one k."""

    key: str  # the hash of everything that its trials depend on
    data: int  # its index in `Workload.datasets`
    method: Method
    k: int
    seed: int
    timeout: float | None
    count: int  # the number of trials
    subsampling: Subsampling | None = None  # None for trials on all the samples
    measures: Sequence[UserMeasure] = ()  # computed for each trial, beside the built-in ones

    @property
    def needs_isolation(self) -> bool:
        """Whether its trials must run in a child process that can be killed, or can crash."""
        return bool(self.method.external_code or self.measures or self.timeout)


@dataclass
class Workload:
    """A set of jobs, with the data sets that they run on."""

    seed: int
    datasets: list[PreparedData] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)  # by key

    def add(
        self,
        data: PreparedData,
        method: Method,
        k: int,
        trials: int | Subsampling,
        timeout: float | None = None,
        measures: Sequence[UserMeasure] = (),
    ) -> TrialRange:
        """Add a number of trials on all the samples, or the trials of a `Subsampling`.

        Return where they will be stored. Requests that differ only in the number of trials share
        a job. Raise InputError if the method cannot run on the data."""
        if isinstance(trials, Subsampling) or measures or not reads_float32(method):
            data.use_float64()
        method.check(data.problem, k)
        if data not in self.datasets:
            self.datasets.append(data)
        inputs = [data.sha256, k, self.seed, method.name, method.parameters, method.external_code]
        inputs += [[each.name, each.code] for each in measures]
        if isinstance(trials, Subsampling):
            subsampling, count = trials, trials.count * trials.seeds_per_subsample
            # The number of subsamples is not in the key, so that a longer run extends a shorter.
            inputs += [data.subsample_inputs, vars(trials) | {"count": None}]
        else:
            subsampling, count = None, trials
        serialised = _as_json([inputs, source_hash(), _library_versions()])
        digest = hashlib.sha256(serialised.encode()).hexdigest()[:32]
        key = PLUGIN_PREFIX + digest if method.external_code or measures else digest
        if key not in self.jobs or self.jobs[key].count < count:
            index = self.datasets.index(data)
            self.jobs[key] = Job(
                key, index, method, k, self.seed, timeout, count, subsampling, measures
            )
        return TrialRange(key, count, subsampling.seeds_per_subsample if subsampling else 0)

    def provenance(self) -> dict[str, Any]:
        """Return the entries of a manifest that name the plug-ins, versions and machine."""
        methods = [job.method for job in self.jobs.values()]
        versions = {"kmbench": kmbench.__version__, "python": platform.python_version()}
        return {
            "plugins": {each.name: each.external_code for each in methods if each.external_code},
            "versions": versions | _library_versions(),
            "machine": {
                "system": f"{platform.system()} {platform.release()}",
                "processor": platform.machine(),
                "cores": os.cpu_count(),
            },
        }


@cache
def source_hash() -> str:
    """Return the hash of the package's source code. It does not depend on the line endings."""
    paths = sorted(Path(kmbench.__file__).parent.rglob("*.py"), key=Path.as_posix)
    source = "\0".join(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256(source.encode()).hexdigest()


@cache
def _library_versions() -> dict[str, str]:
    """Return the versions of the libraries whose arithmetic can change a trial."""
    return {name: version(name) for name in ("numpy", "scipy", "numba", "scikit-learn")}


def _as_json(value: Any) -> str:
    """Return a value as JSON. A parameter can be an array, and a plug-in's default any object."""
    arrays = np.ndarray | np.generic
    return json.dumps(value, default=lambda x: x.tolist() if isinstance(x, arrays) else repr(x))


def as_stored(value: Any) -> Any:
    """Return a value as it is read back from JSON, so that a loaded result equals a new one."""
    return json.loads(_as_json(value))
