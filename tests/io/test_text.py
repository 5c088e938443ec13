import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmbench import InputError, load_dataset
from kmbench.io import text_cells
from kmbench.io.formats import decoding, delimited
from kmbench.numerics import matrices

CLEAN = "id,a,b,class\nZoë,1.5,-2,N1\n007,3,4.25,N1\n1.10,0.5,6000,01\n2E10,7,8,01\n"
quick = settings(derandomize=True, deadline=None, max_examples=100)


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("folder/table.csv", data)
    return buffer.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "tabs.csv": CLEAN.replace(",", "\t"),
    "bars.txt": CLEAN.replace(",", "|"),
    "aligned.txt": CLEAN.replace(",", "  ").replace("\n", " \n "),
    "spaced.csv": CLEAN.replace(",", " , "),
    "quoted.csv": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "german.csv": "id;a;b;class\nZoë;1,5;-2;N1\n007;3;4,25;N1\n1.10;0,5;6.000;01\n2E10;7;8;01\n",
    "thousands.csv": CLEAN.replace("6000", '"6,000"'),
    "french.csv": CLEAN.replace("6000", "6\xa0000").replace("-", "\N{MINUS SIGN}"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "unicode.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "title.csv": "sep=,\nResults, final\n\n" + CLEAN,
    "padded.csv": "Results,,,,\n,,,,\n" + CLEAN.replace("\n", ",\n") + ",,,,\nBy the lab,,,,\n",
    "comments.csv": "# a, b, c, d, e, f\n#" + CLEAN.replace("\n007", "\n# checked\n\n007"),
    "units.csv": CLEAN.replace("class\n", "class\n,cm,kg,\n"),
    "total.csv": CLEAN + "Total,12,6010.25,\n",
    "sums.csv": CLEAN + ",12,6010.25,\n",
    "text.xls": CLEAN.replace(",", "\t"),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "packed.zip": zipped(CLEAN),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_data(load, name):
    data = load(SAVED[name], name)
    assert data.X.tolist() == [[1.5, -2], [3, 4.25], [0.5, 6000], [7, 8]]
    assert data.samples == ["Zoë", "007", "1.10", "2E10"]
    assert (data.features, list(data.y)) == (["a", "b"], ["N1", "N1", "01", "01"])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_blocks_may_end_anywhere(load, monkeypatch, encoding):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 26)
    names = [f"line\r\nbreak {i}" for i in range(20)] + ["Zoë"]
    content = "id,a,b\r\n" + "".join(f'"{name}",{2 * i},0.5\r\n' for i, name in enumerate(names))
    data = load(content.encode(encoding), samples_in="rows")
    assert data.samples == [name.replace("\r", "") for name in names]
    assert data.X[:, 0].tolist() == list(range(0, 42, 2))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["°C", "€", "ÄÖÜ"])
def test_a_lone_symbol_keeps_its_spelling(load, name, encoding):
    assert load(f"{name},b\n1,2\n".encode(encoding), samples_in="rows").features[0] == name


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:.6g}", "{:.25f}", "{:.3f}"])
def test_numbers_are_rounded_as_python_rounds_them(load, form):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(20_000) * 10.0 ** rng.integers(-30, 30, 20_000)
    cells = [form.format(value) for value in values.tolist()]
    cells += ["9007199254740993.0", "1.7976931348623157e+308", "5e-324", "1e+23", "-inf"]
    data = load("\t".join(cells), samples_in="rows", label_column="none")
    assert data.X[0].tolist() == list(map(float, cells))


@quick
@given(st.lists(st.text('01.,-+eNA" x\n', max_size=8).map(str.strip), min_size=2, max_size=5))
def test_text_comes_back_as_written(tmp_path_factory, cells):
    cells = [*cells, "1", "2"]
    content = io.StringIO()
    csv.writer(content, delimiter="\t").writerow(cells)
    path = tmp_path_factory.getbasetemp() / "written.tsv"
    path.write_bytes((("1\t" * 9 + "2\n") * 20 + content.getvalue()).encode())
    assert delimited.read_cells(path).text(np.array([20]), np.arange(len(cells))).tolist() == [
        cells
    ]


@pytest.mark.parametrize(
    ("content", "decimal", "expected"),
    [
        ("a;b\n1,234;5\n", "comma", 1.234),
        ("a;b\n1,234;5\n", "point", 1234),
        ("a\tb\n1.234\t567\n", "comma", 1234),
        ("a\tb\n1.234\t567\n", "point", 1.234),
    ],
)
def test_an_ambiguous_decimal_mark_must_be_specified(load, content, decimal, expected):
    with pytest.raises(InputError, match='decimal="comma"'):
        load(content, samples_in="rows")
    assert load(content, samples_in="rows", decimal=decimal).X[0, 0] == expected


