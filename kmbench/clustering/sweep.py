"""The sweep over k: the best partition at each k, its fit, and its stability across subsamples."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from kmbench.clustering.settings import ClusterSettings
from kmbench.core.dataset import default_names
from kmbench.core.method import Method
from kmbench.core.result import best_kept
from kmbench.core.trials import Trials
from kmbench.data.recipes import Preprocessed
from kmbench.data.steps import pipeline_name
from kmbench.engine.arrays import kernel_input
from kmbench.engine.clusters import means
from kmbench.engine.distance_tables import distances_to
from kmbench.errors import InputError
from kmbench.methods.auto import trials_for
from kmbench.methods.registry import find
from kmbench.methods.xmeans import Criterion, information_criterion
from kmbench.numerics.pca import pca
from kmbench.runner.execution import Execution
from kmbench.runner.jobs import Workload
from kmbench.runner.prepared import PreparedData, Subsampling
from kmbench.stats.scores import Contingency, Silhouette, adjusted_rand, crosstab
from kmbench.store.results import TrialRange
from kmbench.store.trial_store import TrialStore

# The default k_max leaves this many samples in an average cluster, within the range below.
SAMPLES_PER_CLUSTER = 4
DEFAULT_K_MAX_RANGE = 5, 15
# From this many samples on, the default k_max is larger and the subsamples get a longer search,
# because a quick search would miss small clusters and the misses would look like instability.
LARGE_DATA_SAMPLES = 1000
LARGE_DATA_K_MAX = 20
LARGE_DATA_EFFORT = 3
SUBSAMPLE_FRACTION = 0.8
# Large subsamples vary less, so the default number of subsamples is this total divided by the size
# of the pool, within the range below.
TOTAL_SUBSAMPLED = 20_000
DEFAULT_SUBSAMPLES_RANGE = 10, 200
# To bound their cost, the subsamples come from a pool of samples on their leading components.
POOL_SAMPLES = 2500
POOL_COMPONENTS = 100
# Large data is screened with a quick search at each k. The full search and the subsamples then run
# for this many values of k with the highest silhouettes,
MIN_REFINED = 3
# and for any other whose silhouette, an upper bound on its score, is this fraction of the best.
REFINED_RATIO = 0.85


@cache
def quick_search() -> Method:
    """Return the method for subsamples and for null data sets.

    Plain restarts would miss clusters when k is large, and the misses would look like
    instability."""
    return find("swap-kmeans").configure({"effort": 0})


@dataclass(frozen=True)
class SweepPlan:
    """The jobs of a sweep, and where their trials will be stored."""

    workload: Workload
    data: PreparedData
    k_max: int  # a k that the user chose may be larger
    points: np.ndarray  # the preprocessed samples, on their leading principal components
    subsamples: np.ndarray  # subsamples x their size: row indices into `points`
    trials: dict[int, TrialRange]  # by k: on all the samples
    subsample_trials: dict[int, TrialRange]  # by k: one trial on each subsample
    screening_trials: dict[int, TrialRange]  # for each k that is screened: on all the samples


@dataclass(frozen=True)
class Sweep:
    """The outcome of a sweep."""

    plan: SweepPlan
    curves: pd.DataFrame  # indexed by k: sse, silhouette, bic, stability and score
    labels: dict[int, np.ndarray]  # by k: the best partition, with its largest cluster first
    subsample_labels: dict[int, np.ndarray]  # by k: subsamples x their size

    def extended_labels(self, k: int) -> np.ndarray:
        """Return each subsample's partition, extended to all the samples (subsamples x samples).

        A sample outside the subsample is assigned to the nearest centre."""
        if k not in self.subsample_labels:
            return self.labels[k][None]
        points, subsamples = self.plan.points, self.plan.subsamples
        extended = np.zeros((len(subsamples), len(points)), np.int32)
        for row, members, labels in zip(
            extended, subsamples, self.subsample_labels[k], strict=True
        ):
            if (clustered := labels >= 0).any():
                clusters, codes = np.unique(labels[clustered], return_inverse=True)
                centres = cluster_centres(points[members[clustered]], codes)
                row[:] = clusters[distances_to(points, centres).argmin(axis=1)]
            row[members] = labels
        return extended


def plan_sweep(
    preprocessed: Preprocessed,
    settings: ClusterSettings,
    method: Method | None = None,
    subjects: np.ndarray | None = None,
) -> SweepPlan:
    """Plan two jobs for each k: one on all the samples, and one on subsamples.

    `method` is None for the default search. A subsample takes all the samples that share a code in
    `subjects`, or none of them."""
    # The jobs never see the known classes, which are only compared with the final clusters.
    unlabelled = replace(preprocessed.prepared, y=None, annotations=None)
    pipeline, n = pipeline_name(preprocessed.steps), len(unlabelled.samples)
    data = PreparedData(unlabelled, pipeline, [])
    data.problem.require_distinct(settings.k or 1)
    k_max = data.problem.count_distinct(min(settings.k_max or _default_k_max(n), max(2, n // 2)))
    ks = sorted({*range(1, k_max + 1), settings.k or 1})

    points = pca(data.problem.coords, POOL_COMPONENTS).scores
    shuffled = np.random.default_rng(settings.seed).permutation(n)
    pool = np.sort(shuffled[: max(POOL_SAMPLES, 2 * max(ks))])
    pooled = unlabelled.take(pool)
    if method is None:  # another algorithm may need the original features
        pooled = replace(pooled, X=points[pool], features=default_names(points.shape[1], "PC"))
    pooled_data = PreparedData(pooled, pipeline, [])
    default_count = int(np.clip(TOTAL_SUBSAMPLED // len(pool), *DEFAULT_SUBSAMPLES_RANGE))
    subsampling = Subsampling(
        settings.resamples or default_count, fraction=SUBSAMPLE_FRACTION, keep_labels=True
    )
    if subjects is not None and settings.subject:
        subsampling = replace(subsampling, groups=tuple(pd.factorize(subjects[pool])[0].tolist()))

    default = find("swap-kmeans")
    search, subsample_search = method or default, method or _default_subsample_search(n)
    n_trials = 1 if search.deterministic else trials_for(data.problem)
    workload = Workload(settings.seed)
    trials, subsample_trials, screening_trials = {1: workload.add(data, default, 1, 1)}, {}, {}
    is_screened = method is None and n >= LARGE_DATA_SAMPLES and k_max > MIN_REFINED + 1
    for k in ks[1:]:
        if is_screened and k != settings.k:
            screening_trials[k] = workload.add(data, quick_search(), k, 1)
        trials[k] = workload.add(data, search, k, n_trials)
        if pooled_data.problem.count_distinct(k) == k:
            subsample_trials[k] = workload.add(pooled_data, subsample_search, k, subsampling)
    rows = [subsampling.rows(len(pool), settings.seed, each) for each in range(subsampling.count)]
    return SweepPlan(
        workload, data, k_max, points, pool[rows], trials, subsample_trials, screening_trials
    )


def _default_k_max(n: int) -> int:
    if n >= LARGE_DATA_SAMPLES:
        return LARGE_DATA_K_MAX
    return int(np.clip(n // SAMPLES_PER_CLUSTER, *DEFAULT_K_MAX_RANGE))


def _default_subsample_search(n: int) -> Method:
    if n >= LARGE_DATA_SAMPLES:
        return find("swap-kmeans").configure({"effort": LARGE_DATA_EFFORT})
    return quick_search()


def run_sweep(plan: SweepPlan, execution: Execution, store: TrialStore) -> Sweep:
    """Run the trials, and return the sweep. Raises InputError if a trial on all samples fails.

    A screened k that cannot be chosen keeps the quick search's partition, and has no stability."""
    silhouette = Silhouette(plan.data.problem.coords)

    def run(trials: dict[int, TrialRange], subsampled: Collection[int]) -> Sweep:
        subsample_trials = {k: each for k, each in plan.subsample_trials.items() if k in subsampled}
        execution.run(each.key for each in (*trials.values(), *subsample_trials.values()))
        part = replace(plan, trials=trials, subsample_trials=subsample_trials)
        return _collect_sweep(part, store, silhouette)

    screened = set(plan.screening_trials)
    sweep = run(plan.trials | plan.screening_trials, plan.trials.keys() - screened)
    while promising := _promising_ks(sweep.curves) & screened:
        screened -= promising
        refined = run({k: plan.trials[k] for k in sorted(promising)}, promising)
        sweep.curves.loc[refined.curves.index] = refined.curves
        sweep.labels.update(refined.labels)
        sweep.subsample_labels.update(refined.subsample_labels)
    execution.skip_remaining(except_keys=())
    return sweep


