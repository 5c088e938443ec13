"""Data in memory gives the same data set and the same results as the same data in a file."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import kmbench
from kmbench import InputError, load_dataset

X, CODES = load_iris(return_X_y=True)
Y = np.array(["a", "b", "c"])[CODES]
IDS = [f"s{i}" for i in range(len(X))]
FRAME = pd.DataFrame(X, IDS, ["p", "q", "r", "s"])
SHUFFLED = np.random.default_rng(0).permutation(len(X))


def _anndata():
    anndata = pytest.importorskip("anndata")
    return anndata.AnnData(X, obs=pd.DataFrame({"kind": Y}, IDS), layers={"double": 2 * X})


FORMS = {
    "array": lambda: (X, Y),
    "lists": lambda: (X.tolist(), Y.tolist()),
    "column of labels": lambda: (X, Y[:, None]),
    "sparse": lambda: (sparse.coo_matrix(X), pd.Categorical(Y)),
    "array and Series": lambda: (X, pd.Series(Y, SHUFFLED)),
    "column name": lambda: (FRAME.assign(kind=Y), "kind"),
    "inferred column": lambda: (FRAME.assign(label=Y), None),
    "own column": lambda: (FRAME.assign(code=CODES), pd.Series(Y, IDS, name="code")),
    "Series by id": lambda: (FRAME, pd.Series(Y, IDS).iloc[SHUFFLED]),
    "Series by id column": lambda: (FRAME.reset_index(), pd.Series(Y, IDS).iloc[SHUFFLED]),
    "Series by row number": lambda: (pd.DataFrame(X), pd.Series(Y).iloc[SHUFFLED]),
    "sample sheet": lambda: (FRAME, pd.DataFrame({"class": Y, "age": 1}, IDS).iloc[SHUFFLED]),
    "AnnData": lambda: (_anndata(), "kind"),
    "data set": lambda: (load_dataset(X), Y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_values_and_labels(form):
    data, labels = FORMS[form]()
    loaded = load_dataset(data, labels=labels)
    np.testing.assert_array_equal(loaded.X, X)
    assert loaded.y.tolist() == Y.tolist()


@pytest.mark.parametrize(
    "labels",
    [
        np.r_[np.nan, CODES[1:-1], np.nan],
        [None, *Y[1:-1], None],
        pd.Series([pd.NA, *CODES[1:-1], pd.NA], dtype="Int64"),
        pd.Series(pd.Categorical([None, *Y[1:-1], None]), IDS),
        pd.Series(Y, IDS).iloc[-2:0:-1],
    ],
)
def test_a_missing_label_is_not_a_class(labels):
    kept = load_dataset(FRAME, labels=labels)
    assert np.flatnonzero(kept.y == "").tolist() == [0, 149]
    assert "3 classes" in kept.describe() and "2 unlabelled" in kept.describe()
    assert load_dataset(FRAME, labels=labels, unlabelled="drop").samples == IDS[1:-1]
    assert load_dataset(kept, unlabelled="drop").samples == IDS[1:-1]


def test_a_layer_of_an_anndata_can_be_selected():
    np.testing.assert_array_equal(load_dataset(_anndata(), table="double").X, 2 * X)


def test_a_run_equals_that_of_a_file_and_stores_no_data(tmp_path):
    FRAME.assign(label=Y).to_csv(tmp_path / "mine.csv")
    config = {"algorithms": ["kmeans", "hartigan"], "trials": 5, "resamples": 0}
    from_file = kmbench.run(config | {"dataset": tmp_path / "mine.csv"})
    entry = {"data": X, "labels": Y, "name": "mine"}
    in_memory = kmbench.run(config | {"dataset": entry}, out=tmp_path / "out")
    times = ["seconds", "seeding_seconds"]
    pd.testing.assert_frame_equal(*(r.trials.drop(columns=times) for r in (from_file, in_memory)))
    stored = json.loads((tmp_path / "out/manifest.json").read_text())["config"]["dataset"]
    assert stored == [{"data": "in memory: 150 samples, 4 features", "name": "mine"}]
    assert X.flags.writeable

    other = kmbench.run(config | {"dataset": entry | {"data": 2 * X}}, out=tmp_path / "out")
    np.testing.assert_allclose(other.trials["sse"], 4 * in_memory.trials["sse"])


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
@pytest.mark.parametrize("indices", [[0, 1, 1, 2, 0, 2], [1, 0, 1, 1, 2, 0]])
def test_a_sparse_matrix_is_never_modified(form, dtype, indices):
    values = np.array([1, 2, 0, 4, 5, 6], dtype)
    matrix = form((values.copy(), np.array(indices), [0, 2, 4, 6]), (3, 3))
    np.testing.assert_array_equal(load_dataset(matrix).dense().X, matrix.toarray())
    kmbench.cluster(matrix)
    assert (matrix.data.tolist(), matrix.indices.tolist()) == (values.tolist(), indices)


def test_unnamed_arrays_are_numbered():
    result = kmbench.run({"dataset": [X, X[:50]], "k": 2, "algorithm": "kmeans", "trials": 2})
    assert result.summary["dataset"].tolist() == ["data-1", "data-2"]


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (X, Y[1:], "149 labels for 150 samples"),
        (X, [*Y, "d"], "151 labels for 150 samples"),
        (X, X, "one label for each sample"),
        (X[:, 0], None, r"shape \(n_samples, n_features\)"),
        (X[:0], None, "is empty"),
        ([[1, 2], [3]], None, "different lengths"),
        (3, None, "expected an array"),
        (FRAME, "kind", "unknown column 'kind'"),
        (FRAME, pd.Series(Y, [f"t{i}" for i in range(150)]), "s0"),
        (pd.DataFrame(X).iloc[SHUFFLED], pd.Series(Y), "data is shuffled"),
    ],
)
def test_bad_data_or_labels_are_refused(data, labels, message):
    with pytest.raises(InputError, match=message):
        load_dataset(data, labels=labels)


def test_cluster_and_predict_take_arrays_and_reading_options(tmp_path):
    path = tmp_path / "genes.csv"
    FRAME.T.to_csv(path)
    options = {"k_max": 3, "resamples": 10, "jobs": 1}
    found = kmbench.cluster(X, labels=Y, **options)
    from_file = kmbench.cluster(path, samples_in="columns", **options)
    clusters = found.tables["assignments"]["cluster"]
    assert clusters.equals(from_file.tables["assignments"]["cluster"])
    from_array = kmbench.predict(found, X).assignments["cluster"]
    from_path = kmbench.predict(from_file, path, samples_in="columns").assignments["cluster"]
    assert from_array.equals(from_path)
    assert "<table>" in found._repr_html_()
    assert found.figure("pca")._repr_png_().startswith(b"\x89PNG")


def test_labels_follow_a_filtered_frame_and_an_array_follows_any_index():
    frame, labels = pd.DataFrame(X), pd.Series(Y)
    kept = SHUFFLED[:90]
    assert list(kmbench.load_dataset(frame.iloc[kept], labels=labels).y) == list(labels[kept])
    for index in SHUFFLED, pd.MultiIndex.from_arrays([Y, range(150)]):
        assert list(kmbench.load_dataset(frame.set_axis(index), labels=list(Y)).y) == list(Y)
    with pytest.raises(InputError):
        kmbench.load_dataset(frame.set_axis(index), labels=labels[:100])


@pytest.mark.parametrize("name", ["class", "label", "id", "sample_id"])
def test_a_continuous_column_is_a_feature_whatever_its_name(name, tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 3)).round(3)
    frame, y = pd.DataFrame(values, columns=["p", name, "q"]), ["A", "B"] * 10
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.rename(index="s{}".format).T.to_csv(tmp_path / "columns.csv")
    pd.DataFrame({"class": y}).to_csv(tmp_path / "y.csv", index=False)
    for data in (
        load_dataset(frame, labels=y),
        load_dataset(tmp_path / "rows.csv", labels=tmp_path / "y.csv"),
        load_dataset(tmp_path / "columns.csv", labels=tmp_path / "y.csv"),
    ):
        assert data.features == ["p", name, "q"] and list(data.y) == y


@pytest.mark.parametrize("copy", [[0, 1], [0.5, 1.5]])
def test_a_copy_of_the_labels_is_excluded_and_listed(copy):
    frame = pd.DataFrame({"p": [0.1, 0.7, 0.3, 0.9], "class": copy * 2})
    data = load_dataset(frame, labels=["A", "B"] * 2)
    assert data.features == ["p"] and "not used as features: class" in data.notes
