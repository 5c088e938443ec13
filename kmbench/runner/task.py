"""The trial loop: run a range of a job's trials, and score them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.result import objectives
from kmbench.core.trials import Fit, Trials
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.restarts import trial_objectives
from kmbench.runner.jobs import Job
from kmbench.runner.prepared import PreparedData
from kmbench.runner.timing import group_size, timed_fit
from kmbench.stats.measures import MEASURES, score
from kmbench.stats.scores import clusters_found

MAX_MESSAGE_LENGTH = 1000
PROGRESS_SECONDS = 0.5  # between two reports of a long task's progress


@dataclass(frozen=True)
class Task:
    """A range of the trials of a job. It is small, because the data is sent separately."""

    job: Job
    trials: range


def run_task(task: Task, data: PreparedData) -> Trials:
    """Run and score the trials. An exception fails only the trial that raised it."""
    job, seeds = task.job, _seeds(task)
    finished, failures, classes = [], [], []
    for numbers in _split_by_subsample(task):
        try:
            problem, rows = _problem_for(job, data, numbers.start)
        except Exception as error:
            failures.append(failed_trials(numbers, "error", describe_error(error)))
            continue
        own_seeds = seeds[numbers.start - task.trials.start :][: len(numbers)]
        batches = list(_fit(job, problem, numbers, own_seeds))
        failures += [batch for batch in batches if batch.labels is None]
        if fitted := [batch for batch in batches if batch.labels is not None]:
            scored = _add_data_measures(problem, job, Trials.concatenate(fitted), data.classes)
            own_classes = None if data.classes is None else data.classes[rows]
            finished.append(_add_user_measures(problem, job, scored, own_classes))
            if own_classes is not None:
                classes.append(np.broadcast_to(own_classes, (len(scored), problem.n)))
    if not finished:
        return Trials.concatenate(failures)
    scored = _add_label_measures(job, Trials.concatenate(finished), classes, data)
    return Trials.concatenate([scored, *failures]) if failures else scored


def failed_trials(numbers: range, status: str, message: str) -> Trials:
    """Return the trials with these numbers, as failures with this status and message."""
    return Trials(
        {
            "trial": np.array(numbers, float),
            "status": np.full(len(numbers), status, object),
            "message": np.full(len(numbers), message, object),
        }
    )


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_MESSAGE_LENGTH]


def _seeds(task: Task) -> np.ndarray:
    """Return the seeds (trials x n_init) of a task.

    The starts of a trial are consecutive trials of the same method without `n_init`."""
    n_init = task.job.method.n_init
    seeds = trial_seeds(task.job.seed, n_init * task.trials.start, n_init * task.trials.stop)
    return seeds.reshape(-1, n_init)


def _split_by_subsample(task: Task) -> list[range]:
    """Split a task's trials where the subsample changes."""
    if task.job.subsampling is None:
        return [task.trials]
    start, stop = task.trials.start, task.trials.stop
    step = task.job.subsampling.seeds_per_subsample
    firsts = range(start - start % step, stop, step)
    return [range(max(first, start), min(first + step, stop)) for first in firsts]


def _problem_for(job: Job, data: PreparedData, trial: int) -> tuple[Problem, np.ndarray | slice]:
    """Return the problem of a trial, and its row indices in the whole data."""
    if job.subsampling is None:
        return data.problem, slice(None)
    problem, rows = data.subsample(
        job.subsampling, job.seed, trial // job.subsampling.seeds_per_subsample
    )
    job.method.check(problem, job.k)
    return problem, rows


def _fit(job: Job, problem: Problem, numbers: range, seeds: np.ndarray) -> Iterator[Trials]:
    """Yield timed batches and failures. A batch that raises is run again trial by trial."""
    done, size = 0, group_size(job, last=None)
    while done < len(numbers):
        group = slice(done, done + size)
        try:
            trials = timed_fit(job, problem, seeds[group])
        except (Exception, SystemExit) as error:
            if len(numbers[group]) > 1:
                for position in range(len(numbers))[group]:
                    yield from _fit(job, problem, numbers[position:][:1], seeds[position:][:1])
            elif isinstance(error, MemoryError) and not job.method.external_code:
                raise
            else:
                yield failed_trials(numbers[group], "error", describe_error(error))
        else:
            yield replace(trials, columns={**trials.columns, "trial": np.array(numbers[group])})
            size = group_size(job, trials)
        done = group.stop


def _add_data_measures(
    problem: Problem, job: Job, trials: Trials, classes: np.ndarray | None
) -> Trials:
    """Add the objective and the measures that need the data, unless the job needs only labels."""
    if job.subsampling and job.subsampling.keep_labels:
        return trials
    assert trials.labels is not None
    columns = {**trials.columns, "objective": trial_objectives(problem, trials)}
    for name, measure in MEASURES.items():
        if measure.from_labels:
            columns[name] = measure.from_labels(problem, trials.labels)
        elif measure.from_both and classes is not None and not job.subsampling:
            columns[name] = measure.from_both(problem, trials.labels, classes)
    return replace(trials, columns=columns)


def _add_user_measures(
    problem: Problem, job: Job, trials: Trials, classes: np.ndarray | None
) -> Trials:
    """Add the user's measures. If one fails, the trial keeps its other scores and the message."""
    if not job.measures:
        return trials
    assert trials.labels is not None
    columns = {**trials.columns, "message": np.full(len(trials), None, object)}
    for measure in job.measures:
        columns[measure.name] = np.full(len(trials), np.nan)
        for position, labels in enumerate(trials.labels):
            try:
                columns[measure.name][position] = measure(problem.X, labels, classes)
            except (Exception, SystemExit) as error:
                message = f"the measure {measure.name} failed: {describe_error(error)}"
                columns["message"][position] = columns["message"][position] or message
    return replace(trials, columns=columns)


def _add_label_measures(
    job: Job, trials: Trials, classes: list[np.ndarray], data: PreparedData
) -> Trials:
    """Add the measures that need only the labels, and drop the labels that are not kept."""
    labels = trials.labels
    assert labels is not None
    columns = {
        **trials.columns,
        "k_found": clusters_found(labels),
        "outliers": np.count_nonzero(labels < 0, axis=1),
        **(score(labels, np.concatenate(classes)) if classes else {}),
    }
    fits = {}
    if job.subsampling is None:
        fits = _improving_fits(trials, labels, data)
    elif job.subsampling.keep_labels:
        fits = dict(enumerate(map(Fit, labels)))
    types = {name: object if name == "message" else float for name in sorted(columns)}
    return Trials({name: np.asarray(columns[name], kind) for name, kind in types.items()}, fits)


def _improving_fits(trials: Trials, labels: np.ndarray, data: PreparedData) -> dict[int, Fit]:
    """Return the fits that improve on all earlier ones, since each is the best of a shorter run."""
    lowest = np.minimum.accumulate(objectives(trials))
    fits = {}
    for position in [0, *(np.flatnonzero(lowest[1:] < lowest[:-1]) + 1).tolist()]:
        fit = trials.fits[position]
        start = None if fit.start is None else data.as_plotted(fit.start)
        fits[position] = Fit(
            labels[position].copy(), history=fit.history, start=start, notes=list(fit.notes)
        )
    return fits