def _promising_ks(curves: pd.DataFrame) -> set[int]:
    """Return the values of k that could have the best score, or come close to it."""
    silhouettes = curves["silhouette"].dropna()
    highest = silhouettes.nlargest(MIN_REFINED).index
    if curves.loc[highest, "score"].isna().all():  # there is no good score to compare with yet
        return set(highest)
    close = silhouettes.index[silhouettes >= REFINED_RATIO * curves["score"].max()]
    # The quick search can miss a small cluster, which the full search finds at the next k.
    return {*highest, *close, highest[0] + 1, curves["score"].idxmax() + 1}


def _collect_sweep(plan: SweepPlan, store: TrialStore, silhouette: Silhouette) -> Sweep:
    """Return the sweep from its finished trials.

    The stability at k is the mean ARI between the best partition and that of each subsample."""
    problem = plan.data.problem
    labels, rows = {}, []
    for k, stored in plan.trials.items():
        trials = stored.of(store.get(stored.key))
        best = best_kept(trials)
        failures = [each for each in trials.columns.get("message", ()) if each is not None]
        if failures or best is None:
            algorithm = plan.workload.jobs[stored.key].method.name
            raise InputError(
                f"{algorithm} failed on {plan.data.info.name} at k = {k}: {failures[0]}"
            )
        labels[k], sse = largest_first(trials.fits[best].labels), trials.columns["sse"][best]
        rows.append((sse, silhouette(labels[k]), _bic(labels[k], sse, problem.d)))
    curves = pd.DataFrame(rows, pd.Index(labels, name="k"), ["sse", "silhouette", "bic"])

    subsample_labels = {
        k: _subsample_labels(stored.of(store.get(stored.key)), plan.subsamples.shape)
        for k, stored in plan.subsample_trials.items()
    }
    stability = {
        k: adjusted_rand(Contingency(partitions, labels[k][plan.subsamples] + 1)).mean()
        for k, partitions in subsample_labels.items()
    }
    curves["stability"] = pd.Series(stability, dtype=float)
    curves["score"] = curves["silhouette"] * curves["stability"].clip(0)
    return Sweep(plan, curves, labels, subsample_labels)


