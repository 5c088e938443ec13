"""The best of several trials of a method, run in parallel threads."""

from functools import reduce

import numpy as np

from kmbench.core.method import Method
from kmbench.core.problem import Problem
from kmbench.core.trials import Fit, best_trial
from kmbench.engine.seeds import trial_seeds
from kmbench.engine.threads import iteration_work, thread_map, thread_team, threads_for

_BATCH_LABELS = 1_000_000  # the maximum number of labels in one thread's batch of trials
_LONG_FIT_ITERATIONS = (
    32  # a method with a Python loop takes at least as long as this many iterations
)


def best_of(method: Method, problem: Problem, k: int, seed: int, trials: int) -> Fit:
    """Run trials 0 to `trials` of this seed, and return the best by the method's own objective."""
    work = iteration_work(problem.n, problem.d, k)
    with thread_team(
        threads_for(work if method.definition.compiled else _LONG_FIT_ITERATIONS * work)
    ):
        method.check(problem, k)
        if method.deterministic:  # deriving a seed would add a tenth to a small fit
            return method.fit(problem, k, np.zeros(1, np.uint64)).fits[0]
        if trials == 1:
            return method.fit(problem, k, trial_seeds(seed, 0, 1)).fits[0]
        threads = min(threads_for(work * trials), trials) if method.compiled else 1
        return _best_of_several(method, problem, k, trial_seeds(seed, 0, trials), threads)


def _best_of_several(
    method: Method, problem: Problem, k: int, seeds: np.ndarray, threads: int
) -> Fit:
    """Divide the trials equally among the threads, and return the best.

    Any remaining trials run one at a time, and the threads share the loops within each.
    """
    parallel_trials = len(seeds) - len(seeds) % threads
    # A batch keeps the models of all its trials in memory, so only `batched` methods use batches.
    size = (
        max(1, min(_BATCH_LABELS // problem.n, parallel_trials // threads)) if method.batched else 1
    )

    def best_of_batch(some_seeds: np.ndarray) -> tuple[float, Fit]:
        batch = method.fit(problem, k, some_seeds)
        objectives = batch.columns.get("objective")
        if objectives is None:
            objectives = problem.sse(np.asarray(batch.labels))
        return np.nanmin(objectives), batch.fits[best_trial(objectives)]

    def better(earlier: tuple[float, Fit], later: tuple[float, Fit]) -> tuple[float, Fit]:
        return (earlier, later)[best_trial(np.array([earlier[0], later[0]]))]

    batches = np.split(seeds[:parallel_trials], range(size, parallel_trials, size))
    with thread_map(threads) as map_on_threads:
        best = reduce(better, map_on_threads(best_of_batch, batches))
    return reduce(better, map(best_of_batch, seeds[parallel_trials:, None]), best)[1]
