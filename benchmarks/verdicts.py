"""Measure how often a verdict replicates in a second cohort, and its error rates in simulation.

    python -m benchmarks.verdicts [FOLDER] [--seed N]

FOLDER holds labelled studies as .npz files of `X` and `y`, and an INDEX.tsv with each one's `name`
and `scale`. kmbench does not ship them. The 13 bundled studies are always used.
"""

import argparse
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import kmbench
from kmbench.benchmark.result import BenchmarkResult
from kmbench.data.builtin import STUDIES

METHODS = [
    *("kmeans", "kmeans++", "hartigan", "global-kmeans"),
    *("efficient-kmeans", "xmeans", "hk-agglomerative"),
]
SMALLEST_COHORT = 20
LARGEST_COHORT = 120
GENES = 1000
TABLES = 100


def studies(folder: Path | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each study's log-scale values and its classes."""
    for name in STUDIES:
        data = kmbench.load_dataset(name)
        yield (np.log2(data.X.clip(1)) if data.X.max() > 100 else data.X), data.y
    index = pd.read_csv(folder / "INDEX.tsv", sep="\t").itertuples() if folder else ()
    for study in index:
        with np.load(folder / f"{study.name}.npz") as stored:
            X, y = stored["X"].astype(float), stored["y"]
        X = np.where(np.isnan(X), np.nanmedian(X), X)
        yield (np.log2(X.clip(0) + 1) if study.scale in ("linear", "counts") else X), y


def run(X: np.ndarray, y: np.ndarray, **config: object) -> BenchmarkResult:
    with TemporaryDirectory() as scratch:
        np.savez(Path(scratch, "data.npz"), X=X, y=y)
        dataset = {"path": Path(scratch, "data.npz"), "samples_in": "rows"}
        return kmbench.run({"dataset": dataset, **config})


def all_pairs(result: BenchmarkResult) -> pd.DataFrame:
    """Return the summary row for each pair of methods, with the first as the baseline."""
    lines = []
    for place, baseline in enumerate(METHODS[:-1]):
        config = result.manifest["config"] | {"baseline": baseline}
        summary = BenchmarkResult(result.manifest | {"config": config}, result.rows).summary
        lines.append(summary[place + 1 :])
    return pd.concat(lines, ignore_index=True)


def two_cohorts(folder: Path | None, seed: int) -> None:
    rng, pairs = np.random.default_rng(seed), []
    for X, y in studies(folder):
        size = min(len(X) // 2, LARGEST_COHORT)
        if size < SMALLEST_COHORT:
            continue
        cohorts = rng.permutation(len(X))[: 2 * size].reshape(2, size)
        config = {"algorithms": METHODS, "k": len(set(y)), "preprocess": [{"top_variance": GENES}]}
        first, second = (all_pairs(run(X[rows], y[rows], **config)) for rows in cohorts)
        for one, other in (first, second), (second, first):
            pairs.append(one.assign(elsewhere=other["difference"], size=size))
    for smallest in SMALLEST_COHORT, 2 * SMALLEST_COHORT:
        table = pd.concat(pairs).query(f"size >= {smallest}")
        named = table[table["verdict"].isin(["better", "worse"])]
        lost = (named["difference"] * named["elsewhere"] < 0).mean()
        count = len(table) // (2 * len(list(combinations(METHODS, 2))))
        print(
            f"Cohorts of {smallest} samples or more, {count} studies, {len(table):,} comparisons: "
            f"{len(named) / len(table):.1%} get a winner, and {lost:.1%} of those lose on the "
            "other cohort",
            flush=True,
        )


@kmbench.algorithm("noisy-sign")
def noisy_sign(X, k, rng, wrong: float = 0.3, skip: int = 0):
    """Label all but a random share of the samples correctly. `skip` only shifts the generator."""
    rng.random(skip)
    return (X[:, 0] > 0) ^ (rng.random(len(X)) < wrong)


@kmbench.algorithm("sign-of")
def sign_of(X, k, rng, column: int = 0):
    """Label by the sign of one feature, so that the errors depend on the samples, not the seed."""
    return X[:, column] > 0


def error_rates() -> None:
    """Estimate the false positive rate and the power, on simulated data with 200 samples."""
    alarms, found = [], []
    for seed in range(TABLES):
        rng, y = np.random.default_rng(seed), np.arange(200) % 2
        signs = np.where(rng.random((200, 3)) < [0, 0.3, 0.15], -1, 1) * (2 * y[:, None] - 1)
        copies = [{"name": "noisy-sign", "skip": [0, 1]}]
        planted = [{"name": "sign-of", "column": [1, 2]}]
        X = signs * rng.uniform(1, 2, (200, 3))
        for algorithms, outcomes in (copies, alarms), (planted, found):
            result = run(X, y, algorithms=algorithms, trials=20, seed=seed)
            outcomes.append(result.summary["verdict"][1])
    false = np.isin(alarms, ["better", "worse"]).mean()
    print(f"Two copies of a random method: better or worse in {false:.0%} of {TABLES} tables")
    print(f"A gain of 15 points: better in {np.mean(np.array(found) == 'better'):.0%}")


def seed_intervals() -> None:
    greedy = {"dataset": "iris", "algorithm": {"name": "kmeans", "init": "greedy-kmeans++"}}
    truth = kmbench.run(greedy, trials=200_000, seed=TABLES * 10).summary.iloc[0]
    for trials in 20, 100:
        lines = pd.concat(
            kmbench.run(greedy, trials=trials, seed=seed).summary for seed in range(2 * TABLES)
        )
        for name in "accuracy", "sse":
            covered = (lines[f"{name}_low"] <= truth[name]) & (truth[name] <= lines[f"{name}_high"])
            print(
                f"Greedy k-means++ on iris, {trials} trials: {name} covered in {covered.mean():.0%}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="seed of the split into cohorts")
    options = parser.parse_args()
    two_cohorts(options.folder, options.seed)
    seed_intervals()
    error_rates()