def test_decimal_commas_between_spaces(load):
    assert load("1,5 2,5\n3,5 4,25\n", samples_in="rows").X.tolist() == [[1.5, 2.5], [3.5, 4.25]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "a,b\n", "no data"),
        ("a.csv", CLEAN + "x,1\n", "row 6 has"),
        ("a.csv", CLEAN.replace("007", "Doe, J"), "row 3 has"),
        ("a.csv", CLEAN + '"x,1,2,3\n', "never closed"),
        ("a.csv", CLEAN.replace("4.25", "<0.1"), "'<0.1' in sample '007', feature 'b'"),
        ("a.csv", "a,b,class\n1%,2,x\n3%,4,x\n", "'1%'"),
        ("a.csv", b"\0\1\2", "NUL"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
        ("a.pkl", b"x", "never opens"),
    ],
)
def test_errors_name_the_problem(load, name, content, message):
    with pytest.raises(InputError, match=message):
        load(content, name)


@pytest.mark.parametrize(
    ("module", "limit"), [(matrices, "MAX_CELLS"), (decoding, "MAX_DECOMPRESSED_BYTES")]
)
def test_limits(load, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1000)
    monkeypatch.setattr(decoding, "_UNCHECKED_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        load(gzip.compress(b"1,2\n" * 1000, mtime=0), "a.csv.gz", samples_in="rows")


@quick
@given(
    st.lists(st.lists(st.floats(allow_infinity=False), min_size=3, max_size=3), min_size=1),
    st.sampled_from([("\t", "."), (",", "."), (";", ","), ("\t", ",")]),
    st.sampled_from(["", "NA", "#N/A"]),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, rows, marks, missing):
    frame = pd.DataFrame([[0.5, 1.5, 2.5], *rows], columns=list("abc")).rename(index="g{}".format)
    path = tmp_path_factory.getbasetemp() / "pandas.txt"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], na_rep=missing)
    np.testing.assert_array_equal(load_dataset(path, samples_in="columns").X, frame.T)


def test_what_a_sample_of_the_rows_misses_is_still_seen(load, monkeypatch):
    monkeypatch.setattr(text_cells, "SAMPLED_CELLS", 1)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 500)
    lines = ["id;a;b;remark", *(f"g{i};{i % 7};{i % 9};" for i in range(500))]
    lines[301] = "g300;1.234;5;odd"
    with pytest.raises(InputError, match=r"'1\.234' could be"):
        load("\n".join(lines), samples_in="columns")
    data = load("\n".join(lines), samples_in="columns", decimal="comma")
    assert (data.samples, data.X[0, 300]) == (["a", "b"], 1234)


def test_every_faulty_column_is_named_at_once(load):
    with pytest.raises(InputError, match="2 non-numeric cells in total, in columns 'a', 'b'"):
        load(CLEAN.replace("4.25", "n.d.").replace("0.5", "low"))


def test_an_oversized_table_is_refused_before_the_end_of_its_file(load, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 100)
    monkeypatch.setattr(decoding, "_UNCHECKED_BYTES", 100)
    monkeypatch.setattr(matrices, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="limit is 1,000"):
        load(gzip.compress(b"1,2,3\n" * 100_000, mtime=0)[:-9], "a.csv.gz")


@pytest.mark.parametrize("decimal", [None, "point"])
@pytest.mark.parametrize("samples_in", ["rows", "columns"])
def test_a_sample_with_another_decimal_mark_is_named(load, samples_in, decimal):
    values = np.random.default_rng(0).uniform(2, 14, (8, 8)).round(3)
    frame = pd.DataFrame(values).rename(index="g{}".format, columns="s{}".format)
    frame["s3"] = [f"{value:.3f}".replace(".", ",") for value in frame["s3"]]
    content = (frame.T if samples_in == "rows" else frame).to_csv(sep="\t")
    with pytest.raises(InputError, match="decimal mark in 's3' differs"):
        load(content, samples_in=samples_in, decimal=decimal)
    assert load(content, samples_in=samples_in, decimal=decimal, drop="s3").X.max() < 14


def test_a_feature_with_thousands_separators_beside_fractions(load):
    content = "salary\tscore\n" + "".join(f"5{i},000\t0.{i}\n" for i in (3, 1, 4, 9, 5, 2))
    assert load(content, samples_in="rows", id_column="none").X[0].tolist() == [53000, 0.3]
