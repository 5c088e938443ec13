"""A scikit-learn estimator for each algorithm."""

from kmbench.estimators.composite import (
    EPCAHK,
    ORCLUS,
    PROCLUS,
    AutoCluster,
    ConsensusKMeans,
    HKEnsemble,
    HKMeans,
)
from kmbench.estimators.kmeans import KMeans
from kmbench.estimators.variants import (
    EfficientKMeans,
    FuzzyCMeans,
    GlobalKMeans,
    HartiganKMeans,
    KMedoids,
    RoughKMeans,
    SwapKMeans,
    XMeans,
)

__all__ = [
    "EPCAHK",
    "ORCLUS",
    "PROCLUS",
    "AutoCluster",
    "ConsensusKMeans",
    "EfficientKMeans",
    "FuzzyCMeans",
    "GlobalKMeans",
    "HKEnsemble",
    "HKMeans",
    "HartiganKMeans",
    "KMeans",
    "KMedoids",
    "RoughKMeans",
    "SwapKMeans",
    "XMeans",
]
