from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as ari

import kmbench
from kmbench.errors import InputError

DATA = kmbench.load_dataset("counts", n=90, d=1500)
DATA = replace(DATA, features=[f"ENSG{number:05}.1" for number in range(1500)])
FIRST, SECOND = DATA.take(np.arange(60)), DATA.take(np.arange(60, 90))
FAULTS = Path(__file__).parent / "faults"
QUICK = {"resamples": 10, "k_max": 4, "jobs": 1}


@pytest.fixture(scope="module")
def result():
    return kmbench.cluster(FIRST, **QUICK)


def clusters(model, data):
    return kmbench.predict(model, data).assignments["cluster"].to_numpy()


def nearest(result, data):
    """The cluster of each sample's class in the first cohort."""
    return (
        pd.Series(result.assignments["cluster"].values, FIRST.y)
        .groupby(level=0)
        .first()[data.y]
        .values
    )


@pytest.mark.parametrize("steps", ["auto", "cpm, {log2: 100}, {top_variance: 600}, standardize"])
def test_a_second_cohort_with_fewer_genes_in_another_order(steps, tmp_path):
    result = kmbench.cluster(FIRST, preprocess=steps, out=tmp_path, **QUICK)
    labels = result.tables["assignments"]["cluster"]
    second = SECOND.take_features(np.random.default_rng(0).permutation(1500)[:1200])
    found = kmbench.predict(tmp_path, second)
    assigned = found.assignments["cluster"].to_numpy()
    assert ari(FIRST.y, labels) == 1 and np.mean(assigned < 0) <= 0.1
    assert ((assigned == nearest(result, SECOND)) | (assigned < 0)).all()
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
        replace(SECOND, features=[name.lower() for name in versions]),
        replace(SECOND, features=list(ids.index), feature_annotations=ids),
    ):
        found = kmbench.predict(result, other).assignments
        pd.testing.assert_frame_equal(found, whole[: len(found)])


@pytest.mark.parametrize(
    ("names", "lacks"),
    [
        (["dl", "Dl", "WG", "en"], None),
        (["dl", "DL", "wg", "en"], None),  # `dl` matches exactly, which leaves only `Dl`
        (["DL", "other", "wg", "en"], "dl, Dl"),
    ],
)
def test_letter_case_is_ignored_only_where_it_is_unambiguous(names, lacks):
    data = replace(kmbench.load_dataset("iris"), features=["dl", "Dl", "wg", "en"])
    model, renamed = kmbench.cluster(data, **QUICK), replace(data, features=names)
    if lacks:
        with pytest.raises(InputError, match=f"It lacks {lacks};"):
            kmbench.predict(model, renamed)
    else:
        np.testing.assert_array_equal(clusters(model, renamed), clusters(model, data))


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


def test_the_shared_genes_must_reproduce_the_clusters(result):
    found = kmbench.predict(result, SECOND.take_features(np.arange(400)))
    assert found.features_found < 500 and found.reproduced > 0.95 and found.agreement["ari"] > 0.8
    effects = result.tables["markers"].groupby("feature")["effect"].agg(lambda x: x.abs().max())
    noise = pd.Index(SECOND.features).get_indexer(effects.nsmallest(300).index)
    with pytest.raises(InputError, match=r"only about \d+% of the samples"):
        kmbench.predict(result, SECOND.take_features(noise))
    with pytest.raises(InputError, match=r"has \d+ of the 1,000 features .* needs 20"):
        kmbench.predict(result, SECOND.take_features(np.arange(10)))


@pytest.mark.parametrize("platform", ["offsets", "ratios", "sparse counts"])
def test_another_platform_is_centred(result, platform):
    offsets, logs = np.random.default_rng(0).normal(0, 2, 1500), np.log2(SECOND.X + 15)
    X = {
        "offsets": logs + offsets,
        "ratios": 0.3 * (logs - logs.mean(axis=0)),
        "sparse counts": sparse.csr_array(SECOND.X * 2 ** (offsets / 2)),
    }[platform]
    found = kmbench.predict(result, replace(SECOND, X=X))
    assert found.shift.centred
    assert np.mean(found.assignments["cluster"] == nearest(result, SECOND)) >= 0.9
    unadjusted = kmbench.predict(result, replace(SECOND, X=X), adjust="none")
    assert (
        set(unadjusted.assignments["cluster"]) == {-1} and "not corrected" in unadjusted.warnings[0]
    )
    few = kmbench.predict(result, replace(SECOND, X=X).take(np.arange(5)))
    assert not few.shift.centred and "at least 10 samples" in few.warnings[0]


def test_gene_specific_factors_do_not_affect_a_centred_cohort(result):
    factors = np.random.default_rng(0).lognormal(0, 1, 1500)
    factors[SECOND.X.mean(axis=0).argmax()] = 10_000  # this gene now takes most of the reads
    expected = kmbench.predict(result, SECOND, adjust="center").assignments
    found = kmbench.predict(result, replace(SECOND, X=SECOND.X * factors)).assignments
    pd.testing.assert_frame_equal(found, expected)


def test_the_logarithms_of_counts_are_assigned_like_the_counts(result):
    found = kmbench.predict(result, replace(SECOND, X=np.log2(SECOND.X + 1)))
    assert not found.shift.detected and "linear scale" in found.notes[0]
    pd.testing.assert_frame_equal(found.assignments, kmbench.predict(result, SECOND).assignments)


def test_z_scores_regain_the_variances_of_the_first_cohort(result):
    logs = np.log2(SECOND.X / SECOND.X.mean(axis=1, keepdims=True) + 0.1)
    found = kmbench.predict(result, replace(SECOND, X=np.nan_to_num(stats.zscore(logs))))
    assert found.shift.centred and "rescaled" in found.notes[-1]
    assert np.mean(found.assignments["cluster"] == nearest(result, SECOND)) >= 0.9


