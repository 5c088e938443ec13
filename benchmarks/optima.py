"""How often `swap-kmeans` reaches the lowest known SSE of classic k-means instances."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import pandas as pd

import kmbench
from kmbench.estimators import SwapKMeans

EFFORT = 2000
TOLERANCE = 1e-4
TITLE = f"`swap-kmeans` at effort {EFFORT}, against the lowest known SSE"


def table(folder: Path) -> Iterator[str]:
    """Fit each instance that the folder's lowest-sse.csv lists, and yield the lines of a table."""
    known = pd.read_csv(folder / "lowest-sse.csv")
    misses, seconds = [], []
    for name, k, lowest in known[["dataset", "k", "lowest_sse"]].itertuples(index=False):
        if name == "iris":
            X = kmbench.load_dataset(name).X
        else:
            points = pd.read_csv(folder / f"{name}.csv.gz")
            X = points.drop(columns=["sample", "label"], errors="ignore").to_numpy(float)
        start = perf_counter()
        excess = SwapKMeans(k, effort=EFFORT, random_state=0).fit(X).inertia_ / lowest - 1
        seconds.append(perf_counter() - start)
        if excess > TOLERANCE:
            misses.append(f"{name} at k = {k}, by {excess:.2%}")
    yield f"| Instances within {TOLERANCE:.2%} | Slowest fit, s | Missed |"
    yield "|--:|--:|---|"
    reached = len(known) - len(misses)
    yield f"| {reached} of {len(known)} | {max(seconds):.1f} | {'; '.join(misses)} |"
