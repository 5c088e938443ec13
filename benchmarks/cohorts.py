"""How well `kmbench predict` assigns a second cohort.

    python -m benchmarks.cohorts [--data FOLDER] [PART ...]

FOLDER is that of benchmarks/studies.py. The part `platforms` also needs its folder `cohorts`, with
NAME.csv.gz and NAME-sheet.csv for the breast cancer cohorts vdx, nki and expo.
"""

import argparse
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

import kmbench
from benchmarks.studies import Study, studies
from kmbench.clustering.result import ClusterResult
from kmbench.data import Dataset

SAMPLES_RANGE = range(80, 1000)  # of the studies that are divided
SHIFT = 1.4  # the standard deviation of the simulated offsets, in those of each gene
MIN_CLASS_SIZE, MIN_KNOWN_SAMPLES, CLASSES_PER_STUDY = 8, 45, 3


def cluster(data: Dataset) -> ClusterResult:
    return kmbench.cluster(data, resamples=20, jobs=1)


def labels(result: ClusterResult, data: Dataset, adjust: str = "auto") -> np.ndarray:
    return kmbench.predict(result, data, adjust=adjust).assignments["cluster"].to_numpy()


def summarise(title: str, rows: list[dict]) -> None:
    table = pd.DataFrame(rows).astype(float).agg(["mean", "sem"]).T.round(3)
    print(f"\n{title}\n{table.to_string()}", flush=True)


def platforms(folder: Path | None) -> None:
    """Print the ARI against the oestrogen receptor status, for each pair of real cohorts."""
    cohorts = {
        name: kmbench.load_dataset(
            folder / "cohorts" / f"{name}.csv.gz",
            labels=folder / "cohorts" / f"{name}-sheet.csv",
            label_column="er",
        )
        for name in (("vdx", "nki", "expo") if folder else ())
    }
    results = {name: kmbench.cluster(data) for name, data in cohorts.items()}
    for first, second in permutations(cohorts, 2):
        found = kmbench.predict(results[first], cohorts[second])
        print(
            f"{first} (k = {found.k}) to {second}: ARI {found.agreement['ari']:.3f}, "
            f"{found.features_found} genes, centred: {found.shift.centred}, "
            f"unassigned: {(found.assignments['cluster'] < 0).mean():.1%}"
        )


def shifted(study: Study, data: Dataset, rng: np.random.Generator) -> Dataset:
    """Return the data with a random offset added to the logarithms of each gene."""
    offsets = SHIFT * rng.normal(size=len(data.features))
    if study.logged:
        return replace(data, X=data.X + offsets * np.nanstd(data.X, axis=0))
    return replace(data, X=data.X * 2 ** (offsets * np.nanstd(np.log2(data.X.clip(0) + 1), axis=0)))


def halves(folder: Path | None) -> None:
    """Cluster half of each study, and count the other samples that keep their cluster.

    A sample's cluster is the one that it gets without a shift and without adjustment, or -1."""
    rows = []
    for study in studies(folder):
        data, rng = study.data, np.random.default_rng(1)
        if len(data.y) not in SAMPLES_RANGE:
            continue
        first, second = map(data.take, np.array_split(rng.permutation(len(data.y)), 2))
        result = cluster(first)
        expected = labels(result, second, "none")
        by_class = [np.flatnonzero(second.y == name) for name in np.unique(second.y)]
        alone = [labels(result, second.take(each)) == expected[each] for each in by_class]
        after_shift = labels(result, shifted(study, second, rng))
        kept = pd.Series(after_shift == expected)
        is_assigned = (expected >= 0) & (after_shift >= 0)
        genes = rng.permutation(len(data.features))[: len(data.features) // 4]
        permuted = replace(second, X=rng.permuted(second.X, axis=1))
        rows.append(
            {
                "kept: no shift": np.mean(labels(result, second) == expected),
                "kept: no shift, one class at a time": np.concatenate(alone).mean(),
                "kept: shift": kept.mean(),
                "kept: shift, of those assigned both times": kept[is_assigned].mean(),
                "unassigned": np.mean(expected < 0),
                "unassigned: shift": np.mean(after_shift < 0),
                "unassigned: permuted genes": np.mean(labels(result, permuted) < 0),
            }
        )
        with suppress(kmbench.InputError):  # the genes may not reproduce the clusters
            quarter = labels(result, second.take_features(genes))
            rows[-1]["unassigned: a quarter of the genes"] = np.mean(quarter < 0)
    summarise(f"Fractions of the second half, in {len(rows)} studies", rows)


def new_classes(folder: Path | None) -> None:
    """Leave a class out of the first cohort, and count the samples that fit no cluster."""
    rows = []
    for data in (study.data for study in studies(folder)):
        sizes = pd.Series(data.y).value_counts()
        if len(sizes) < 3 or len(data.y) >= SAMPLES_RANGE.stop:
            continue
        for name in sizes.index[sizes >= MIN_CLASS_SIZE][-CLASSES_PER_STUDY:]:
            known = np.random.default_rng(0).permutation(np.flatnonzero(data.y != name))
            if len(known) < MIN_KNOWN_SAMPLES:
                continue
            first, second = np.split(known, [2 * len(known) // 3])
            new, result = np.flatnonzero(data.y == name), cluster(data.take(first))
            together = kmbench.predict(result, data.take(np.r_[second, new])).assignments
            of_known, of_new = together[: len(second)], together[len(second) :]
            rows.append(
                {
                    "unassigned: known classes": np.mean(of_known["cluster"] < 0),
                    "unassigned: new class": np.mean(of_new["cluster"] < 0),
                    "unassigned: known classes alone": np.mean(
                        labels(result, data.take(second)) < 0
                    ),
                    "unassigned: new class alone": np.mean(labels(result, data.take(new)) < 0),
                    "confidence over 0.95: known classes": np.mean(of_known["confidence"] > 0.95),
                    "confidence over 0.95: new class": np.mean(of_new["confidence"] > 0.95),
                }
            )
    summarise(f"Fractions of the second cohort, for {len(rows)} held-out classes", rows)


def main() -> None:
    parts = {part.__name__: part for part in (platforms, halves, new_classes)}
    parser = argparse.ArgumentParser("python -m benchmarks.cohorts", description=__doc__)
    parser.add_argument("part", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    for name in options.part or parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
