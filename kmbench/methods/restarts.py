"""The best of several starts of a method, for the estimators and for `n_init` in a config."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from kmbench.core.method import Method
from kmbench.core.problem import Problem
from kmbench.core.trials import Fit, Trials, best_trial
from kmbench.engine.seeds import trial_seeds
from kmbench.engine.threads import iteration_work, thread_map, thread_team, threads_for

_COSTS = {"seconds", "seeding_seconds", "distances", "total_iterations"}
_BATCH_LABELS = 1_000_000  # the maximum number of labels in one thread's batch of trials
# A method with a Python loop takes at least as long as this many iterations of Lloyd's algorithm.
_LONG_FIT_ITERATIONS = 32


def best_of(method: Method, problem: Problem, k: int, seed: int, trials: int) -> Fit:
    """Run this seed's first `trials` trials, and return the best by the method's objective."""
    work = iteration_work(problem.n, problem.d, k)
    team_work = work if method.definition.compiled else _LONG_FIT_ITERATIONS * work
    with thread_team(threads_for(team_work)):
        method.check(problem, k)
        if method.deterministic:  # deriving a seed would add a tenth to a small fit
            return method.fit(problem, k, np.zeros(1, np.uint64)).fits[0]
        if trials == 1:
            return method.fit(problem, k, trial_seeds(seed, 0, 1)).fits[0]
        threads = min(threads_for(work * trials), trials) if method.compiled else 1
        seeds = trial_seeds(seed, 0, trials)
        return best_start(partial(method.fit, problem, k), method, problem, seeds, threads).fits[0]


def best_start(
    fit: Callable[[np.ndarray], Trials],
    method: Method,
    problem: Problem,
    seeds: np.ndarray,
    threads: int = 1,
) -> Trials:
    """Call `fit` on batches of the seeds, and return the best start as a batch of one trial.

    Its columns hold the costs of all the starts. The starts are divided equally among the threads.
    Any remaining starts run one at a time, and the threads share the loops within each.
    """
    parallel_trials = len(seeds) - len(seeds) % threads
    # A batch keeps the models of all its trials in memory, so only `batched` methods use batches.
    size = 1
    if method.batched:
        size = max(1, min(_BATCH_LABELS // problem.n, parallel_trials // threads))

    def best_of_batch(batch_seeds: np.ndarray) -> tuple[float, Trials]:
        batch = fit(batch_seeds)
        objectives = trial_objectives(problem, batch)
        return np.nanmin(objectives), _with_total_costs(batch, best_trial(objectives), [batch])

    def better(earlier: tuple[float, Trials], later: tuple[float, Trials]) -> tuple[float, Trials]:
        objective, best = (earlier, later)[best_trial(np.array([earlier[0], later[0]]))]
        return objective, _with_total_costs(best, 0, [earlier[1], later[1]])

    batches = np.split(seeds[:parallel_trials], range(size, parallel_trials, size))
    with thread_map(threads) as map_on_threads:
        best = reduce(better, map_on_threads(best_of_batch, batches))
    return reduce(better, map(best_of_batch, seeds[parallel_trials:, None]), best)[1]


def trial_objectives(problem: Problem, trials: Trials) -> np.ndarray:
    """Return the values that rank trials, lowest first: the method's own objective, or the default.

    The default is the SSE plus each outlier's squared distance to the nearest cluster mean."""
    objectives = np.array(trials.columns.get("objective", np.full(len(trials), np.nan)), float)
    if (missing := np.isnan(objectives)).any():
        labellings = np.asarray(trials.labels)[missing]
        # By the SSE alone, the trial that excludes the most samples would rank first.
        outlier_costs = np.array([_outlier_cost(problem.compact, each) for each in labellings])
        objectives[missing] = problem.sse(labellings) + problem.squared_units(outlier_costs)
    return objectives


def _outlier_cost(X: np.ndarray, labels: np.ndarray) -> float:
    """Return the summed squared distances from the outliers to their nearest cluster means.

    If all the samples are outliers, the distances are measured from their own mean."""
    outliers = X[labels < 0]
    if not len(outliers):
        return 0.0
    nearest = np.full(len(outliers), np.inf)
    for cluster in np.unique(labels[labels >= 0]).tolist() or [-1]:
        offsets = outliers - X[labels == cluster].mean(axis=0, dtype=float)
        nearest = np.minimum(nearest, np.einsum("it,it->i", offsets, offsets))
    return float(nearest.sum())


def _with_total_costs(batch: Trials, position: int, charged: list[Trials]) -> Trials:
    """Return one trial of a batch, with the summed costs of all the trials in `charged`."""
    columns = {name: values[[position]] for name, values in batch.columns.items()}
    for name in columns.keys() & _COSTS:
        columns[name] = np.array([sum(np.sum(each.columns.get(name, np.nan)) for each in charged)])
    return Trials(columns, {0: batch.fits[position]}, np.asarray(batch.labels)[[position]])
