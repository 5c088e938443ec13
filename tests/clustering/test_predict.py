from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score as ari

import kmbench
from kmbench.errors import InputError

DATA = kmbench.load_dataset("counts", n=90, d=1500)
DATA = replace(DATA, features=[f"ENSG{number:05}.1" for number in range(1500)])
FIRST, SECOND = DATA.take(np.arange(60)), DATA.take(np.arange(60, 90))
QUICK = {"resamples": 10, "k_max": 4, "jobs": 1}


@pytest.fixture(scope="module")
def result():
    return kmbench.cluster(FIRST, **QUICK)


def clusters(model, data):
    return kmbench.predict(model, data).assignments["cluster"].to_numpy()


@pytest.mark.parametrize("steps", ["auto", "cpm, {log2: 100}, {top_variance: 600}, standardize"])
def test_a_second_cohort_with_fewer_genes_in_another_order(steps, tmp_path):
    result = kmbench.cluster(FIRST, preprocess=steps, out=tmp_path, **QUICK)
    labels = result.tables["assignments"]["cluster"]
    second = SECOND.take_features(np.random.default_rng(0).permutation(1500)[:1200])
    found = kmbench.predict(tmp_path, second)
    assert ari(DATA.y, [*labels, *found.assignments["cluster"]]) == found.agreement["ari"] == 1
    assert found.features_found / found.features_used == pytest.approx(0.8, abs=0.06)
    np.testing.assert_array_equal(clusters(kmbench.load_result(tmp_path), FIRST), labels)


def test_the_answer_depends_on_the_sample_alone_not_on_its_file(result):
    whole = kmbench.predict(result, SECOND).assignments
    versions = [name.replace(".1", ".7") for name in SECOND.features]
    ids = pd.DataFrame({"gene_ids": SECOND.features}, [f"S{j}" for j in range(1500)])
    for other in (
        SECOND.take(np.array([0])),
        replace(SECOND, X=sparse.csr_array(SECOND.X / 70)),
        replace(SECOND, features=versions),
        replace(SECOND, features=list(ids.index), feature_annotations=ids),
    ):
        found = kmbench.predict(result, other).assignments
        pd.testing.assert_frame_equal(found, whole[: len(found)])


def test_shuffled_empty_and_mostly_missing_samples_fit_none(result):
    X = np.random.default_rng(0).permuted(SECOND.X, axis=1)
    X[:4] = SECOND.X[:4]
    X[1, :20], X[2], X[3, :1000] = np.nan, 0, np.nan
    assert (clusters(result, replace(SECOND, X=X)) >= 0).tolist() == [True] * 2 + [False] * 28


def test_a_sample_halfway_between_two_clusters_has_half_the_confidence():
    data = kmbench.load_dataset("blobs", n=200, d=2, k=2, sd=3, seed=2)
    result = kmbench.cluster(data, k=2, **QUICK)
    a, b = pd.DataFrame(data.X).groupby(result.tables["assignments"]["cluster"]).mean().to_numpy()
    new = replace(data.take(np.arange(2)), X=np.array([a, (a + b) / 2]))
    confidence = kmbench.predict(result, new).assignments["confidence"]
    assert confidence[0] > 0.95 and confidence[1] == pytest.approx(0.5)


def test_too_few_genes_and_another_scale_are_refused(result):
    with pytest.raises(InputError, match=r"has \d+ of the 1,000 features .* needs 500"):
        kmbench.predict(result, SECOND.take_features(np.arange(600)))
    logs = replace(DATA, X=np.log2(DATA.X + 1))
    with pytest.raises(InputError, match=r"holds logarithms, but .* held counts"):
        kmbench.predict(result, logs)
    with pytest.raises(InputError, match="only one of them is centred"):
        kmbench.predict(
            kmbench.cluster(logs, **QUICK), replace(logs, X=stats.zscore(logs.X + DATA.X.std()))
        )


def test_categories_are_matched_by_name(tmp_path):
    lines = ["red,big", "blue,small", "green,tiny"]
    for name, rows in ("a.csv", lines * 5), ("b.csv", [lines[2], lines[0]]):
        (tmp_path / name).write_text("\n".join(["colour,size", *rows]))
    options = {
        "header": True,
        "samples_in": "rows",
        "keep": ["colour", "size"],
        "label_column": "none",
        "id_column": "none",
    }
    first, second = (
        kmbench.load_dataset(tmp_path / name, **options) for name in ("a.csv", "b.csv")
    )
    assert clusters(kmbench.cluster(first, k=3, **QUICK), second).tolist() == [2, 0]


def test_the_model_does_not_grow_with_the_samples(tmp_path):
    sizes = []
    for n in 50, 1000:
        kmbench.cluster(kmbench.load_dataset("blobs", n=n), out=tmp_path / str(n), **QUICK)
        with np.load(tmp_path / str(n) / "model.npz", allow_pickle=False) as stored:
            sizes.append(sum(stored[name].size for name in stored))
    assert sizes[1] == pytest.approx(sizes[0], abs=30)
