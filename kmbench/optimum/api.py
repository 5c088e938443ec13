"""`lower_bound`: a certified lower bound on the SSE of a data set."""

import numpy as np
from numpy.typing import ArrayLike

from kmbench.core.problem import Problem
from kmbench.errors import InputError
from kmbench.numerics.matrices import to_dense
from kmbench.optimum.proof import Proof, Seconds, can_prove, prove, prover
from kmbench.stats.reference import HOW_TO_PROVE
from kmbench.validation import Count, validate_value


def lower_bound(X: ArrayLike, k: int, seconds: float = 30) -> Proof:
    """Return a lower bound on the SSE of any partition of X (samples x features) into k clusters.

    The result also holds the best partition found. The search stops once that partition is proved
    optimal, or after `seconds`."""
    k, seconds = validate_value(Count, k, "k"), validate_value(Seconds, seconds, "seconds")
    if not can_prove():
        raise InputError(f"lower_bound needs the SCS solver; run {HOW_TO_PROVE}")
    values = np.asarray(to_dense(X))
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError("X must be a matrix of numbers, with one row for each sample")
    problem = Problem(values.astype(float))
    prover().check(problem, k)
    return prove(problem, k, seconds)
