import numpy as np
import pandas as pd
import pytest

from kmbench.core.dataset import default_names
from kmbench.data import Dataset, generators, load_dataset
from kmbench.data.fitted import ExpressionNormaliser
from kmbench.data.recipes import preprocess
from kmbench.data.steps import parse_step
from kmbench.errors import InputError
from tests.external import EXTERNAL

STUDIES = EXTERNAL / "studies"


def table(X):
    return Dataset("t", X, None, default_names(len(X)), default_names(X.shape[1]))


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        *((name, "expression") for name in ("counts", "leukemia-50", "alizadeh-2000-v2")),
        *((name, "none") for name in ("iris", "digits", "breast-ljubljana")),
        ("wine", "standardize"),
    ],
)
def test_the_recipe_suits_the_table(name, recipe):
    assert preprocess(load_dataset(name)).name == recipe


def test_a_panel_of_many_samples_is_told_from_other_tall_tables():
    rng, counts = np.random.default_rng(0), generators.counts(n=300, d=60)[0]
    assert (
        preprocess(table(counts)).name
        == preprocess(table(np.log2(counts + 1))).name
        == "expression"
    )
    units = 10 ** rng.uniform(-2, 4, 60)
    assert preprocess(table(rng.lognormal(0, 0.3, (300, 60)) * units)).name == "standardize"
    assert preprocess(table(generators.blobs(n=300, d=60)[0])).name == "none"
    assert preprocess(table(rng.random((40, 1000)) < 0.05)).name == "none"


@pytest.mark.skipif(not STUDIES.exists(), reason="the studies are not shipped")
@pytest.mark.parametrize("name", ["GSE38666", "puram-2017", "GSE4183", "qin-2020", "cuklina-2021"])
def test_the_scale_of_real_studies(name):
    scale = pd.read_csv(STUDIES / "INDEX.tsv", sep="\t", index_col="name")["scale"][name]
    preprocessed = preprocess(table(np.load(STUDIES / f"{name}.npz")["X"]))
    assert preprocessed.fitted_step(ExpressionNormaliser).kind.startswith(scale)


def test_missing_values_are_imputed_unless_the_steps_include_cleaning():
    data = load_dataset("breast-wisconsin")
    preprocessed = preprocess(data, [parse_step("minmax")])
    assert "imputed 16 missing values (median)" in preprocessed.full_description
    assert "(zero)" in preprocess(data, [parse_step({"impute": "zero"})]).full_description


def test_a_narrow_table_cannot_be_forced_into_expression():
    with pytest.raises(InputError, match="at least 40 features"):
        preprocess(load_dataset("iris"), "expression")