def with_extra_clusters(sweep: Sweep, k: int, groups: Sequence[np.ndarray]) -> Sweep:
    """Return the sweep in which the partition at k + len(groups) is that at k, with each group of
    samples as a further cluster. The groups are held fixed in the subsamples."""
    plan, total = sweep.plan, k + len(groups)
    extra = np.full(len(plan.points), -1)
    for cluster, group in enumerate(groups, k):
        extra[group] = cluster
    labels = largest_first(np.where(extra < 0, sweep.labels[k], extra))
    in_subsamples = extra[plan.subsamples]
    partitions = np.where(in_subsamples < 0, sweep.subsample_labels[k], in_subsamples)

    problem, curves = plan.data.problem, sweep.curves.copy()
    X, clustered = problem.X[labels >= 0], labels[labels >= 0]
    sse = float(np.square(X - cluster_centres(X, clustered)[clustered]).sum())
    silhouette = Silhouette(problem.coords)(labels)
    stability = adjusted_rand(Contingency(partitions, labels[plan.subsamples] + 1)).mean()
    bic = _bic(labels, sse, problem.d)
    curves.loc[total] = sse, silhouette, bic, stability, silhouette * max(stability, 0)
    all_labels = dict(sorted((sweep.labels | {total: labels}).items()))
    return Sweep(
        plan, curves.sort_index(), all_labels, sweep.subsample_labels | {total: partitions}
    )


def _bic(labels: np.ndarray, sse: float, n_features: int) -> float:
    """Return the BIC of a partition, or NaN where it is undefined."""
    if not sse > 0:
        return np.nan
    bic = information_criterion(np.bincount(labels + 1)[1:], sse, Criterion(n_features, False, 0.0))
    return bic if np.isfinite(bic) else np.nan


def _subsample_labels(trials: Trials, shape: tuple[int, ...]) -> np.ndarray:
    """Return the labels of each subsample. One with fewer than k distinct samples has a failed
    trial, and counts as a single cluster."""
    partitions = np.zeros(shape, np.int32)
    for subsample, fit in trials.fits.items():
        partitions[subsample] = fit.labels
    return partitions


def largest_first(labels: np.ndarray) -> np.ndarray:
    """Return the labels, renumbered by decreasing cluster size. Outliers stay -1."""
    found, first, sizes = np.unique(labels[labels >= 0], return_index=True, return_counts=True)
    numbers = np.full(labels.max() + 2, -1, np.int32)
    numbers[found] = np.lexsort((first, -sizes)).argsort()
    return numbers[labels]


def cluster_centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each cluster (k x d). The labels run from 0 to k - 1."""
    return means(kernel_input(points), labels.astype(np.int32), int(labels.max()) + 1)[0]


def assignment_confidence(labels: np.ndarray, partitions: np.ndarray) -> np.ndarray:
    """Return, for each sample, the fraction of the `partitions` that keep it in its cluster.

    The clusters of each partition are first matched one to one with those of `labels`."""
    from scipy.optimize import linear_sum_assignment

    groups, agreements = labels + 1, np.zeros(len(labels))  # the outliers are a group too
    for partition in partitions + 1:
        table = crosstab(partition, groups)
        rows, columns = linear_sum_assignment(table, maximize=True)
        matched_group = np.full(len(table), -1)
        matched_group[rows] = columns
        agreements += matched_group[partition] == groups
    return agreements / len(partitions)
