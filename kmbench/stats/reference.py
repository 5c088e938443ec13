"""The reference SSE of a data set and k, and each trial's gap and success relative to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np

from kmbench.core.result import Row
from kmbench.stats.intervals import ROUNDING

# A round figure such as 100 has an unknown number of significant digits. At least five are assumed.
_COARSEST_PRECISION = 5e-5
DEFAULT_TOLERANCE = 1e-3  # the largest gap of a successful trial, if there is no centroid index
PROVED_GAP = 1e-6  # an SSE within this relative distance of a lower bound counts as optimal
HOW_TO_PROVE = "python -m pip install scs"


@dataclass(frozen=True)
class Reference:
    """The SSE that trials are compared with."""

    sse: float  # NaN if there is none
    origin: str  # as summary.csv and the tables name it
    precision: float = ROUNDING  # an SSE within this relative distance has reached the reference
    # The largest gap of a successful trial; None if success means a centroid index of 0.
    success_tolerance: float | None = DEFAULT_TOLERANCE
    # The lowest SSE found on the same data and pipeline, by number of clusters.
    lowest_sse_by_k: Mapping[int, float] = field(default_factory=dict)

    def trial_gaps(self, row: Row) -> np.ndarray:
        """Return SSE / reference - 1 for each trial. It is NaN for a trial with outliers or more
        than k clusters, and for a positive SSE if the reference is 0."""
        sse = np.where(row.values("k_found") <= row.k, sse_of_all_samples(row), np.nan)
        if self.sse == 0:
            return np.where(sse == 0, 0.0, np.nan)
        gaps = sse / self.sse - 1
        return np.where(abs(gaps) <= ROUNDING, 0.0, gaps)

    def successes(self, row: Row) -> np.ndarray:
        """Return, for each trial, 1 if it succeeded and 0 if it did not."""
        if self.success_tolerance is None:
            index = row.values("centroid_index")
            return np.where(np.isnan(index), np.nan, index == 0)
        return 1.0 * (self.trial_gaps(row) <= max(self.success_tolerance, self.precision))

    def reached_lowest(self, row: Row) -> np.ndarray:
        """Return, for each trial, 1 if it reached the lowest SSE known for its number of clusters,
        0 if it did not, and NaN if it has outliers."""
        limits = {k: sse * (1 + ROUNDING) for k, sse in self.lowest_sse_by_k.items()}
        limits[row.k] = min(self.sse * (1 + self.precision), limits.get(row.k, np.inf))
        counts, inverse = np.unique(nominal_cluster_counts(row), return_inverse=True)
        limit = np.array([limits.get(int(k), np.nan) for k in counts])[inverse]
        sse = sse_of_all_samples(row)
        return np.where(np.isnan(sse), np.nan, sse <= limit)


def reference_from_config(best_sse: float) -> Reference:
    """Return a config's `best_sse` as a reference, which is precise to its last digit."""
    last_digit = 10.0 ** int(Decimal(str(best_sse)).normalize().as_tuple().exponent)
    precision = np.clip(last_digit / 2 / best_sse, ROUNDING, _COARSEST_PRECISION)
    return Reference(best_sse, "best_sse", float(precision))


def gap_above(sse: float, bound: float) -> float:
    """Return sse / bound - 1, which is the most by which the SSE can exceed the optimum."""
    if sse <= bound:
        return 0.0
    return np.inf if bound == 0 else float(sse / bound - 1)


def sse_of_all_samples(row: Row) -> np.ndarray:
    """Return each trial's SSE, or NaN if the trial excluded samples as outliers."""
    return np.where(row.values("outliers") > 0, np.nan, row.values("sse"))


def sse_at_k(row: Row) -> np.ndarray:
    """Return the SSE of the trials that put all the samples in at most k clusters."""
    sse = sse_of_all_samples(row)
    return sse[(row.values("k_found") <= row.k) & ~np.isnan(sse)]


def nominal_cluster_counts(row: Row) -> np.ndarray:
    """Return the number of clusters at which each trial's SSE is compared. A trial that ends with
    empty clusters is compared at the requested k, unless its method chooses k."""
    found = row.values("k_found")
    return found if row.method.chooses_k else np.fmax(found, row.k)
