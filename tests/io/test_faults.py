"""Small files, made up after real ones, that are easy to misread. Each has its right values."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kmbench
from kmbench import InputError, load_dataset
from kmbench.cli import invoke
from kmbench.data.steps import apply, cleaning_steps

FAULTS = Path(__file__).parent / "faults"


def load(name, labels=None, **options):
    return load_dataset(FAULTS / name, labels=labels and FAULTS / labels, **options)


@pytest.mark.parametrize(
    ("name", "options", "shape", "classes"),
    [
        ("iris_date.rds", {}, (150, 4), {"setosa": 50, "versicolor": 50, "virginica": 50}),
        ("dupcols.rds", {}, (12, 4), {"a": 6, "b": 6}),
        ("two2.mat", {}, (8, 4), {"1": 4, "2": 4}),
        ("two2.mat", {"table": "pca$X"}, (8, 2), {"1": 4, "2": 4}),
        ("hashlabel.csv", {}, (8, 3), {"#high-risk": 4, "low": 4}),
        ("multinl2.csv", {}, (8, 2), {"a": 4, "b": 4}),
        ("nfd.csv", {}, (8, 3), {"Morusi\xe9": 4, "normal": 4}),
        ("dgc.rds", {"samples_in": "rows"}, (12, 4), {}),
        ("field-notes.csv", {}, (60, 4), {"A": 20, "B": 20, "C": 20}),
        ("side.h5ad", {}, (20, 5), {}),
        ("longtext.parquet", {"samples_in": "rows"}, (20_000, 2), {}),
        (
            "geo3_series_matrix.txt",
            {"label_column": "subtype"},
            (6, 20),
            {"t(9;22) BCR::ABL1": 3, "t(9;11) KMT2A::MLLT3": 3},
        ),
        (
            "portal-matrix.tsv",
            {"labels": "portal-sheet.txt", "label_column": "SUBTYPE"},
            (4, 3),
            {"alpha": 2, "beta": 2},
        ),
    ],
)
def test_shape_and_classes(name, options, shape, classes):
    data = load(name, **options)
    assert data.X.shape == shape
    assert Counter([] if data.y is None else data.y) == classes


def test_r_keeps_its_types():
    assert "not used as features: collected" in load("iris_date.rds").describe()
    data = load("int64.rds")
    assert data.X[0, data.features.index("reads")] == 3e9
    assert load("dgc.rds", samples_in="rows").X[:3, 0].tolist() == [-0.63, 0.18, -0.84]


def test_named_labels_are_joined_by_name():
    data = load("ynamed.rds")
    assert (data.samples[0], data.y[0]) == ("s1", "a")
    assert list(load("rev.parquet", "range_sheet.csv", samples_in="rows").y) == list("bbbbaaaa")


@pytest.mark.parametrize(("name", "missing"), [("ynaint.rds", ["1"]), ("m666.gct", ["s2", "s5"])])
def test_a_formats_missing_value_marker_is_not_a_class(name, missing):
    data = load(name)
    assert [
        sample for sample, label in zip(data.samples, data.y, strict=True) if not label
    ] == missing
    assert len(set(load(name, unlabelled="drop").y)) == 2


def test_arff_declarations_are_used():
    data = load("na.arff")
    assert np.isnan(data.X).sum() == 1 and "NA" in data.categories[0]
    data = load("nomgroup.arff")
    assert (set(data.y), data.features) == ({"lived", "died"}, ["species", "x", "y"])


def test_numeric_gene_ids_name_the_features():
    data = load("otu.tsv", samples_in="columns")
    assert (data.features, data.samples[0]) == (["8903", "7747", "2754"], "101")


def test_booleans_are_zeros_and_ones():
    assert set(load("bool.h5ad").X.ravel()) == {0, 1}


@pytest.mark.parametrize("side", [None, "columns"])
@pytest.mark.parametrize(
    ("name", "pattern", "shape", "total"),
    [
        ("detection.tsv", "*AVG_Signal", (12, 120), 334_911.9),
        ("protein-groups.txt", "LFQ intensity *", (4, 8), 233_618_000),
    ],
)
def test_column_patterns_are_suggested(name, pattern, shape, total, side):
    with pytest.raises(InputError, match=re.escape(f'columns="{pattern}"')):
        load(name, samples_in=side)
    data = load(name, samples_in=side, columns=pattern)
    assert (data.X.shape, data.X.sum()) == (shape, pytest.approx(total))


@pytest.mark.parametrize("side", [None, "columns"])
@pytest.mark.parametrize("name", ["ReadsPerGene.out.tab", "quant.sf"])
def test_one_samples_file_is_refused(name, side):
    with pytest.raises(InputError, match="for a single sample"):
        load(name, samples_in=side)


def test_drop_prefers_a_name_to_a_number():
    whole, data = load("ids.csv"), load("ids.csv", drop=["007"])
    assert (data.features, set(whole.samples) - set(data.samples)) == (whole.features, {"007"})
    assert set(whole.features) - set(load("ids.csv", drop=7).features) == {"g6"}


def test_barcodes_are_joined_to_their_patients():
    assert list(load("barcodes.tsv", "barcodes-sheet.csv").y) == ["alpha", "alpha", "beta", "beta"]


def test_h5ad_offers_the_tables_that_it_has():
    assert load("csr.h5ad", table="raw").X.shape == (8, 4)
    with pytest.raises(InputError, match="X, raw, counts"):
        load("csr.h5ad", table="spliced")


def test_matrix_market():
    data = load("matrix.mtx", samples_in="columns")
    assert (data.X.shape, data.X.sum()) == ((4, 3), 35)


def test_what_is_not_asked_for_is_not_read():
    assert len(load("stray_other_sheet.xlsx").X) == 10
    with pytest.raises(InputError, match="limit"):
        load("side.h5ad", table="big")


def test_inspect_quotes_a_name_that_looks_like_a_number(tmp_path, capsys):
    assert invoke(["inspect", str(FAULTS / "exponent-name.csv"), "--label-column", "12e3"]) == 0
    (tmp_path / "a.yaml").write_text(capsys.readouterr().out, encoding="utf-8")
    assert set(kmbench.run(tmp_path / "a.yaml", trials=2).trials.status) == {"ok"}


def test_cleaning_lists_the_features_without_a_value():
    data = load("empty-rows.tsv", samples_in="columns")
    clean = apply(data, cleaning_steps(data))
    assert clean.features == ["a", "c"] and "no observed value: b, d, e" in clean.describe()


@pytest.mark.parametrize(("name", "sizes"), [("empty-rows.tsv", [4, 4]), ("minus-inf.csv", [3, 3])])
def test_cluster_handles_missing_and_infinite_values(name, sizes, tmp_path):
    command = f"--samples-in columns -k 2 --no-figures --out {shlex.quote(str(tmp_path))}"
    assert invoke(["cluster", str(FAULTS / name), *shlex.split(command)]) == 0
    clusters = pd.read_csv(tmp_path / "assignments.csv").cluster
    assert pd.factorize(clusters)[0].tolist() == np.repeat([0, 1], sizes).tolist()


@pytest.mark.parametrize(("name", "scale"), [("tiny.csv", "1e-199"), ("huge.csv", r"1e\+201")])
def test_run_refuses_an_extreme_scale_and_its_advice_works(name, scale, tmp_path, capsys):
    config = tmp_path / "a.yaml"
    config.write_text(f"dataset: {json.dumps(str(FAULTS / name))}\nalgorithm: kmeans\ntrials: 3\n")
    assert invoke(["run", str(config), "--out", str(tmp_path / "out")]) == 2
    advice = re.search(f"{scale}.*rescale.*`(.*)`", capsys.readouterr().err)[1]
    config.write_text(config.read_text() + advice)
    assert kmbench.run(config).trials.accuracy.max() == 1
