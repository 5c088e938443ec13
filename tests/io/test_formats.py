"""Each format holds the same four samples of three genes."""

import gzip
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from kmbench import InputError, load_dataset
from kmbench.data.steps import apply, parse_step

FAULTS = Path(__file__).parent / "faults"
X = np.array([[1.5, 2, 0], [4, 5, 6], [7, 0, 9], [10, 11, 13]])
Y = ["A", "A", "B", "B"]
FRAME = pd.DataFrame(X, pd.Index(["s1", "s2", "s3", "s4"], object), ["g1", "g2", "g3"])
CLS = {"sheet": "4 2 1\n# A B\n0 0 1 1\n", "sheet_name": "y.cls"}
SHEET = {"sheet": "id,kind\ns4,B\ns1,A\ns3,B\ns2,A\n"}


def genes(line, cell="{}"):
    """A line per gene; `line` has places for its name and its values."""
    rows = ((name, "\t".join(cell.format(x) for x in row)) for name, row in FRAME.T.iterrows())
    return "".join(line.format(*row) + "\n" for row in rows)


GCT = "#1.2\n3\t4\nName\tDescription\ts1\ts2\ts3\ts4\n" + genes("{}\t77\t{}")
GEO = (
    '!Series_title\t"A study"\n!Sample_title\t"a"\t"b"\t"c"\t"d"\n'
    '!Sample_characteristics_ch1\t"tissue: A"\t"age: 3"\t"tissue: B"\t"tissue: B"\n'
    '!Sample_characteristics_ch1\t"age: 4"\t"tissue: A"\t""\t"age: 5"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"s1"\t"s2"\t"s3"\t"s4"\n'
    + genes('"{}"\t{}')
    + "!series_matrix_table_end\n"
)
TEXTS = {
    "a.gct": (GCT, CLS),
    "resaved.csv": (GCT.replace("\t", ",").replace("#1.2", "#1.2,,,,,"), SHEET),
    "lists.gct": (GCT.replace("77", "a," + "1," * 9).replace("3\t4\n", "3 4\n"), CLS),
    "packed.txt": (
        GEO.replace("tissue: A", "Tissue: A; sex: F", 1),
        {"label_column": "tissue"},
    ),
    "htseq.txt": (
        "\ts1\ts2\ts3\ts4\n"
        + genes("{}\t{}")
        + "no_feature\t1\t2\t3\t4\n__ambiguous\t0\t0\t0\t0\n",
        {"sheet": "A\nA\nB\nB\n"},
    ),
    "b.gct": (
        "#1.3\n3\t4\t1\t2\nid\tmass\ts1\ts2\ts3\ts4\ndose\tna\t1\t2\t3\t4\nkind\tna\tA\tA\tB\tB\n"
        + genes("{}\t5.5\t{}"),
        {"label_column": "kind"},
    ),
    "a.res": (
        "Description\tAccession\ts1\t\ts2\t\ts3\t\ts4\n\n3\n" + genes("a gene\t{}\t{}", "{}\tP"),
        CLS,
    ),
    "geo.txt": (GEO, {"label_column": "Tissue"}),
    "counts.txt": (
        '# Program:featureCounts; "-a" "x.gtf"\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t'
        "s1\ts2\ts3\ts4\n" + genes("{}\t1;1\t5;9\t7;20\t+;+\t15\t{}"),
        SHEET,
    ),
    "calls.txt": (
        "Accession\ts1\tcall\ts2\tcall\ts3\tcall.2\ts4\tcall\n" + genes("{}\t{}", "{}\tA"),
        CLS,
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_expression_formats(load, name):
    content, options = TEXTS[name]
    data = load(content, name, **options)
    assert (data.X.tolist(), list(data.y)) == (X.tolist(), Y)
    assert (data.samples, data.features) == (list(FRAME.index), list(FRAME))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (GCT.rsplit("g3")[0], {}, "declares 3 rows"),
        (GEO.rsplit("g3")[0][:-1], {}, "truncated"),
        (GCT, {**CLS, "sheet": "3 2 1\n# A B\n0 0 1\n"}, "for 3 samples, but the data has 4"),
        (GCT, {"samples_in": "rows"}, "samples are in columns"),
    ],
)
def test_a_format_is_checked_against_its_declarations(load, content, options, message):
    with pytest.raises(InputError, match=message):
        load(content, "a.txt", **options)


def test_arff(load):
    data = load(
        "% about\n@RELATION r\n@attribute 'a b' NUMERIC\n@attribute note string\n"
        "@attribute grade {1,2}\n@attribute kind {'x, y',z}\n@data\n"
        "1.5,'it\\'s',2,'x, y'\n?,ok,?,z % remark\n{0 3, 1 ok, 3 z}\n",
        "a.arff",
    )
    assert list(data.y) == ["x, y", "z", "z"]
    with pytest.raises(InputError, match=r"'grade'.*onehot"):
        data.require_complete()
    data = apply(data, [parse_step("impute"), parse_step("onehot")])
    assert data.features[:3] == ["a b", "grade=1", "grade=2"]
    assert data.X[:, :3].tolist() == [[1.5, 0, 1], [2.25, 0, 0], [3, 1, 0]]


