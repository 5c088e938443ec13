"""What restarting a method buys."""

import numpy as np

from kmbench.core.result import Row
from kmbench.stats.comparison import Comparison, sse_at_k
from kmbench.stats.intervals import ALPHA, ROUNDING


def trials_needed(share: float) -> float:
    """Return the trials after which an outcome of this share has come up, with 95% confidence."""
    if not share > 0:
        return np.nan
    return 1.0 if share >= 1 else float(np.ceil(np.log(ALPHA) / np.log1p(-share) - ROUNDING))


def expected_best(values: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Return the expected minimum of each number of independent draws from `values`."""
    levels, counts = np.unique(values, return_counts=True)
    share_above = 1 - np.cumsum(counts)[:-1] / len(values)
    return np.array([levels[0] + np.diff(levels) @ share_above**count for count in restarts])


def excess_within(row: Row, lowest_sse: float, budgets: np.ndarray) -> np.ndarray:
    """Return the expected best SSE, as a share above the lowest, when the method restarts until
    each budget of seconds is spent. NaN where not one run fits."""
    sse = sse_at_k(row)
    if not (sse.size and lowest_sse > 0 and row.mean("seconds") > 0):
        return np.full(len(budgets), np.nan)
    restarts = np.floor(budgets / (row.values("seconds").sum() / sse.size) + ROUNDING)
    return np.where(restarts >= 1, expected_best(sse, restarts) / lowest_sse - 1, np.nan)


def budget_range(comparison: Comparison) -> tuple[float, float] | None:
    """Return powers of ten of seconds, from one run of the fastest row to three of the slowest."""
    times = [row.mean("seconds") for row in comparison.rows.values() if sse_at_k(row).size]
    if not (times and min(times) > 0 and comparison.lowest_sse > 0):
        return None
    return np.log10(min(times)), np.log10(max(times)) + 0.5
