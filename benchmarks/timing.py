"""Timing a piece of work against its peers, turn and turn about."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean, median
from time import perf_counter, process_time, sleep
from typing import Any, NamedTuple

Runner = Callable[[int], Any]  # from a seed to a result

BUDGET_SECONDS = 1.0  # rounds go on until this has passed, within the two limits below
FEWEST_ROUNDS, MOST_ROUNDS = 3, 30
SLOW_SECONDS = 3.0  # a run this long varies so little that one round will do
_NAP_SECONDS, _MOST_NAPS = 0.005, 100


class Timed(NamedTuple):
    """A result whose runner has timed itself, to leave out a foreign runtime's start."""

    seconds: float
    result: Any


@dataclass(frozen=True)
class Contest:
    work: str
    ours: Runner
    peers: Mapping[str, Runner]
    cost: Callable[[Any], float] | None = None  # of a result, lower being better
    threads: int = 1
    peer_rounds: int = 1  # the fewest, whatever the budget; more where costs vary with the seed
    fastest_only: bool = False  # of the peers, show only that one


class Outcome(NamedTuple):
    work: str
    peer: str
    ours: float = 0.0  # median seconds
    theirs: float = 0.0
    cost_ratio: float | None = None  # our mean cost over theirs
    skipped: str = ""


class _Record(NamedTuple):
    seconds: float
    cost: float


def _wait_for_idle_threads() -> None:
    """OpenMP's and BLAS's threads spin for a while after their work, on the next turn's cores."""
    for _ in range(_MOST_NAPS):
        before = process_time()
        sleep(_NAP_SECONDS)
        if process_time() - before < _NAP_SECONDS / 4:
            return


def _run(contest: Contest, runner: Runner, seed: int) -> _Record:
    if contest.threads > 1:
        _wait_for_idle_threads()
    start = perf_counter()
    result = runner(seed)
    timed = result if isinstance(result, Timed) else Timed(perf_counter() - start, result)
    return _Record(timed.seconds, contest.cost(timed.result) if contest.cost else 1)


def hold(contest: Contest) -> list[Outcome]:
    """Time kmbench and its peers in rounds, after an untimed one. Slow peers sit some out."""
    contest.ours(0)
    ours: list[_Record] = []
    theirs: dict[str, list[_Record]] = {}
    skipped = []
    for peer, runner in contest.peers.items():
        try:
            runner(0)
            theirs[peer] = []
        except (ImportError, FileNotFoundError):
            skipped.append(Outcome(contest.work, peer, skipped="not installed"))
    began = perf_counter()
    for seed in range(MOST_ROUNDS):
        ours.append(_run(contest, contest.ours, seed))
        in_time = seed < contest.peer_rounds or perf_counter() - began < BUDGET_SECONDS
        for peer, records in theirs.items() if in_time else ():
            records.append(_run(contest, contest.peers[peer], seed))
        enough = (
            len(ours) >= max(FEWEST_ROUNDS, contest.peer_rounds) or ours[0].seconds > SLOW_SECONDS
        )
        if enough and perf_counter() - began > BUDGET_SECONDS:
            break
    outcomes = [_outcome(contest, peer, ours, records) for peer, records in theirs.items()]
    if contest.fastest_only:
        outcomes = sorted(outcomes, key=lambda outcome: outcome.theirs)[:1]
    return outcomes + skipped


def _outcome(contest: Contest, peer: str, ours: list[_Record], theirs: list[_Record]) -> Outcome:
    (our_seconds, our_costs), (seconds, costs) = zip(*ours, strict=True), zip(*theirs, strict=True)
    cost_ratio = fmean(our_costs) / fmean(costs) if contest.cost else None
    return Outcome(contest.work, peer, median(our_seconds), median(seconds), cost_ratio)