def test_unnamed_features_are_matched_by_position(tmp_path):
    X = kmbench.load_dataset("iris").X
    result = kmbench.cluster(X, k=3, **QUICK)
    pd.DataFrame(X).rename("s{}".format).to_csv(tmp_path / "ids.csv", header=False)
    with_ids = kmbench.load_dataset(tmp_path / "ids.csv", samples_in="rows")
    np.testing.assert_array_equal(clusters(result, with_ids), clusters(result, X))
    for other in np.c_[X[:, 0], X], X.T, X[:, :3]:
        with pytest.raises(InputError, match="unnamed features, but data had 4"):
            kmbench.predict(result, other)


def test_a_narrow_table_is_not_stored_as_its_components():
    assert kmbench.cluster("iris", k=3, **QUICK).plot_data.components.shape == (150, 2)


def test_a_cohort_of_one_class_is_not_centred(result):
    one = SECOND.take(np.flatnonzero(SECOND.y == SECOND.y[0]))
    found = kmbench.predict(result, one)
    assert not found.shift.detected and len(set(found.assignments["cluster"]) - {-1}) == 1
    assert kmbench.predict(result, one, adjust="center").shift.centred


@pytest.mark.parametrize("alone", [False, True])
def test_a_class_that_the_first_cohort_lacked_fits_no_cluster(alone):
    is_new = DATA.y == DATA.y[0]
    first = np.flatnonzero(~is_new)[:40]
    rows = np.setdiff1d(np.flatnonzero(is_new | (not alone)), first)
    found = kmbench.predict(kmbench.cluster(DATA.take(first), **QUICK), DATA.take(rows))
    assert not found.shift.centred
    assert np.mean((found.assignments["cluster"] < 0) == is_new[rows]) > 0.9


def test_typicality_is_uniform_in_the_first_cohorts_population():
    data = kmbench.load_dataset("blobs", n=1200, d=5, k=3)
    found = kmbench.predict(
        kmbench.cluster(data.take(np.arange(400)), **QUICK), data.take(np.arange(400, 1200))
    ).assignments
    assert stats.kstest(found["typicality"], "uniform").statistic < 0.09
    assert ((found["cluster"] < 0) == (found["typicality"] < 0.05)).all()


@pytest.mark.parametrize(
    ("first", "second", "n_classes", "note"),
    [
        ("first-symbols.tsv", "second-zero-filled.tsv", 3, "treated as absent"),
        ("first-symbols.tsv", "second-repeated.tsv", 3, "averaged for 90 features"),
        ("first-z.tsv", "second-z.tsv", 3, ""),
        ("first-ids-and-symbols.tsv", "second-symbols.tsv", 3, "column 'symbol'"),
        ("platform-a.csv", "platform-b.csv", 2, "column 'symbol'"),
    ],
)
def test_files_with_other_ids_repeats_or_unmeasured_genes(first, second, n_classes, note):
    result = kmbench.cluster(FAULTS / first, samples_in="columns", **QUICK)
    found = kmbench.predict(result, FAULTS / second, samples_in="columns")
    labels = found.assignments["cluster"]
    assert ari(labels.index % n_classes, labels) == 1
    assert note in " ".join(found.notes) and not found.shift.detected


@pytest.mark.parametrize("recipe", ["none", "standardize", "minmax"])
def test_the_model_holds_no_sample(recipe, tmp_path):
    data = kmbench.load_dataset(FAULTS / "outlier.csv", samples_in="rows")
    result = kmbench.cluster(data, k=3, preprocess=recipe, out=tmp_path, **QUICK)
    assert result.summary["size"].tolist() == [30, 30, 1] and len(result.model.centres) == 2
    # Nor can the outlier be recovered from statistics that include it.
    private = [*data.X, data.X.mean(axis=0), data.X.max(axis=0)]
    with np.load(tmp_path / "model.npz") as stored:
        rows = np.vstack([stored[name] for name in stored if stored[name].shape[-1] == 4])
    assert cdist(rows, private).min() > 1e-6
    assert clusters(result, data)[60] == -1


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
    for n in 100, 1000:
        kmbench.cluster(kmbench.load_dataset("blobs", n=n), k=4, out=tmp_path / str(n), **QUICK)
        with np.load(tmp_path / str(n) / "model.npz", allow_pickle=False) as stored:
            sizes.append(sum(stored[name].size for name in stored))
    assert sizes[1] == pytest.approx(sizes[0], abs=100)


def test_separately_computed_principal_components_are_refused():
    from sklearn.decomposition import PCA

    logs = np.log1p(DATA.X)
    first, second = (PCA(5).fit_transform(each).astype("f4") for each in (logs[:45], logs[45:]))
    model = kmbench.cluster(first, **QUICK)
    assert (clusters(model, first) == model.assignments["cluster"]).mean() > 0.9
    with pytest.raises(InputError, match="its own principal components"):
        clusters(model, second)
    joint = PCA(5).fit_transform(logs)
    assert (clusters(kmbench.cluster(joint[:45], **QUICK), joint[45:]) >= 0).mean() > 0.8


def test_missing_values_are_named_as_a_cause_of_unassigned_samples(result):
    X = np.where(np.random.default_rng(0).random(SECOND.X.shape) < 0.3, np.nan, SECOND.X)
    warnings = kmbench.predict(result, replace(SECOND, X=X)).warnings
    assert any("missing values (30% of all)" in each for each in warnings)
