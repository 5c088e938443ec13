"""From the curves and the checks to a number of clusters, and how sure it is.

The thresholds of sureness were set on real studies; benchmarks/studies.py shows how they fare."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from kmbench.clustering.null_test import NullTest, Tested, density_dip
from kmbench.clustering.sweep import Sweep, largest_first

RUNNERS_UP = 2
TIED = 0.95  # the share of the best score from which a finer, stable peak is preferred
RIVAL = 0.85  # and from which another k raises a doubt
STABLE = 0.95  # the mean ARI with the draws from which a partition raises no doubt
UNSTABLE = 0.8  # and below which it raises a serious one
IRREPRODUCIBLE = 0.5  # below this stability, there are no clusters to report
FAINT = 0.1  # noise of uneven size reaches this silhouette
DISTINCT = 0.3  # a lower silhouette raises a doubt
WELL_APART = 0.5  # from here on, one cluster more or less scores well too, and is no rival
FEW_SAMPLES = 20  # with fewer, no answer is sure
MANY_GAPS = 0.1  # as a share of the values
SMALLEST = 3  # a cluster of fewer samples may be outliers


@dataclass(frozen=True)
class Choice:
    k: int
    sureness: Literal["high", "moderate", "low"]
    reasons: list[str]
    runners_up: list[int]


def choose_k(sweep: Sweep, test: NullTest, tested: Tested) -> Choice:
    """Return the recommended k, how sure it is, and why."""
    curves, n = sweep.curves.dropna(subset="score"), len(sweep.points)
    if curves.empty:
        return Choice(1, "low", ["There are too few distinct samples to compare partitions."], [])
    ranking = ranked(curves)
    k, leading = ranking[0], ranking[:RUNNERS_UP]
    if not test.rejected:
        found = f"One Gaussian cloud with the same correlations splits as well (p = {test.p:.3g})."
        if n < FEW_SAMPLES or test.p <= 0.05:
            return Choice(
                1, "low", [found, f"More samples might show clusters; try -k {k}."], leading
            )
        caveat = "Small or overlapping groups may still be there."
        return Choice(1, "moderate", [found, caveat], leading)

    found = f"The samples split better than one Gaussian cloud would (p = {test.p:.3g})."
    anyway = f"To divide them all the same, try -k {k}."
    if tested.independence_p > test.alpha:
        chance = (
            f"The categories combine as they would by chance (p = {tested.independence_p:.3g})."
        )
        return Choice(1, "low", [chance, anyway], leading)
    silhouette, stability, score = curves.loc[k, ["silhouette", "stability", "score"]]
    if stability < IRREPRODUCIBLE:
        return Choice(1, "low", [found, "But no division survives resampling.", anyway], leading)
    labels = largest_first(sweep.labels[k][tested.rows])
    dip = (
        density_dip(tested.points[labels >= 0], labels[labels >= 0]) if labels.max() > 0 else "none"
    )
    # Classes of tissue often merge without a gap, so expression data is divided, with a doubt.
    if dip == "none" and not tested.is_expression:
        shape = "But they do not thin out between the parts, as in one skewed or flat cloud."
        return Choice(1, "low", [found, shape, anyway], leading)

    rivals = curves.index[(curves["score"] >= RIVAL * score) & (curves.index != k)]
    if silhouette >= WELL_APART:
        rivals = rivals.intersection(_peaks(curves))
    serious = {
        "The samples do not thin out between the clusters, which may be parts of a continuum.": (
            dip == "none"
        ),
        "The gaps could be chance: one skewed cloud can look so.": dip == "unclear"
        and (silhouette < FAINT or not tested.is_expression),
        "The clusters change much from one resample to the next.": stability < UNSTABLE,
        "This is the largest k tried; raise --k-max.": (
            k == sweep.curves.index.max() < n // 2 and silhouette < 1 - 1e-6
        ),
        "A cluster has only one or two samples, which may be outliers.": (
            np.bincount(sweep.labels[k] + 1)[1:].min() < SMALLEST
        ),
    }
    mild = {
        "The gaps between the clusters are not clear.": dip == "unclear"
        and not any(serious.values()),
        "Resampling moves some samples.": UNSTABLE <= stability < STABLE,
        "The clusters are wide beside the gaps between them.": silhouette < DISTINCT,
        "Another k is nearly as good.": len(rivals) > 0,
        "Many values were missing, and filling gaps can make clusters.": tested.missing > MANY_GAPS,
        "There are few samples.": n < FEW_SAMPLES,
    }
    measured = f"At k = {k} the silhouette is {silhouette:.2f} and the stability {stability:.2f}."
    if score < curves["score"].max():
        measured += " A smaller k scores a little higher, but its clusters divide cleanly."
    reasons = [found, measured, *(doubt for doubt, holds in (serious | mild).items() if holds)]
    sureness = "low" if any(serious.values()) else "moderate" if any(mild.values()) else "high"
    return Choice(k, sureness, reasons, ranking[1 : 1 + RUNNERS_UP])  # type: ignore[arg-type]


def ranked(curves: pd.DataFrame) -> list[int]:
    """Return the values of k, the best first.

    The score favours the coarse level of nested clusters, so the finest stable peak of the
    silhouette wins a tie."""
    by_score = curves["score"].sort_values(ascending=False, kind="stable")
    peaks = curves.loc[_peaks(curves)]
    tied = peaks[(peaks["score"] >= TIED * by_score.iloc[0]) & (peaks["stability"] >= STABLE)]
    best = max([by_score.index[0], *tied.index])
    return [int(k) for k in (best, *by_score.index.drop(best))]


def _peaks(curves: pd.DataFrame) -> pd.Index:
    widths = curves["silhouette"]
    return curves.index[widths == widths.rolling(3, center=True, min_periods=1).max()]
