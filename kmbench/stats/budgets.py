"""The expected benefit of restarting a method, by number of restarts or by time budget."""

import numpy as np

from kmbench.core.result import Row
from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import ALPHA, ROUNDING
from kmbench.stats.reference import sse_at_k


def trials_needed(probability: float) -> float:
    """Return the number of trials in which an outcome occurs with a probability of 95%."""
    if not probability > 0:
        return np.nan
    if probability >= 1:
        return 1.0
    return float(np.ceil(np.log(ALPHA) / np.log1p(-probability) - ROUNDING))


def expected_best(values: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Return, for each number of restarts, the expected minimum of that many independent values
    from the empirical distribution of `values`."""
    levels, counts = np.unique(values, return_counts=True)
    survival = 1 - np.cumsum(counts)[:-1] / len(values)
    return np.array([levels[0] + np.diff(levels) @ survival**count for count in restarts])


def excess_within(row: Row, lowest_sse: float, budgets: np.ndarray) -> np.ndarray:
    """Return the relative excess of the expected best SSE over the lowest, when the method restarts
    until each budget (in seconds) is spent. A trial takes the median time, as in the tables. The
    excess is NaN for a budget shorter than one trial."""
    sse = sse_at_k(row)
    if not (sse.size and lowest_sse > 0 and row.median("seconds") > 0):
        return np.full(len(budgets), np.nan)
    restarts = np.floor(budgets / (row.median("seconds") * row.count / sse.size) + ROUNDING)
    return np.where(restarts >= 1, expected_best(sse, restarts) / lowest_sse - 1, np.nan)


def budget_range(comparison: Comparison) -> tuple[float, float] | None:
    """Return the range of budgets in log10(seconds): from one run of the fastest row to about
    three runs of the slowest."""
    times = [row.median("seconds") for row in comparison.rows.values() if sse_at_k(row).size]
    if not (times and min(times) > 0 and comparison.lowest_sse > 0):
        return None
    return np.log10(min(times)), np.log10(max(times)) + 0.5
