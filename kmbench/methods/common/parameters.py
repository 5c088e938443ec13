"""Parameter types and memory checks that several methods share.

Each upper limit on a count is far above what a study uses. It stops a typing error from starting a
run that never ends."""

from contextvars import ContextVar
from typing import Annotated, Literal

from pydantic import Field

from kmbench.core.method import Method
from kmbench.core.problem import Problem
from kmbench.engine.kdtree import Tree, build_tree
from kmbench.errors import InputError

# How Lloyd's algorithm finds the nearest centres.
Assignment = Literal["bounds", "kdtree", "plain"]
# The number of runs within one trial: members, subsamples, starts, split_trials.
Repeats = Annotated[int, Field(ge=1, le=10_000)]
# The number of initial clusters, which are then merged pairwise: k_prime, k0.
InitialClusters = Annotated[int, Field(ge=1, le=20_000)]
# The number of attempts that each cost about one k-means run: n_init, n_candidates, patience.
Tries = Annotated[int, Field(ge=1, le=1_000_000)]

MAX_PAIRWISE_SAMPLES = 20_000
MAX_WORKING_VALUES = MAX_PAIRWISE_SAMPLES**2  # 3.2 GB of float64

_required_values: ContextVar[list[int]] = ContextVar("required_values")


def tree_for(problem: Problem, assignment: Assignment) -> Tree | None:
    """Return the `tree` argument of `lloyd`. A tree with one leaf computes every distance."""
    if assignment == "bounds":
        return None
    if assignment == "plain":
        return build_tree(problem.coords, leaf_size=problem.n)
    return problem.tree


def working_memory(method: Method, problem: Problem, k: int) -> int:
    """Return the size in bytes of the method's largest working array.

    The method's precondition reports each array through `require_pairwise` or `require_memory`."""
    token = _required_values.set(counts := [0])
    try:
        method.check(problem, k)
    finally:
        _required_values.reset(token)
    return 8 * max(counts)


def require_pairwise(n: int, what: str) -> None:
    """Raise InputError if an n x n matrix would exceed the memory limit."""
    _required_values.get([]).append(n * n)
    if n > MAX_PAIRWISE_SAMPLES:
        raise InputError(
            f"{what} compares all pairs of samples, so it accepts at most "
            f"{MAX_PAIRWISE_SAMPLES:,} samples, not {n:,}; use a subsample or another algorithm"
        )


def require_memory(n: int, per_sample: int, what: str) -> None:
    """Raise InputError if n x `per_sample` values would exceed the memory limit."""
    _required_values.get([]).append(n * per_sample)
    if n * per_sample > MAX_WORKING_VALUES:
        raise InputError(
            f"{what} would need {8e-9 * n * per_sample:,.1f} GB for {n:,} samples, but the limit "
            f"is {8e-9 * MAX_WORKING_VALUES:.1f} GB; lower that setting, or use a subsample"
        )
