"""What the ensemble methods share: how members are drawn, and their consensus by co-association."""

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.engine.arrays import kernel_input
from kmbench.engine.distinct import distinct_rows
from kmbench.engine.jit import inline, kernel
from kmbench.engine.linkage import Linkage, link_table
from kmbench.engine.numba_internals import empty
from kmbench.engine.progress import CHECKPOINT_WORK, checkpoint
from kmbench.engine.rows import ROW_WORK, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.errors import InputError
from kmbench.methods.common.limits import require_pairwise

EXTRA_CLUSTERS = 10  # an ensemble's members have up to this many more than k
_TIE_BREAK = 1e-6  # the weight of Euclidean distance; far below that of one member's vote
_COMPARISON_WORK = 4  # of two votes, as `checkpoint` counts it
_FILL_WORK = 16  # of writing an entry of a new table, as `checkpoint` counts it
_MAX_TASKS = 256  # each searches all the samples for those of its groups


@inline
def _clear_tallies(
    single: bool, table: np.ndarray, farthest: np.ndarray, first: int, end: int
) -> None:
    """Make groups first to end ready for `_tally_distances`."""
    for a in range(first, end):
        farthest[a] = 0.0
        for b in range(len(table)):
            table[a, b] = np.inf if single else 0.0


@inline
def _tally_distances(
    X: np.ndarray,
    groups: np.ndarray,
    single: bool,
    table: np.ndarray,
    farthest: np.ndarray,
    start: int,
    stop: int,
    first: int,
    end: int,
) -> None:
    """Enter the distances from samples start to stop to all earlier ones, for groups first to end.

    The table has their sums or, if `single`, their least. `farthest` has each group's greatest."""
    for i in range(start, stop):
        if first <= groups[i] < end:
            row, most = table[groups[i]], farthest[groups[i]]
            for j in range(i):
                apart = np.sqrt(squared_distance(X, i, X, j))
                other = np.uint64(groups[j])  # unsigned, so that numba tests for no negative index
                row[other] = min(row[other], apart) if single else row[other] + apart
                most = max(most, apart)
            farthest[groups[i]] = most


@kernel
def _group_table(
    X: np.ndarray, groups: np.ndarray, votes: np.ndarray, sizes: np.ndarray, single: bool
) -> np.ndarray:
    """Return the mean or, if `single`, the least dissimilarity between each two groups' samples.

    `groups` (n) has each sample's group, `votes` (groups x members) each group's cluster in each
    partition, and `sizes` (groups) its number of samples."""
    count, members = votes.shape
    table, farthest = empty((count, count), np.float64), empty(count, np.float64)
    work = count * _FILL_WORK
    parallel_sum(_clear_tallies, (single, table, farthest), count, task_size(work), work)
    # A block of samples at a time, or one large group would keep Ctrl-C waiting.
    sample_work = len(X) * (X.shape[1] + ROW_WORK)
    block = CHECKPOINT_WORK // sample_work + 1
    for start in range(0, len(X), block):
        stop = min(start + block, len(X))
        work = (stop - start) * sample_work // count
        step = max(task_size(work), count // _MAX_TASKS)
        arguments = X, groups, single, table, farthest, start, stop
        parallel_sum(_tally_distances, arguments, count, step, work)
    diameter = 0.0
    for most in farthest:
        diameter = max(diameter, most)
    weight = _TIE_BREAK / diameter if diameter else 0.0
    for a in range(count):
        checkpoint(a * (members + ROW_WORK) * _COMPARISON_WORK)
        for b in range(a):
            against = 0
            for member in range(members):
                against += votes[a, member] != votes[b, member]
            if single:
                apart = min(table[a, b], table[b, a])
            else:
                apart = (table[a, b] + table[b, a]) / (sizes[a] * sizes[b])
            table[a, b] = table[b, a] = against / members + weight * apart
    return table


def combine(
    X: np.ndarray, partitions: np.ndarray, k: int, linkage: Linkage = "average"
) -> np.ndarray:
    """Return the consensus of partitions (members x n), as labels in k clusters.

    It is average or single linkage on the share of partitions that separate two samples.
    Euclidean distance in X breaks the ties."""
    votes = kernel_input(partitions.T)
    # Samples that no partition separates would merge first, so they start as one group.
    count, first_equal_row = distinct_rows(votes, len(X))
    if count < k:
        first_equal_row = np.arange(len(X))
    firsts, groups, sizes = np.unique(first_equal_row, return_inverse=True, return_counts=True)
    table = _group_table(X, groups, votes[firsts], sizes, linkage == "single")
    return link_table(table, sizes, k, linkage)[groups]


def draw_levels(rng: np.random.Generator, k: int, members: int) -> np.ndarray:
    """Return distinct numbers of clusters, from 2 to k + 10."""
    return 2 + rng.permutation(k + EXTRA_CLUSTERS - 1)[:members]


def check_ensemble(problem: Problem, k: int, parameters: Parameters) -> None:
    """Raise InputError if there are too many samples for `combine`."""
    require_pairwise(problem.n, "an ensemble")


def check_levels(problem: Problem, k: int, parameters: Parameters) -> None:
    """Raise InputError if an ensemble of a hierarchy's levels cannot be drawn or combined."""
    check_ensemble(problem, k, parameters)
    members = parameters["members"]
    levels = k + EXTRA_CLUSTERS - 1
    if members > levels:
        raise InputError(f"members = {members}, but k = {k} gives only {levels} levels to draw")
