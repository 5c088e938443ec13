import numpy as np
import pytest
from scipy import sparse, stats

from kmbench.core.dataset import default_names
from kmbench.data import Dataset, generators, load_dataset
from kmbench.data.expression import Scale
from kmbench.data.steps import apply, parse_step

COUNTS = generators.counts(d=600)[0].astype(float)
SHALLOW = np.random.default_rng(0).binomial(COUNTS.astype(int), 0.003).astype(float)
ESTIMATED = COUNTS * np.random.default_rng(0).uniform(0.9, 1.1, COUNTS.shape)
PER_MILLION = 1e6 * COUNTS / COUNTS.sum(axis=1, keepdims=True)
VARYING = SHALLOW[:, SHALLOW.any(axis=0)]


@pytest.mark.parametrize(
    ("X", "kind"),
    [
        (COUNTS, "counts"),
        (SHALLOW, "counts"),
        (ESTIMATED, "counts"),
        (PER_MILLION, "linear"),
        (PER_MILLION / 1e6, "linear"),
        (load_dataset("leukemia-50").X, "linear"),
        (np.log2(COUNTS + 1), "log"),
        (load_dataset("liang-2005").X, "log"),
        (np.log1p(SHALLOW), "log with zeros"),
        (stats.zscore(np.log1p(VARYING)), "standardised"),
        (stats.zscore(np.log2(load_dataset("colon-2000").X)), "standardised"),
    ],
)
def test_the_kind_of_values_is_recognised(X, kind):
    assert Scale.of(X).kind == Scale.of(sparse.csr_array(X)).kind == kind


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_expression_step_is_the_plain_recipe(form):
    data = Dataset("t", form(COUNTS), None, default_names(60), default_names(600))
    totals = COUNTS.sum(axis=1, keepdims=True)
    scores = stats.zscore(np.log2(COUNTS * np.median(totals) / totals + 15), axis=1)
    genes = np.sort(np.argsort(-scores.var(axis=0))[:50])
    found = apply(data, [parse_step({"expression": 50})])
    assert found.features == [str(gene + 1) for gene in genes]
    np.testing.assert_allclose(found.X, scores[:, genes], atol=1e-12)