def test_arff_declarations_and_sparse_rows(load):
    head = (
        "@relation r\n@attribute a integer[1,10]\n@attribute b real % once {1,2}\n"
        "@attribute date {may,\n june}\n@attribute c{x,y}\n@data\n"
    )
    data = load(head + "1.234,20,june,y\n{}\n{1 30}\n", "a.arff.txt")
    assert data.X.tolist() == [[1.234, 20, 0], [0, 0, 1], [0, 30, 1]]
    assert (data.categories, list(data.y)) == ({2: ["june", "may"]}, ["y", "x", "x"])
    for row, message in (
        ("{9 1}", "line 8: the row has an index beyond"),
        ("1,2,may,x,{5}", "weight"),
    ):
        with pytest.raises(InputError, match=message):
            load(head + row, "a.arff")


@pytest.mark.parametrize(
    ("lines", "first", "last"),
    [
        ("# A B\n1 1 0 0", "B", "A"),
        ("# A B\n1 1 2 2", "A", "B"),
        ("#TUM NOR\nnor nor tum tum", "NOR", "TUM"),
        ("# Tumour Normal\nt t n n", "Tumour", "Normal"),
        ("#\tT cell\tB cell\n0\t0\t1\t1", "T cell", "B cell"),
    ],
)
def test_cls_variants(load, lines, first, last):
    data = load(GCT, sheet="4 2 1\n" + lines, sheet_name="y.cls")
    assert list(data.y) == [first, first, last, last]


def test_geo_channels_and_titles(load):
    second = "!Sample_characteristics_ch2" + '\t"tissue: pool"' * 4 + "\n!series_matrix_table_begin"
    content = GEO.replace("!series_matrix_table_begin", second)
    data = load(content, sheet="title,kind\nd,B\nc,B\nb,A\na,A\n")
    assert (list(data.y), list(data.annotations.tissue)) == (Y, Y)
    assert set(data.annotations.tissue_ch2) == {"pool"}


def test_star_counts_have_no_header(load):
    tallies = "N_unmapped\t1\t2\t3\t4\nN_noFeature\t9\t8\t7\t6\n"
    assert load(tallies + genes("{}\t{}")).X.tolist() == X.tolist()


def write_h5ad(path):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"label": pd.Categorical(Y)}, FRAME.index)
    anndata.AnnData(sparse.csr_matrix(X), obs).write_h5ad(path)


def write_r(path):
    rdata = pytest.importorskip("rdata")
    if path.suffix == ".rds":
        rdata.write_rds(path, FRAME.assign(label=pd.Categorical(Y)))
    else:
        rdata.write_rda(path, {"study": {"x": X.T, "y": pd.Categorical(Y)}})


WRITERS = {
    "a.xlsx": lambda path: FRAME.assign(label=Y).to_excel(path, startrow=2, startcol=1),
    "a.parquet": lambda path: FRAME.assign(label=Y).to_parquet(path),
    "index.parquet": lambda path: FRAME.assign(label=Y).set_index("label").to_parquet(path),
    "cells.mat": lambda path: io.savemat(path, {"obs": X, "grp": np.array(Y, object)}),
    "a.npz": lambda path: np.savez(path, X=X, y=Y),
    "a.mat": lambda path: io.savemat(path, {"fea": sparse.csc_matrix(X.T), "gnd": Y}),
    "a.h5ad": write_h5ad,
    "a.rds": write_r,
    "a.RData": write_r,
}


@pytest.mark.parametrize("name", WRITERS)
def test_binary_formats(tmp_path, name):
    with pd.option_context("future.infer_string", False):  # some writers need plain objects
        WRITERS[name](tmp_path / name)
    data = load_dataset(tmp_path / name)
    assert (data.X.tolist(), list(data.y)) == (X.tolist(), Y)


def test_npy_with_labels(tmp_path):
    np.save(tmp_path / "x.npy", X.T)
    np.save(tmp_path / "y.npy", [-1, -1, 7, 7])
    data = load_dataset(tmp_path / "x.npy", labels=tmp_path / "y.npy")
    assert (data.X.tolist(), list(data.y)) == (X.tolist(), ["-1", "-1", "7", "7"])


def test_sparse_arrays(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_matrix(X))
    assert load_dataset(tmp_path / "a.npz", samples_in="rows").X.tolist() == X.tolist()
    io.savemat(tmp_path / "a.mat", {"X": X, "Y": sparse.csc_matrix([[0], [0], [1], [1]])})
    assert list(load_dataset(tmp_path / "a.mat").y) == ["0", "0", "1", "1"]


