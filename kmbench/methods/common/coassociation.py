"""Consensus of an ensemble of partitions by co-association, and the choice of its members.

A group is a set of samples that every partition puts in the same cluster."""

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.engine.arrays import kernel_input
from kmbench.engine.jit import inline, kernel
from kmbench.engine.linkage import Linkage, link_table
from kmbench.engine.numba_internals import empty
from kmbench.engine.progress import CHECKPOINT_WORK, checkpoint
from kmbench.engine.rows import ROW_WORK, distinct_rows, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.errors import InputError
from kmbench.methods.common.parameters import require_pairwise

EXTRA_CLUSTERS = 10  # an ensemble's members have at most k + EXTRA_CLUSTERS clusters
_TIE_BREAK_WEIGHT = 1e-6  # the weight of Euclidean distance; far below that of one member's vote
_COMPARISON_WORK = 4  # the cost of comparing two labels, in `checkpoint` units
_FILL_WORK = 16  # the cost of initialising one table entry, in `checkpoint` units
_MAX_TASKS = 256  # every task scans all the samples to find those of its groups


@inline
def _initialise_rows(
    single: bool, table: np.ndarray, max_distances: np.ndarray, first: int, end: int
) -> None:
    """Initialise the entries of groups `first` to `end` for `_accumulate_distances`."""
    for a in range(first, end):
        max_distances[a] = 0.0
        for b in range(len(table)):
            table[a, b] = np.inf if single else 0.0


@inline
def _accumulate_distances(
    X: np.ndarray,
    groups: np.ndarray,
    single: bool,
    table: np.ndarray,
    max_distances: np.ndarray,
    start: int,
    stop: int,
    first: int,
    end: int,
) -> None:
    """Accumulate the distances from samples `start` to `stop` to all earlier samples.

    Only samples in groups `first` to `end` are processed. `table` holds the sum of the distances
    for each pair of groups or, if `single`, their minimum. `max_distances` holds each group's
    maximum."""
    for i in range(start, stop):
        if first <= groups[i] < end:
            row, largest = table[groups[i]], max_distances[groups[i]]
            for j in range(i):
                distance = np.sqrt(squared_distance(X, i, X, j))
                other = np.uint64(groups[j])  # unsigned, so numba omits its negative-index check
                row[other] = min(row[other], distance) if single else row[other] + distance
                largest = max(largest, distance)
            max_distances[groups[i]] = largest


@kernel
def _group_dissimilarities(
    X: np.ndarray, groups: np.ndarray, votes: np.ndarray, sizes: np.ndarray, single: bool
) -> np.ndarray:
    """Return the mean or, if `single`, the minimum dissimilarity between each pair of groups.

    `groups` (n) holds each sample's group, `votes` (groups x members) each group's label in each
    partition, and `sizes` (groups) each group's number of samples."""
    count, members = votes.shape
    table, max_distances = empty((count, count), np.float64), empty(count, np.float64)
    work = count * _FILL_WORK
    parallel_sum(_initialise_rows, (single, table, max_distances), count, task_size(work), work)
    # Samples are processed in blocks, so that one large group cannot delay Ctrl-C.
    sample_work = len(X) * (X.shape[1] + ROW_WORK)
    block = CHECKPOINT_WORK // sample_work + 1
    for start in range(0, len(X), block):
        stop = min(start + block, len(X))
        work = (stop - start) * sample_work // count
        step = max(task_size(work), count // _MAX_TASKS)
        arguments = X, groups, single, table, max_distances, start, stop
        parallel_sum(_accumulate_distances, arguments, count, step, work)
    diameter = 0.0
    for largest in max_distances:
        diameter = max(diameter, largest)
    weight = _TIE_BREAK_WEIGHT / diameter if diameter else 0.0
    for a in range(count):
        checkpoint(a * (members + ROW_WORK) * _COMPARISON_WORK)
        for b in range(a):
            disagreements = 0
            for member in range(members):
                disagreements += votes[a, member] != votes[b, member]
            if single:
                distance = min(table[a, b], table[b, a])
            else:
                distance = (table[a, b] + table[b, a]) / (sizes[a] * sizes[b])
            table[a, b] = table[b, a] = disagreements / members + weight * distance
    return table


def combine(
    X: np.ndarray, partitions: np.ndarray, k: int, linkage: Linkage = "average"
) -> np.ndarray:
    """Return the consensus labels (n) of the partitions (members x n), with k clusters.

    The consensus is average or single linkage on the fraction of partitions that separate two
    samples. Euclidean distance in X breaks ties."""
    votes = kernel_input(partitions.T)
    # Samples that no partition separates would merge first, so they start as one group.
    count, first_equal_row = distinct_rows(votes, len(X))
    if count < k:
        first_equal_row = np.arange(len(X))
    first_rows, groups, sizes = np.unique(first_equal_row, return_inverse=True, return_counts=True)
    table = _group_dissimilarities(X, groups, votes[first_rows], sizes, linkage == "single")
    return link_table(table, sizes, k, linkage)[groups]


def draw_levels(rng: np.random.Generator, k: int, members: int) -> np.ndarray:
    """Return a distinct random number of clusters for each member, from 2 to k + EXTRA_CLUSTERS."""
    return 2 + rng.permutation(k + EXTRA_CLUSTERS - 1)[:members]


def check_ensemble(problem: Problem, k: int, parameters: Parameters) -> None:
    """Raise InputError if there are too many samples for `combine`."""
    require_pairwise(problem.n, "consensus clustering")


def check_levels(problem: Problem, k: int, parameters: Parameters) -> None:
    """Raise InputError if a hierarchy has too few levels, or the data has too many samples."""
    check_ensemble(problem, k, parameters)
    members = parameters["members"]
    levels = k + EXTRA_CLUSTERS - 1
    if members > levels:
        raise InputError(
            f"members = {members}, but each member needs its own level of the hierarchy, and "
            f"k = {k} gives only {levels} levels; set members to at most {levels}"
        )
