"""A search for the best partition, with a certified bound on its distance from the optimum."""

from dataclasses import dataclass
from importlib.util import find_spec
from time import perf_counter
from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.method import Method, MethodDefinition, trial_by_trial
from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit
from kmbench.engine.distance_tables import pairwise_distances
from kmbench.engine.thread_limits import single_threaded
from kmbench.errors import InputError
from kmbench.methods.registry import find
from kmbench.methods.restarts import best_of
from kmbench.stats.reference import PROVED_GAP, gap_above
from kmbench.validation import declared_by

MAX_SAMPLES = 600  # the cost of an iteration grows with the cube of the number of samples
INITIAL_TRIALS = 10  # the number of trials of swap-kmeans that supply the first partition
# Pairwise costs are clipped at this multiple of a known SSE, as no good partition joins such a
# pair. The bound stays valid, and avoids the rounding errors of very large distances.
MAX_COST = 4
# A squared distance is a sum over the features, each term of which adds a rounding error.
_ROUNDING_PER_FEATURE = 8 * np.finfo(float).eps

Seconds = Annotated[float, Field(gt=0, le=1_000_000)]


@dataclass(frozen=True)
class Proof:
    """A lower bound on the SSE, and the best partition found."""

    bound: float  # no partition into k clusters has a lower SSE
    sse: float  # the SSE of `labels`
    labels: np.ndarray  # the best partition found
    gap: float  # sse / bound - 1

    @property
    def optimal(self) -> bool:
        """Whether the bound proves that the partition is optimal."""
        return self.gap < PROVED_GAP


def can_prove() -> bool:
    """Return whether the optional solver, SCS, is installed."""
    return find_spec("scs") is not None


def require_provable(problem: Problem, k: int, parameters: Parameters) -> None:
    if problem.n > MAX_SAMPLES:
        raise InputError(
            f"the lower bound can be computed for at most {MAX_SAMPLES} samples, "
            f"but the data has {problem.n:,}"
        )


def prove(problem: Problem, k: int, seconds: float) -> Proof:
    """Tighten the relaxation, and round it, until the gap closes or the time is up."""
    from kmbench.optimum.relaxation import Relaxation, partition_matrix

    # The distances come from the original features, as reduced coordinates may lose precision.
    costs = pairwise_distances(problem.unreduced) / 2

    def sse(labels: np.ndarray) -> float:
        return float(np.vdot(costs, partition_matrix(labels)))

    with single_threaded():  # SCS has a BLAS of its own, which more threads only slow down
        labels = best_of(find("swap-kmeans"), problem, k, 0, INITIAL_TRIALS).labels
        labels = min(labels, _rounded(partition_matrix(labels), problem, k), key=sse)
        deadline = perf_counter() + seconds  # the kernels are compiled by this point
        relaxation = Relaxation(np.minimum(costs, MAX_COST * sse(labels)), k, labels)
        for _ in relaxation.rounds(deadline, sse(labels)):
            bound = relaxation.bound * (1 - _ROUNDING_PER_FEATURE * problem.d)
            labels = min(labels, _rounded(relaxation.Z, problem, k), key=sse)
            if gap_above(sse(labels), bound) < PROVED_GAP:
                break
    unscaled = problem.squared_units(np.array([bound, sse(labels)]))
    finite_bound = min(unscaled[0], np.finfo(float).max)
    return Proof(float(finite_bound), float(unscaled[1]), labels, gap_above(sse(labels), bound))


def _rounded(Z: np.ndarray, problem: Problem, k: int) -> np.ndarray:
    """Round Z to a partition, by clustering Z @ X, in which each sample is shrunk towards the
    mean of its cluster."""
    samples = Problem(problem.coords, reduce=False)
    shrunk = Problem(Z @ samples.X, reduce=False)
    to_cluster = shrunk if shrunk.count_distinct(k) == k else samples
    centres = samples.centres(best_of(find("swap-kmeans"), to_cluster, k, 0, 1).labels)
    return best_of(find("hartigan").configure({"init": centres}), samples, k, 0, 1).labels


def _prove_as_trial(problem: Problem, k: int, rng: object, seconds: float = 0) -> Fit:
    proof = prove(problem, k, seconds)
    return Fit(proof.labels, details={"lower_bound": proof.bound})


def prover() -> Method:
    """Return `prove` as a method of one trial, so that it is run, stored and resumed like one."""
    definition = MethodDefinition(
        "proof",
        trial_by_trial(_prove_as_trial),
        declared_by(_prove_as_trial, skip=3),
        load=prover,
        deterministic=True,
        precondition=require_provable,
    )
    return Method(definition, {})
