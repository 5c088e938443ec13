"""The recommended number of clusters, and the confidence in it.

The confidence describes the stability and separation of the clusters, not their biological meaning.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from kmbench.clustering.null_test import NullTest, NullTestInput, density_dip
from kmbench.clustering.sweep import Sweep, largest_first
from kmbench.errors import counted
from kmbench.report.formatting import listed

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
BORDERLINE_P = 0.05  # up to this p-value, the confidence in k = 1 is low
# The Methods paragraph repeats the reason that starts with these words.
RARE_GROUPS = "Outlying samples that resemble each other"

Confidence = Literal["high", "moderate", "low"]


@dataclass(frozen=True)
class Recommendation:
    """The recommended k, the confidence in it, and the next best values of k."""

    k: int
    confidence: Confidence
    reasons: list[str]  # sentences for the report
    runners_up: list[int]


def choose_k(sweep: Sweep, test: NullTest, tested: NullTestInput) -> Recommendation:
    """Return the recommended k, with the confidence in it and the reasons for both."""
    curves, n = sweep.curves.dropna(subset="score"), len(sweep.plan.points)
    if curves.empty:
        reason = "There are too few distinct samples to compare partitions."
        return Recommendation(1, "low", [reason], [])
    ranking = rank_ks(sweep.curves)
    k = ranking[0]

    def no_clusters(*reasons: str, confidence: Confidence = "low") -> Recommendation:
        advice = f"To partition the samples anyway, use -k {k}, which has the best score."
        return Recommendation(1, confidence, [*reasons, advice], ranking[:RUNNERS_UP])

    if not test.rejected:
        finding = (
            "The samples are not significantly more clustered than samples from a single Gaussian "
            f"distribution ({test.statement}; significance level {test.alpha:g})."
        )
        if n < MIN_SAMPLES:
            return no_clusters(finding, f"With only {n} samples, the test has little power.")
        if test.p <= BORDERLINE_P:
            return no_clusters(finding, "The result is borderline: more data might show clusters.")
        caveat = "The test can miss small or overlapping clusters."
        return no_clusters(finding, caveat, confidence="moderate")

    if tested.independence_p > test.alpha:
        return no_clusters(
            "All the features are categorical, and they are not significantly associated with each "
            f"other (chi-squared test, p = {tested.independence_p:.3g}), as they would be if there "
            "were clusters."
        )
    not_gaussian = f"The samples do not fit a single Gaussian distribution ({test.statement})"
    silhouette, stability, score = curves.loc[k, ["silhouette", "stability", "score"]]
    if stability < MIN_STABILITY:
        return no_clusters(
            f"{not_gaussian}, but the best partition is not reproducible across subsamples (mean "
            f"adjusted Rand index {stability:.2f})."
        )
    labels = largest_first(sweep.labels[k][tested.rows])
    dip = (
        density_dip(tested.points[labels >= 0], labels[labels >= 0]) if labels.max() > 0 else "none"
    )
    # Tissue classes often form a continuum, so expression data is divided, with low confidence.
    if dip == "none" and not tested.is_expression:
        return no_clusters(
            f"{not_gaussian}, but no gap was found between the candidate clusters. The samples may "
            "come from a single skewed or flat distribution."
        )

    is_at_limit = k == sweep.curves.index.max() < n // 2 and silhouette < 1 - 1e-6
    serious = _applicable(
        {
            "no gap was found between the clusters (they may be parts of a continuum)": (
                dip == "none"
            ),
            "a single skewed distribution could produce similar clusters": (
                dip == "unclear" and (silhouette < NOISE_SILHOUETTE or not tested.is_expression)
            ),
            "the clusters are unstable across subsamples": stability < LOW_STABILITY,
            "no larger k was tried (raise --k-max)": is_at_limit,
            "a cluster has only one or two samples (they may be outliers)": (
                np.bincount(sweep.labels[k] + 1)[1:].min() < MIN_CLUSTER_SIZE
            ),
        }
    )
    mild = _applicable(
        {
            "the clusters overlap": silhouette < MIN_SILHOUETTE,
            "the density of samples does not clearly drop between the clusters": (
                dip == "unclear" and not serious
            ),
            "some samples change cluster across subsamples": (
                LOW_STABILITY <= stability < HIGH_STABILITY
            ),
            "many values were missing (imputation can create clusters)": (
                tested.missing_fraction > MAX_MISSING_FRACTION
            ),
            f"there are only {n} samples": n < MIN_SAMPLES,
        }
    )
    confidence: Confidence = "low" if serious else "moderate" if mild else "high"
    grounds = serious or mild or ["the clusters are stable and there are gaps between them"]
    reasons = [
        "The samples are significantly more clustered than samples from a single Gaussian "
        f"distribution ({test.statement}).",
        describe_quality(k, silhouette, stability),
        f"The confidence in k = {k} is {confidence} because {listed(grounds, len(grounds))}.",
    ]
    if serious and mild:
        reasons.append(f"In addition, {listed(mild, len(mild))}.")
    if score < curves["score"].max():
        reasons.append(
            f"A smaller k scores slightly higher, but k = {k} is preferred because it resolves "
            "finer clusters that are also stable."
        )
    return Recommendation(k, confidence, reasons, ranking[1 : 1 + RUNNERS_UP])


def _applicable(caveats: dict[str, bool]) -> list[str]:
    return [caveat for caveat, applies in caveats.items() if applies]


def describe_quality(k: int, silhouette: float, stability: float) -> str:
    """Return a sentence that states the silhouette and the stability of the partition at k."""
    return (
        f"At k = {k}, the mean silhouette is {silhouette:.2f}, and the stability across subsamples "
        f"(mean adjusted Rand index) is {stability:.2f}."
    )


def with_rare_groups(recommendation: Recommendation, sizes: list[int]) -> Recommendation:
    """Return the recommendation with a further cluster for each rare group of these sizes."""
    k = recommendation.k + len(sizes)
    reason = (
        f"{RARE_GROUPS} form {counted(len(sizes), 'further cluster')} "
        f"(of {listed(list(map(str, sizes)), len(sizes))} samples), which raises k to {k}."
    )
    runners_up = [each for each in (recommendation.k, *recommendation.runners_up) if each != k]
    reasons = [*recommendation.reasons, reason]
    return replace(recommendation, k=k, reasons=reasons, runners_up=runners_up[:RUNNERS_UP])


def rank_ks(curves: pd.DataFrame) -> list[int]:
    """Return the values of k that have a score, the best first.

    The score favours the coarse level of nested clusters, so the largest k wins a near tie if
    it is stable and a local maximum of the silhouette."""
    by_score = curves["score"].dropna().sort_values(ascending=False, kind="stable")
    peaks = curves.loc[_peaks(curves)]
    tied = peaks[
        (peaks["score"] >= TIE_RATIO * by_score.iloc[0]) & (peaks["stability"] >= HIGH_STABILITY)
    ]
    best = max([by_score.index[0], *tied.index])
    return [int(k) for k in (best, *by_score.index.drop(best))]


def _peaks(curves: pd.DataFrame) -> pd.Index:
    """Return the values of k at which the silhouette has a local maximum."""
    silhouettes = curves["silhouette"]
    return curves.index[silhouettes == silhouettes.rolling(3, center=True, min_periods=1).max()]
