"""Groupings of the samples into classes or clusters, in the form that the figures take."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kmbench.report.figures import style

UNLABELLED = "(unlabelled)"
_TITLE_WIDTH = 22  # characters of an algorithm's label above a panel


class Grouping(NamedTuple):
    """The samples' classes or clusters."""

    codes: np.ndarray  # for each sample, an index into `names`
    names: list[str]

    @classmethod
    def of_classes(cls, classes: Sequence[str]) -> "Grouping":
        """Group the samples by class. Any unlabelled samples form the last group."""
        from kmbench.core.dataset import class_codes  # workers that only draw need no pandas

        names, codes = sorted(set(classes) - {""}), class_codes(classes)
        shown = [style.shorten(name, 20) for name in names] + [UNLABELLED] * ("" in classes)
        return cls(np.where(codes < 0, len(names), codes), shown)

    @classmethod
    def of_clusters(cls, labels: np.ndarray) -> "Grouping":
        import pandas as pd

        codes, found = pd.factorize(labels, sort=True)
        return cls(codes, [str(label) if label >= 0 else "outliers" for label in found])

    def take(self, rows: np.ndarray) -> "Grouping":
        return Grouping(self.codes[rows], self.names)

    def aligned_with(self, other: "Grouping") -> "Grouping":
        """Reorder the groups so that colours, and a confusion matrix's diagonal, tend to match."""
        order = np.argsort(np.bincount(self.codes, other.codes) / np.bincount(self.codes))
        return Grouping(np.argsort(order)[self.codes], [self.names[code] for code in order])


class Partition(NamedTuple):
    """A partition of the samples, and the algorithms that found it."""

    algorithms: list[str]  # the clusters are numbered as the first of these numbered them
    clusters: Grouping

    def title(self, width: int = _TITLE_WIDTH) -> str:
        """Name the first algorithm in `width` characters, and count the others."""
        others = f" and {len(self.algorithms) - 1} more" if len(self.algorithms) > 1 else ""
        return style.shorten(self.algorithms[0], width) + others


def distinct_partitions(
    labels: Mapping[str, np.ndarray], classes: Grouping | None = None
) -> list[Partition]:
    """Merge the algorithms whose labels differ only in numbering, keeping their order."""
    import pandas as pd

    found: dict[bytes, Partition] = {}
    for algorithm, row_labels in labels.items():
        key = pd.factorize(row_labels)[0].tobytes()
        if key not in found:
            clusters = Grouping.of_clusters(row_labels)
            found[key] = Partition([], clusters.aligned_with(classes) if classes else clusters)
        found[key].algorithms.append(algorithm)
    return list(found.values())


def means_by_code(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the mean of `values` (samples x features) for each code that occurs, in order."""
    return np.array([values[codes == code].mean(axis=0) for code in np.unique(codes)])
