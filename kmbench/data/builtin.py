"""The data sets that ship with kmbench or scikit-learn. datasets/README.md gives their origin."""

import gzip
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from kmbench.core.dataset import Dataset, default_names, encode_categories
from kmbench.shipped_files import DATASETS

STUDIES = {
    "alizadeh-2000-v2": "lymphomas",
    "bhattacharjee-2001": "lung tumours",
    "bredel-2005": "gliomas",
    "chowdary-2006": "breast and colon tumours",
    "garber-2001": "lung tumours",
    "gordon-2002": "mesothelioma and lung adenocarcinoma",
    "laiho-2007": "colorectal carcinomas",
    "liang-2005": "brain tumours",
    "pomeroy-2002-v2": "embryonal brain tumours",
    "risinger-2003": "endometrial cancers",
    "singh-2002": "prostate tumours and normal tissue",
    "tomlins-2006": "stages of prostate cancer",
    "yeoh-2002-v2": "subtypes of childhood leukemia",
}


def _expression(file: str, genes: list[str] | None = None) -> Dataset:
    """Read a bundled table. Its layout is known, so the slower general reader is not imported."""
    header, *lines = gzip.decompress((DATASETS / file).read_bytes()).decode("utf-8").splitlines()
    position = {name: j for j, name in enumerate(header.split(","))}
    genes = genes or list(position)[2:]
    X = np.loadtxt(lines, delimiter=",", usecols=[position[gene] for gene in genes])
    samples, labels, _ = zip(*(line.split(",", 2) for line in lines), strict=True)
    return Dataset("", X, np.array(labels), list(samples), genes)


def _golub(genes: list[str] | None = None) -> Dataset:
    sheet = pd.read_csv(DATASETS / "golub-samples.csv", dtype=str, encoding="utf-8")
    data = _expression("golub.csv.gz", genes)
    return replace(data, study="golub", annotations=sheet.set_index("sample").loc[data.samples])


def _leukemia_50() -> Dataset:
    return _golub((DATASETS / "golub-50-genes.txt").read_text(encoding="utf-8").split())


def _leukemia_3859() -> Dataset:
    data = _golub()
    X = data.X.clip(20, 16000)
    low, high = X.min(axis=0), X.max(axis=0)
    spans = np.where(high / low > 5, high - low, -1)
    kept = np.sort(np.argsort(-spans, kind="stable")[:3859])
    return replace(data, X=X[:, kept], features=[data.features[j] for j in kept])


def _breast(file: str, categorical: bool) -> Dataset:
    table = pd.read_csv(DATASETS / file, dtype=str, encoding="utf-8")
    samples, labels = table.pop("sample").tolist(), table.pop("label").to_numpy(str)
    categories = {}
    for j, name in enumerate(table.columns if categorical else []):
        table[name], categories[j] = encode_categories(table[name])
    return Dataset("", table.to_numpy(float), labels, samples, list(table), categories=categories)


def _scikit_learn(name: str) -> Dataset:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    labels = bunch.target_names[bunch.target].astype(str)
    features = [str(feature) for feature in bunch.feature_names]
    return Dataset("", bunch.data, labels, default_names(len(labels)), features)


# name: (description, loader). The caller names the data set.
BUILTIN: dict[str, tuple[str, Callable[[], Dataset]]] = {
    "leukemia-50": ("Golub's 72 leukemias, 50 informative genes (reconstructed)", _leukemia_50),
    "leukemia-3859": ("Golub's 72 leukemias, 3,859 varying genes (reconstructed)", _leukemia_3859),
    "golub": ("Golub's 72 leukemias, all 5,327 bundled genes", _golub),
    "colon-2000": ("Alon's 62 colon tissues, 2,000 genes", partial(_expression, "colon.csv.gz")),
    "breast-wisconsin": (
        "699 breast biopsies, 9 cytology scores; needs the step impute",
        partial(_breast, "breast-wisconsin.csv", categorical=False),
    ),
    "breast-ljubljana": (
        "286 breast cancer patients, 9 categorical features; needs the step onehot",
        partial(_breast, "breast-ljubljana.csv", categorical=True),
    ),
    **{
        name: (f"Microarrays of {subject}", partial(_expression, f"cancer/{name}.csv.gz"))
        for name, subject in STUDIES.items()
    },
    "iris": ("150 irises, 4 measurements", partial(_scikit_learn, "iris")),
    "wine": ("178 wines, 13 measurements", partial(_scikit_learn, "wine")),
    "wdbc": ("569 breast masses, 30 measurements", partial(_scikit_learn, "breast_cancer")),
    "digits": ("1,797 handwritten digits, 64 pixels", partial(_scikit_learn, "digits")),
}
