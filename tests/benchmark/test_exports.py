import csv
from io import BytesIO, StringIO

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from kmbench.benchmark import exports
from kmbench.report.writers.csv import csv_files
from tests.handmade import hostile, result, row


def cells(write):
    write(file := BytesIO())
    return list(csv.reader(StringIO(file.getvalue().decode("utf-8-sig"))))


def test_no_cell_is_a_formula():
    for name, data in exports.run_tables(hostile()).items():
        if name.endswith(".csv"):
            found = {cell for line in cells(data) for cell in line}
            assert "'=1+1" in found
            assert "=1+1" not in found


def test_only_what_would_be_run_is_changed():
    texts = ["-1", "+2.5", "a-b", "-1+1", "@x", " =x", "a;=x"]
    frame = pd.DataFrame({"text": pd.Categorical(texts), "number": -1.5})
    expected = ["-1", "+2.5", "a-b", "'-1+1", "'@x", "' =x", "a;'=x"]
    assert cells(csv_files({"a": frame})["a"])[1:] == [[text, "-1.5"] for text in expected]
    assert list(frame["text"]) == texts


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.none() | st.text('a é,"\n\0') | st.sampled_from([1, 1.0, True, (1, 2)]),
            st.just(np.nan) | st.integers(-(10**6), 10**6).map(lambda value: value / 1000),
            st.none() | st.integers(-9, 9),
            st.none() | st.booleans(),
        )
    ),
    st.integers(1, 4),
)
def test_harmless_tables_are_written_as_pandas_would(lines, width):
    frame = pd.DataFrame(lines, columns=['a "b", c', "float", "whole", "flag"], dtype=object)
    frame = frame.astype({"float": float, "whole": "Int64", "flag": "boolean"}).iloc[:, :width]
    csv_files({"a": frame})["a"](file := BytesIO())
    expected = frame.to_csv(index=False, lineterminator="\n")
    # Excel needs a byte order mark to read anything but ASCII.
    assert file.getvalue() == expected.encode("ascii" if expected.isascii() else "utf-8-sig")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(), min_size=1), st.sampled_from(["f8", "f4"]))
def test_floats_come_back_exactly_and_as_floats(values, dtype):
    with np.errstate(over="ignore"):
        frame = pd.DataFrame({"x": np.array(values, dtype)})
    csv_files({"a": frame})["a"](file := BytesIO())
    read = pd.read_csv(BytesIO(file.getvalue()), float_precision="round_trip")["x"]
    assert read.dtype == float
    np.testing.assert_array_equal(read.astype(dtype), frame["x"])


def test_trials_come_back_unrounded():
    made = result(row("a", sse=[1 / 3, 1.8634484850123e11]))
    header, *lines = cells(exports.run_tables(made)["trials.csv"])
    assert [float(line[header.index("sse")]) for line in lines] == list(made.trials["sse"])


def test_assignments_have_a_column_for_each_row():
    made = result(row("sample", sse=[1]), row("dead", status=["error"]), classes="AAB")
    assert cells(exports.run_tables(made)["assignments.csv"]) == [
        ["sample", "sample (cluster)", "dead"],
        *(["0", "0", ""], ["1", "1", ""], ["2", "0", ""]),
    ]
    swept = result(*(row("a", sse=[1], k=k, dataset=name) for name in "xy" for k in (2, 3)))
    table = exports.assignments(swept)
    assert (list(table), len(table)) == (["dataset", "sample", "a, k=2", "a, k=3"], 20)


def test_a_comparison_names_each_lines_config():
    results = {name: result(row("a", correct=[7]), name=name) for name in ("one", "two")}
    _, tables = exports.comparison_files(results, "tables")
    lines = cells(tables["summary.csv"])
    assert [line[0] for line in lines] == ["config", "one", "two"]
