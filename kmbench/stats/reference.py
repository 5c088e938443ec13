"""The SSE that the trials on one data set and k are held to."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from kmbench.stats.intervals import ROUNDING

# A round figure such as 100 has an unknown number of digits. It is taken to have at least five.
_COARSEST_QUOTE = 5e-5
PROVED_GAP = 1e-6  # an SSE that lies less than this share above a lower bound is the optimum
HOW_TO_PROVE = 'pip install ".[prove]" in the checkout'


class Reference(NamedTuple):
    sse: float  # NaN if there is none
    origin: str  # as summary.csv and the tables name it
    precision: float = ROUNDING  # an SSE within this share above it has reached it

    def gaps(self, sse: np.ndarray) -> np.ndarray:
        """Return each SSE over the reference, less 1. Above a reference of 0 that is undefined."""
        if self.sse == 0:
            return np.where(sse == 0, 0.0, np.nan)
        gaps = sse / self.sse - 1
        return np.where(abs(gaps) <= ROUNDING, 0.0, gaps)


def gap_above(sse: float, bound: float) -> float:
    """Return an SSE over a lower bound, less 1: the most by which it can exceed the optimum."""
    if sse <= bound:
        return 0.0
    return np.inf if bound == 0 else float(sse / bound - 1)


def quoted(best_sse: float) -> Reference:
    """Return a config's `best_sse`, which is as precise as its last digit."""
    last_digit = 10.0 ** int(Decimal(str(best_sse)).normalize().as_tuple().exponent)
    precision = np.clip(last_digit / 2 / best_sse, ROUNDING, _COARSEST_QUOTE)
    return Reference(best_sse, "best_sse", float(precision))
