"""Types for the counts that set a method's effort.

Each limit is far above what a study uses, and stops a slip from starting a run without end."""

from typing import Annotated

from pydantic import Field

from kmbench.errors import InputError

# Runs within one trial: members, subsamples, starts, split_trials.
Repeats = Annotated[int, Field(ge=1, le=10_000)]
# Clusters to start from, which are then merged pair by pair: k_prime, k0.
SpareClusters = Annotated[int, Field(ge=1, le=20_000)]
# Tries that each cost about a k-means run: n_init, n_candidates, patience.
Tries = Annotated[int, Field(ge=1, le=1_000_000)]

MAX_PAIRWISE_SAMPLES = 20_000
MAX_WORKING_CELLS = MAX_PAIRWISE_SAMPLES**2  # 3.2 GB of float64


def require_pairwise(n: int, what: str) -> None:
    """Raise InputError if an n x n table would pass the limit."""
    if n > MAX_PAIRWISE_SAMPLES:
        raise InputError(
            f"{what} needs a table of all pairs of samples, so it takes at most "
            f"{MAX_PAIRWISE_SAMPLES:,} samples, not {n:,}"
        )


def require_memory(n: int, per_sample: int, what: str) -> None:
    """Raise InputError if this many numbers for each of n samples would pass the limit."""
    if n * per_sample > MAX_WORKING_CELLS:
        raise InputError(
            f"{what} would need {8e-9 * n * per_sample:,.1f} GB for {n:,} samples; "
            f"the limit is {8e-9 * MAX_WORKING_CELLS:.1f} GB"
        )