def test_a_second_data_frame_is_joined_by_its_row_names(tmp_path):
    rdata = pytest.importorskip("rdata")
    with pd.option_context("future.infer_string", False):
        meta = pd.DataFrame({"kind": pd.Categorical(Y), "age": 1.5}, FRAME.index)[::-1]
        counts = FRAME.T.set_axis(pd.Index(list(FRAME), object))
        rdata.write_rda(tmp_path / "a.rda", {"counts": counts, "meta": meta})
    assert list(load_dataset(tmp_path / "a.rda", table="counts", label_column="kind").y) == Y


def test_several_worksheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="raw")
        (2 * FRAME).to_excel(book, sheet_name="twice")
    with pytest.raises(InputError, match=r'table="raw".*table="twice"'):
        load_dataset(tmp_path / "a.xlsx", samples_in="rows")
    assert load_dataset(tmp_path / "a.xlsx", samples_in="rows", table="twice").X[0, 0] == 3


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", X=np.array([Trap()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError):
            load_dataset(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_a_missing_library_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match="pip install openpyxl"):
        load("", "a.xlsx")


def test_an_npz_names_its_features_and_samples(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, features=["y", "index", "g3"], samples=list("pqrs"))
    data = load_dataset(tmp_path / "a.npz")
    assert (data.X.tolist(), data.features) == (X.tolist(), ["y", "index", "g3"])
    assert data.samples == list("pqrs")


def test_a_variable_beyond_the_limit_is_refused_or_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr("kmbench.numerics.matrices.MAX_CELLS", 100)
    variables = {"X": X, "y": [0, 0, 1, 1], "distances": np.eye(20)}
    np.savez(tmp_path / "a.npz", **variables)
    io.savemat(tmp_path / "a.mat", variables)
    for name in ("a.npz", "a.mat"):
        assert load_dataset(tmp_path / name).X.tolist() == X.tolist()
        with pytest.raises(InputError, match="limit is 100"):
            load_dataset(tmp_path / name, table="distances")


def test_a_struct_holds_the_matrix_and_its_labels(tmp_path):
    io.savemat(tmp_path / "a.mat", {"study": {"values": X, "gnd": [0, 0, 1, 1]}, "n": 4})
    for table in (None, "values", "study$values"):
        assert list(load_dataset(tmp_path / "a.mat", table=table).y) == ["0", "0", "1", "1"]


def test_labels_of_another_length_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=[0, 1])
    with pytest.raises(InputError, match="do not match the number of samples"):
        load_dataset(tmp_path / "a.npz", samples_in="rows")


def test_parquet_types_are_not_guessed_again(tmp_path):
    frame = FRAME.assign(
        g3=[Decimal(value) for value in X[:, 2]],
        zip=["007", "010", "020", "030"],
        seen=pd.to_datetime(["2020-01-01"] * 4),
        lists=[[1]] * 4,
        label=["NA", "big", "big", "big"],
    )
    frame.to_parquet(tmp_path / "a.parquet")
    data = load_dataset(tmp_path / "a.parquet")
    assert (data.X.tolist(), data.y[0]) == (X.tolist(), "NA")
    assert all(name in data.describe() for name in ("zip", "seen", "lists"))


def test_a_worksheets_numbers_are_unambiguous(tmp_path):
    pd.DataFrame({"a": [1.234, "2,5"], "b": [567, "1.000"]}).to_excel(tmp_path / "a.xlsx")
    data = load_dataset(tmp_path / "a.xlsx", samples_in="rows")
    assert data.X.tolist() == [[1.234, 567], [2.5, 1000]]


@pytest.mark.parametrize("label_column", [None, "none", "a"])
def test_arffs_class_is_never_a_feature(load, label_column):
    head = "@relation r\n@attribute a {u,v}\n@attribute b real\n@attribute c {x,y}\n@data\n"
    assert "c" not in load(head + "u,1,x\nv,2,y\n", "a.arff", label_column=label_column).features
    with pytest.raises(InputError, match="line 7: the value 'w' of 'a'"):
        load(head + "u,1,x\nw,2,y\n", "a.arff")


def test_an_r_class_that_is_unknown_is_left_out_by_name(tmp_path):
    saved = gzip.decompress((FAULTS / "iris_date.rds").read_bytes())
    (tmp_path / "a.rds").write_bytes(saved.replace(b"Date", b"Odds"))
    data = load_dataset(tmp_path / "a.rds")
    assert data.X.shape == (150, 4) and "not used as features: collected" in data.describe()


def test_an_r_file_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("kmbench.io.formats.r.MAX_R_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        load_dataset(FAULTS / "iris_date.rds")


def test_a_librarys_warning_reaches_the_user(tmp_path):
    (tmp_path / "a.rda").write_bytes((FAULTS / "iris_date.rds").read_bytes())
    assert "Wrong extension" in load_dataset(tmp_path / "a.rda").describe()
