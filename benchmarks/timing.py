"""Time a job in kmbench and in its peers."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter, sleep
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

Runner = Callable[[int], Any]  # takes a random seed, does the job and returns its result

# OpenMP and BLAS threads spin after their work, and would take cores from the next runner.
PAUSE_SECONDS = 0.1


class SelfTimed(NamedTuple):
    """The time that a peer reports itself, which excludes the start-up of Java or R."""

    seconds: float


@dataclass(frozen=True)
class Job:
    """Work that kmbench and its peers each do. Every pair of the two gives one row of a table.

    Attributes:
        kmbench: The runner for each row title. Several variants can share the peers' timings.
        peers: The runner for each peer, by name. It may be empty.
        cost: Computes the objective from a runner's result, outside the timing. Lower is better.
        threads: The limit on threads in this process. Commands use all cores.
        warm_up: Whether an untimed round comes first, to import modules and compile kernels.
        rounds: The number of timed rounds.
    """

    kmbench: Mapping[str, Runner]
    peers: Mapping[str, Runner] = field(default_factory=dict)
    cost: Callable[[Any], float] | None = None
    threads: int = 1
    warm_up: bool = True
    rounds: int = 3


@dataclass
class Timings:
    """One runner's time and cost in each round. `costs` is empty if the job defines no cost."""

    seconds: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)


def measure(job: Job) -> dict[str, Timings]:
    """Return the timings of each runner by name, leaving out peers that are not installed.

    The runners alternate, so that a change in the machine's load affects all of them."""
    timings: dict[str, Timings] = defaultdict(Timings)
    with threadpool_limits(job.threads):
        if job.warm_up:
            _run_round(job, 0, defaultdict(Timings))
        for seed in range(job.rounds):
            _run_round(job, seed, timings)
    return dict(timings)


def _run_round(job: Job, seed: int, timings: dict[str, Timings]) -> None:
    """Call each runner once, and append its time and cost to `timings`."""
    for name, runner in {**job.kmbench, **job.peers}.items():
        if job.threads > 1:
            sleep(PAUSE_SECONDS)
        start = perf_counter()
        try:
            result = runner(seed)
        except (ImportError, FileNotFoundError):
            if name in job.peers:
                continue
            raise
        elapsed = perf_counter() - start
        timings[name].seconds.append(result.seconds if isinstance(result, SelfTimed) else elapsed)
        if job.cost:
            timings[name].costs.append(job.cost(result))
