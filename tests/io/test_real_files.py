"""Other people's files, which cannot ship with kmbench. Skipped where they are absent."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from kmbench import InputError, load_dataset
from kmbench.data.steps import apply, parse_step
from tests.external import EXTERNAL

FILES = EXTERNAL / "files"
pytestmark = pytest.mark.skipif(not FILES.is_dir(), reason="the real files are not here")

OPTIONS = {
    "GSE14520-GPL571_series_matrix.txt.gz": {"label_column": "Tissue"},
    "all_aml_test.gct": {},
    "test_p100.gct": {"label_column": "pert_iname"},
    "all_aml_train.res": {},
    "data_set_ALL_AML_independent.csv": {},
    "breast.cancer.arff": {},
    "SRP029880.raw_counts.tsv": {},
    "featureCounts.txt": {},
    "breast-cancer-wisconsin.data": {"id_column": 1, "label_column": 11},
    "unbalance.data.gz": {},
    "Data_Cortex_Nuclear.xlsx": {},
    "pbmc68k_reduced.h5ad": {"label_column": "bulk_labels"},
    "colon.mat": {},
    "golub.RData": {},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_file_loads_as_the_index_says(name):
    truth = pd.read_csv(FILES / "INDEX.tsv", sep="\t", index_col=0, na_filter=False).loc[name]
    labels = FILES / truth.companion if truth.companion else None
    data = load_dataset(FILES / name, labels=labels, **OPTIONS[name])
    assert data.X.shape == (truth.n_samples, truth.d_features)
    assert np.isnan(data.X).sum() == truth.missing
    if truth.sum_numeric:
        assert np.nansum(data.X) == pytest.approx(float(truth.sum_numeric), rel=1e-8)
    if truth.first_sample_sum:
        assert np.nansum(data.X[0]) == pytest.approx(float(truth.first_sample_sum), abs=1e-3)
    if "=" in truth.class_counts:
        sizes = (entry.split("=") for entry in truth.class_counts.split("; "))
        assert Counter(data.y) == {label: int(size) for label, size in sizes}
    elif truth.class_counts:
        assert list(Counter(data.y).values()) == [3] * 32
    else:
        assert data.y is None


def test_each_patient_gets_their_own_diagnosis():
    data = load_dataset(FILES / "data_set_ALL_AML_independent.csv", labels=FILES / "actual.csv")
    actual = pd.read_csv(FILES / "actual.csv", dtype=str).set_index("patient").cancer
    assert list(data.y) == list(actual[data.samples])


def test_the_wisconsin_ids_are_never_a_feature():
    with pytest.raises(InputError, match="column 1 looks like ids"):
        load_dataset(FILES / "breast-cancer-wisconsin.data", label_column=11)


def test_the_customary_filter_leaves_3859_genes():
    steps = [parse_step({"clip": [20, 16000]}), parse_step({"variation_filter": [5, 500]})]
    data = apply(load_dataset(FILES / "golub.RData"), steps)
    assert (data.X.shape, data.X.sum()) == ((72, 3859), 222148251)
