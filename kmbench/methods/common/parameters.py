"""Parameter types and memory checks that several methods share.

Each upper limit on a count is far above what a study uses. It stops a typing error from starting a
run that never ends."""

from typing import Annotated, Literal

from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.engine.kdtree import Tree, build_tree
from kmbench.errors import InputError

# How Lloyd's iteration finds the nearest centres.
Assignment = Literal["bounds", "kdtree", "plain"]
# The number of runs within one trial: members, subsamples, starts, split_trials.
Repeats = Annotated[int, Field(ge=1, le=10_000)]
# The number of initial clusters, which are then merged pairwise: k_prime, k0.
InitialClusters = Annotated[int, Field(ge=1, le=20_000)]
# The number of attempts that each cost about one k-means run: n_init, n_candidates, patience.
Tries = Annotated[int, Field(ge=1, le=1_000_000)]

MAX_PAIRWISE_SAMPLES = 20_000
MAX_WORKING_VALUES = MAX_PAIRWISE_SAMPLES**2  # 3.2 GB of float64


def tree_for(problem: Problem, assignment: Assignment) -> Tree | None:
    """Return the `tree` argument of `lloyd`. A tree with one leaf computes every distance."""
    if assignment == "bounds":
        return None
    if assignment == "plain":
        return build_tree(problem.coords, leaf_size=problem.n)
    return problem.tree


def require_pairwise(n: int, what: str) -> None:
    """Raise InputError if an n x n matrix would exceed the memory limit."""
    if n > MAX_PAIRWISE_SAMPLES:
        raise InputError(
            f"{what} needs a table of all pairs of samples, so it takes at most "
            f"{MAX_PAIRWISE_SAMPLES:,} samples, not {n:,}"
        )


def require_memory(n: int, per_sample: int, what: str) -> None:
    """Raise InputError if n x `per_sample` values would exceed the memory limit."""
    if n * per_sample > MAX_WORKING_VALUES:
        raise InputError(
            f"{what} would need {8e-9 * n * per_sample:,.1f} GB for {n:,} samples; "
            f"the limit is {8e-9 * MAX_WORKING_VALUES:.1f} GB"
        )
