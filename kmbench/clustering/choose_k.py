"""The recommended number of clusters, and the confidence in it.

The confidence says how stable and well separated the clusters are, not what they mean."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from kmbench.clustering.null_test import NullTest, NullTestInput, density_dip
from kmbench.clustering.sweep import Sweep, largest_first
from kmbench.errors import counted, listing

RUNNERS_UP = 2
TIE_RATIO = 0.95  # a stable peak at a larger k wins if it has this fraction of the best score
HIGH_STABILITY = 0.95  # the confidence is at most moderate below this stability
LOW_STABILITY = 0.8  # the confidence is low below this stability
MIN_STABILITY = 0.5  # no clusters are reported below this stability
NOISE_SILHOUETTE = 0.1  # heteroscedastic noise reaches this silhouette
MIN_SILHOUETTE = 0.3  # the confidence is at most moderate below this silhouette
MIN_SAMPLES = 20  # the confidence is at most moderate with fewer samples
MAX_MISSING_FRACTION = 0.1  # the confidence is at most moderate with more missing values
MIN_CLUSTER_SIZE = 3  # a smaller cluster may consist of outliers
RARE_GROUPS = (
    "Outlying samples that resemble each other"  # the Methods paragraph repeats this reason
)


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
        found = f"A single Gaussian with the same covariance divides as well ({test.statement})."
        if n < MIN_SAMPLES or test.p <= 0.05:
            return Recommendation(
                1, "low", [found, f"More samples might show clusters; try -k {k}."], leading
            )
        caveat = "Small or overlapping groups may still be there."
        return Recommendation(1, "moderate", [found, caveat], leading)

    found = f"The samples divide better than a single Gaussian would ({test.statement})."
    suggestion = f"To divide the samples anyway, try -k {k}."
    if tested.independence_p > test.alpha:
        chance = (
            f"The categories combine as they would by chance (p = {tested.independence_p:.3g})."
        )
        return Recommendation(1, "low", [chance, suggestion], leading)
    silhouette, stability, score = curves.loc[k, ["silhouette", "stability", "score"]]
    if stability < MIN_STABILITY:
        return Recommendation(
            1, "low", [found, "But no partition is stable across subsamples.", suggestion], leading
        )
    labels = largest_first(sweep.labels[k][tested.rows])
    dip = (
        density_dip(tested.points[labels >= 0], labels[labels >= 0]) if labels.max() > 0 else "none"
    )
    # Tissue classes often form a continuum, so expression data is divided, with low confidence.
    if dip == "none" and not tested.is_expression:
        shape = (
            "But the density does not drop between clusters, as in a skewed or flat distribution."
        )
        return Recommendation(1, "low", [found, shape, suggestion], leading)

    serious = {
        "The density does not drop between the clusters, which may be parts of a continuum.": (
            dip == "none"
        ),
        "A single skewed distribution could show the same gaps.": dip == "unclear"
        and (silhouette < NOISE_SILHOUETTE or not tested.is_expression),
        "The clusters are unstable across subsamples.": stability < LOW_STABILITY,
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
        "Some samples change cluster across subsamples.": LOW_STABILITY
        <= stability
        < HIGH_STABILITY,
        "The clusters overlap.": silhouette < MIN_SILHOUETTE,
        "Many values were missing, and imputation can create clusters.": tested.missing_fraction
        > MAX_MISSING_FRACTION,
        "There are few samples.": n < MIN_SAMPLES,
    }
    measured = f"At k = {k} the silhouette is {silhouette:.2f} and the stability {stability:.2f}."
    if score < curves["score"].max():
        measured += " A smaller k scores a little higher, but its clusters divide cleanly."
    reasons = [found, measured, *(caveat for caveat, holds in (serious | mild).items() if holds)]
    confidence = "low" if any(serious.values()) else "moderate" if any(mild.values()) else "high"
    return Recommendation(k, confidence, reasons, ranking[1 : 1 + RUNNERS_UP])  # type: ignore[arg-type]


def with_rare_groups(recommendation: Recommendation, sizes: list[int]) -> Recommendation:
    """Return the recommendation with a further cluster for each rare group of these sizes."""
    k = recommendation.k + len(sizes)
    reason = (
        f"{RARE_GROUPS} form {counted(len(sizes), 'further cluster')} "
        f"(of {listing(map(str, sizes))} samples), which gives k = {k}."
    )
    runners_up = [each for each in (recommendation.k, *recommendation.runners_up) if each != k]
    reasons = [*recommendation.reasons, reason]
    return replace(recommendation, k=k, reasons=reasons, runners_up=runners_up[:RUNNERS_UP])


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
