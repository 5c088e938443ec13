"""Estimates of the memory that trials need, and the number of workers that fit."""

from collections.abc import Sequence

import numpy as np

from kmbench.core.problem import Problem
from kmbench.engine.bounds import bounds_per_sample
from kmbench.engine.jit import kernel
from kmbench.engine.packing import WIDE_FEATURES
from kmbench.memory import available_memory, require_available
from kmbench.methods.common.parameters import working_memory
from kmbench.methods.common.workspace import is_shared, packed_bytes
from kmbench.methods.kmeans import reads_float32
from kmbench.runner.jobs import Job
from kmbench.runner.prepared import PreparedData

TRIAL_BYTES_PER_SAMPLE = 36  # the labels, the upper bounds and the lists of Lloyd's algorithm
KEPT_BYTES_PER_SAMPLE = 8  # for each job: the labels of about two trials
PROCESS_BYTES = 200e6  # a worker process with its libraries loaded
USABLE_FRACTION = 0.7  # of the available memory, for several workers; the estimates are rough
_PACKING_SEEDING_FEATURES = 40  # from this width on, k-means++ packs the data for itself


@kernel(allocates=False)
def _bounds_per_sample(X: np.ndarray, k: int) -> int:
    """Make the inline kernel `bounds_per_sample` callable from Python."""
    return bounds_per_sample(X, k)


def _trial_bytes(job: Job, problem: Problem) -> int:
    """Return an estimate of the memory that one trial needs, besides the data."""
    X, seeding = problem.compact, job.method.seeding
    bounds = _bounds_per_sample(X, job.k) if X.shape[1] >= WIDE_FEATURES else 1
    size = problem.n * (TRIAL_BYTES_PER_SAMPLE + 4 * bounds)
    is_seeding_packed = seeding and "++" in seeding.name and X.shape[1] >= _PACKING_SEEDING_FEATURES
    if not (reads_float32(job.method) and is_shared(problem)):
        size += packed_bytes(problem)
    elif is_seeding_packed:
        size = max(size, packed_bytes(problem))
    if job.needs_isolation:  # its process has its own copy of the data
        size += problem.nbytes
    return size + (0 if job.method.external_code else working_memory(job.method, problem, job.k))


def require_one_worker(jobs: Sequence[Job], datasets: Sequence[PreparedData]) -> None:
    """Raise InputError if any of the jobs cannot run even with one worker."""
    job = max(jobs, key=lambda job: _trial_bytes(job, datasets[job.data].problem))
    data = datasets[job.data]
    require_available(
        _trial_bytes(job, data.problem) + _kept_bytes(jobs, datasets),
        f"{job.method.name} on {data.info.name} with one worker",
        "use fewer samples or features, or a machine with more memory",
    )


def workers_that_fit(jobs: Sequence[Job], datasets: Sequence[PreparedData]) -> int:
    """Return how many workers can run these jobs at once in the available memory; at least 1."""
    per_worker = max(
        _trial_bytes(job, datasets[job.data].problem)
        + (0 if job.method.compiled and not job.needs_isolation else PROCESS_BYTES)
        for job in jobs
    )
    usable = USABLE_FRACTION * available_memory() - _kept_bytes(jobs, datasets)
    return max(1, int(usable // per_worker))


def _kept_bytes(jobs: Sequence[Job], datasets: Sequence[PreparedData]) -> int:
    return KEPT_BYTES_PER_SAMPLE * sum(datasets[job.data].problem.n for job in jobs)
