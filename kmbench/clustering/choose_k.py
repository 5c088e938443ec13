"""The recommended number of clusters, and the confidence in it.

The thresholds were set on real studies, and benchmarks/studies.py evaluates them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from kmbench.clustering.null_test import NullTest, NullTestInput, density_dip
from kmbench.clustering.sweep import Sweep, largest_first

RUNNERS_UP = 2
TIE_RATIO = 0.95  # a stable peak at a larger k wins if it has this fraction of the best score
COMPETITOR_RATIO = 0.85  # another k with this fraction of the score lowers the confidence
HIGH_STABILITY = 0.95  # the confidence is at most moderate below this stability
LOW_STABILITY = 0.8  # the confidence is low below this stability
MIN_STABILITY = 0.5  # no clusters are reported below this stability
NOISE_SILHOUETTE = 0.1  # heteroscedastic noise reaches this silhouette
MIN_SILHOUETTE = 0.3  # the confidence is at most moderate below this silhouette
SEPARATED_SILHOUETTE = 0.5  # from here on, k - 1 and k + 1 score well too, so only peaks compete
MIN_SAMPLES = 20  # the confidence is at most moderate with fewer samples
MAX_MISSING_FRACTION = 0.1  # the confidence is at most moderate with more missing values
MIN_CLUSTER_SIZE = 3  # a smaller cluster may consist of outliers


@dataclass(frozen=True)
class Recommendation:
    k: int
    confidence: Literal["high", "moderate", "low"]
    reasons: list[str]  # sentences for the report
    runners_up: list[int]


def choose_k(sweep: Sweep, test: NullTest, tested: NullTestInput) -> Recommendation:
    """Return the recommended k, with the confidence in it and the reasons for both."""
    curves, n = sweep.curves.dropna(subset="score"), len(sweep.plan.points)
    if curves.empty:
        return Recommendation(
            1, "low", ["There are too few distinct samples to compare partitions."], []
        )
    ranking = rank_ks(sweep.curves)
    k, leading = ranking[0], ranking[:RUNNERS_UP]
    if not test.rejected:
        found = f"One Gaussian cloud with the same correlations splits as well (p = {test.p:.3g})."
        if n < MIN_SAMPLES or test.p <= 0.05:
            return Recommendation(
                1, "low", [found, f"More samples might show clusters; try -k {k}."], leading
            )
        caveat = "Small or overlapping groups may still be there."
        return Recommendation(1, "moderate", [found, caveat], leading)

    found = f"The samples split better than one Gaussian cloud would (p = {test.p:.3g})."
    suggestion = f"To divide them all the same, try -k {k}."
    if tested.independence_p > test.alpha:
        chance = (
            f"The categories combine as they would by chance (p = {tested.independence_p:.3g})."
        )
        return Recommendation(1, "low", [chance, suggestion], leading)
    silhouette, stability, score = curves.loc[k, ["silhouette", "stability", "score"]]
    if stability < MIN_STABILITY:
        return Recommendation(
            1, "low", [found, "But no division survives resampling.", suggestion], leading
        )
    labels = largest_first(sweep.labels[k][tested.rows])
    dip = (
        density_dip(tested.points[labels >= 0], labels[labels >= 0]) if labels.max() > 0 else "none"
    )
    # Tissue classes often form a continuum, so expression data is divided, with low confidence.
    if dip == "none" and not tested.is_expression:
        shape = "But they do not thin out between the parts, as in one skewed or flat cloud."
        return Recommendation(1, "low", [found, shape, suggestion], leading)

    competitors = curves.index[(curves["score"] >= COMPETITOR_RATIO * score) & (curves.index != k)]
    if silhouette >= SEPARATED_SILHOUETTE:
        competitors = competitors.intersection(_peaks(sweep.curves))
    serious = {
        "The samples do not thin out between the clusters, which may be parts of a continuum.": (
            dip == "none"
        ),
        "The gaps could be chance: one skewed cloud can look so.": dip == "unclear"
        and (silhouette < NOISE_SILHOUETTE or not tested.is_expression),
        "The clusters change much from one resample to the next.": stability < LOW_STABILITY,
        "This is the largest k tried; raise --k-max.": (
            k == sweep.curves.index.max() < n // 2 and silhouette < 1 - 1e-6
        ),
        "A cluster has only one or two samples, which may be outliers.": (
            np.bincount(sweep.labels[k] + 1)[1:].min() < MIN_CLUSTER_SIZE
        ),
    }
    mild = {
        "The gaps between the clusters are not clear.": dip == "unclear"
        and not any(serious.values()),
        "Resampling moves some samples.": LOW_STABILITY <= stability < HIGH_STABILITY,
        "The clusters are wide beside the gaps between them.": silhouette < MIN_SILHOUETTE,
        "Another k is nearly as good.": len(competitors) > 0,
        "Many values were missing, and filling gaps can make clusters.": tested.missing_fraction
        > MAX_MISSING_FRACTION,
        "There are few samples.": n < MIN_SAMPLES,
    }
    measured = f"At k = {k} the silhouette is {silhouette:.2f} and the stability {stability:.2f}."
    if score < curves["score"].max():
        measured += " A smaller k scores a little higher, but its clusters divide cleanly."
    reasons = [found, measured, *(caveat for caveat, holds in (serious | mild).items() if holds)]
    confidence = "low" if any(serious.values()) else "moderate" if any(mild.values()) else "high"
    return Recommendation(k, confidence, reasons, ranking[1 : 1 + RUNNERS_UP])  # type: ignore[arg-type]


def rank_ks(curves: pd.DataFrame) -> list[int]:
    """Return the values of k that have a score, the best first.

    The score favours the coarse level of nested clusters, so among the stable peaks of the
    silhouette the largest k wins a near tie."""
    by_score = curves["score"].dropna().sort_values(ascending=False, kind="stable")
    peaks = curves.loc[_peaks(curves)]
    tied = peaks[
        (peaks["score"] >= TIE_RATIO * by_score.iloc[0]) & (peaks["stability"] >= HIGH_STABILITY)
    ]
    best = max([by_score.index[0], *tied.index])
    return [int(k) for k in (best, *by_score.index.drop(best))]


def _peaks(curves: pd.DataFrame) -> pd.Index:
    widths = curves["silhouette"]
    return curves.index[widths == widths.rolling(3, center=True, min_periods=1).max()]
