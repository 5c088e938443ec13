"""Orientation, ids, labels and features."""

import re

import numpy as np
import pandas as pd
import pytest

from kmbench import InputError
from kmbench.data.steps import apply, parse_step

GENES = "gene,s1,s2,s3\nIDS,1,2,3.5\ng2,4,9,6\ng3,7,8,0\n"
BY_SAMPLE = [[1, 4, 7], [2, 9, 8], [3.5, 6, 0]]
SHEET = "sample,kind\ns3,B\ns1,A\ns2,A\n"
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)).round(2), columns=list("abc"))
CODES = [2, 4] * 10


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("sample,label,a,b\ns1,,1,2\ns2,,3,4\ns3,,5,7\n", {}),
        ("x,y\n1,2\n3,4\n5,7\n", {}),
        ("treatment,b\n1,2\n3,4\n5,7\n", {"keep": ["treatment"]}),
    ],
)
def test_non_sample_columns_determine_the_orientation(load, content, options):
    data = load(content, **options)
    assert (data.X.tolist(), data.y) == ([[1, 2], [3, 4], [5, 7]], None)


def test_orientation_is_never_guessed(load):
    with pytest.raises(InputError, match="samples_in"):
        load(GENES)
    with pytest.raises(InputError, match="samples_in"):  # this "class" is of the genes
        load("gene,s1,s2,class\ng1,1,2,kinase\ng2,3,4,kinase\n")
    with pytest.raises(InputError, match="samples_in"):  # three labels fit either way
        load(GENES, sheet="A\nA\nB\n")
    assert load(GENES, samples_in="columns").X.tolist() == BY_SAMPLE


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        SHEET + "s9,C\n",
        SHEET.split("\n", 1)[1],  # no header
        SHEET.replace("sample,", ""),  # R's header
        SHEET.upper().replace(",", "\t"),
        "Samples of May\n\n" + SHEET,
        ",batch,condition,id\n1,1,B,s3\n2,1,A,s1\n3,2,A,s2\n",
    ],
)
def test_a_sheet_is_joined_by_id_and_determines_the_orientation(load, sheet):
    data = load(GENES, sheet=sheet)
    assert (data.X.tolist(), list(data.y)) == (BY_SAMPLE, ["A", "A", "B"])
    assert ("s9" in data.describe()) == ("s9" in sheet)


def test_ids_match_as_other_tools_spell_them(load):
    content = GENES.replace("s1,s2,s3", "X39,a.1,out/b.bam")
    data = load(content, sheet="id,kind\nb,B\n39,A\na-1,C\n")
    assert (data.samples, list(data.y)) == (["X39", "a.1", "out/b.bam"], ["A", "C", "B"])


def test_numeric_ids_are_joined_by_id(load):
    data = load("mouse,a,b\n3,0.5,1\n1,2.5,3\n2,4.5,5\n", sheet="mouse,kind\n1,A\n2,A\n3,B\n")
    assert (data.features, list(data.y)) == (["a", "b"], ["B", "A", "A"])


@pytest.mark.parametrize("sheet", ["A\nA\nB\n", "kind\nA\nA\nB\n", "A A B\n", "A,A,B"])
def test_labels_without_ids_are_joined_by_position(load, sheet):
    assert list(load(GENES, sheet=sheet, samples_in="columns").y) == ["A", "A", "B"]


@pytest.mark.parametrize(
    ("content", "sheet", "message"),
    [
        (GENES, SHEET.replace("s", "t"), "ids such as 's1', and sheet.csv has ids such as 't3'"),
        (GENES, SHEET + "s1,B\n", "more than one row of sheet.csv: 's1'"),
        (GENES.replace("s2", "s1"), SHEET, "'s1', 's1' all match"),
        (GENES, "Tumour\ntumour\nNormal\n", "the same class"),
        (GENES, "A\nA\nB\nB\n", "4 rows"),
        (GENES, "class\nA\nB\n", "labels for 2 samples"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(load, content, sheet, message):
    with pytest.raises(InputError, match=message):
        load(content, sheet=sheet, samples_in="columns")


def test_gene_annotations_and_totals_are_not_samples(load):
    data = load(
        "Symbol,Entrez_Gene_Id,s1,s2,s3,Length,Total\nclass,,0,0,1,,\n"
        "IDS,11,1,2,3.5,900,6.5\ng2,12,4,9,6,800,19\ng3,13,7,8,0,700,15\n__no_feature,,5,5,5,,15\n"
    )
    assert (data.X.tolist(), list(data.y)) == (BY_SAMPLE, ["0", "0", "1"])
    assert all(name in data.describe() for name in ("Length", "Total", "__no_feature"))


@pytest.mark.parametrize(
    "sheet", ["type 1\nnone of them\ntype 1\n", 's1 "type 1"\ns3 "type 1"\ns2 x\n']
)
def test_labels_may_contain_spaces(load, sheet):
    assert list(load(GENES, sheet=sheet, samples_in="columns").y[::2]) == ["type 1", "type 1"]


@pytest.mark.parametrize("first", [0, 3])
def test_shuffled_numbers_are_not_joined_by_position(load, first):
    with pytest.raises(InputError, match="has sample ids such as '2'"):
        load("1.5,2\n3,4\n5,6.5\n", sheet=f"id,kind\n2,B\n{first},A\n1,A\n")


def test_a_row_of_classes(load):
    data = load(GENES + "tissue,A,A,B\n", label_column="tissue")
    assert (data.X.tolist(), list(data.y)) == (BY_SAMPLE, ["A", "A", "B"])


@pytest.mark.parametrize(
    "extra",
    [
        {"PatientID": range(100, 120)},
        {"Unnamed: 0": range(20), "sample_id": range(20)},
        {"group": CODES, "Target": CODES},
        {"remark": ["fine", ""] * 10, "blank": ""},
        {"total": FRAME.sum(axis=1)},
    ],
)
def test_non_feature_columns_are_left_out_with_a_note(load, extra):
    data = load(FRAME.assign(**extra).to_csv(), samples_in="rows")
    assert data.X.tolist() == FRAME.to_numpy().tolist()
    assert all(name in data.describe() for name in extra)


@pytest.mark.parametrize("header", [True, False])
def test_undeclared_ids_and_class_codes_are_rejected(load, header):
    frame = pd.DataFrame({"p": np.random.default_rng(0).integers(10**6, 10**7, 20)})
    content = frame.join(FRAME).assign(q=CODES).to_csv(index=False, header=header)
    with pytest.raises(InputError, match=f"id_column=.?{'p' if header else 1}"):
        load(content, samples_in="rows")
    with pytest.raises(InputError, match=f"label_column=.?{'q' if header else 5}"):
        load(content, samples_in="rows", id_column=1)
    assert load(content, id_column=1, label_column=5).X.shape == (20, 3)
    assert load(content, drop=1, label_column=5).X.shape == (20, 3)
    assert load(content, samples_in="rows", id_column="none", label_column="none").X.shape[1] == 5


def test_repeated_ids_survive(load):
    data = load("id,a,class\n7,1,x\n7,2,x\n8,3,y\n9,3,y\n")
    assert data.samples == ["7", "7", "8", "9"]
    assert "repeated sample ids: 7" in data.describe()


def test_drop_takes_columns_and_rows(load):
    data = load(GENES, sheet="id,kind\ns1,A\ns3,B\n", drop=["s2", "g2"])
    assert data.X.tolist() == [[1, 7], [3.5, 0]]
    assert load(GENES, samples_in="rows", drop="g2").samples == ["IDS", "g3"]


@pytest.mark.parametrize("option", ["drop", "id_column", "label_column"])
def test_a_misspelt_column_gets_a_suggestion(load, option):
    with pytest.raises(InputError, match="did you mean 'weight'"):
        load("weight,a,class\n1,2,x\n3,4,x\n", **{option: "wieght"})


def test_text_becomes_features_if_it_is_kept_or_outweighs_the_numbers(load):
    onehot = [parse_step("onehot")]
    content = "a,b,colour,class\n1,2,red,x\n3,4,red,x\n5,6,blue,y\n"
    assert apply(load(content), onehot).features == ["a", "b"]
    mixed = load(content, keep="colour")
    assert apply(mixed, onehot).features == ["a", "b", "colour=blue", "colour=red"]
    mostly_text = load("x,red,big,1\nx,red,small,2\ny,blue,big,1\n", label_column=1)
    with pytest.raises(InputError, match="onehot"):
        mostly_text.require_complete()
    assert apply(mostly_text, onehot).X.tolist()[0] == [1, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["T cell", "T  cell"], "the same class"),
        (["No", "no"], "the same class"),
        (["1", "1.0"], "the same class"),
    ],
)
def test_misspelt_labels_are_rejected(load, labels, message):
    with pytest.raises(InputError, match=message):
        load(FRAME.assign(label=np.resize(labels, 20)).to_csv(index=False))


@pytest.mark.parametrize("labels", [["AA", "Aa"], ["EU", "EU", "EU", "NA"], ["+", "-"]])
def test_odd_classes_are_kept(load, labels):
    assert set(load(FRAME.assign(label=np.resize(labels, 20)).to_csv()).y) == set(labels)


@pytest.mark.parametrize(
    ("column", "message"),
    [(range(1, 21), "the row numbers"), ([1, 0] * 10, "copy of the class labels")],
)
def test_row_numbers_and_encoded_labels_are_not_features(load, column, message):
    content = FRAME.assign(q=column, z=0.5, label=["A", "B"] * 10).to_csv(index=False)
    with pytest.raises(InputError, match=f"'q' .*{message}"):
        load(content)
    assert load(content, drop="q").features == ["a", "b", "c", "z"]


def test_row_numbers_and_lengths_are_not_samples(load):
    genes = FRAME.assign(**{"n": range(20), "Length (bp)": 900}).rename(index="g{}".format)
    assert load(genes.to_csv(), samples_in="columns").samples == ["a", "b", "c"]


def test_the_sheet_may_name_a_sample_like_an_annotation(load):
    data = load(GENES.replace("s3", "End"), sheet=SHEET.replace("s3", "End"))
    assert data.samples == ["s1", "s2", "End"]


def test_file_names_match_their_samples(load):
    names = "a/s1.sorted.bam,s2_Aligned.sortedByCoord.out.bam,s3.CEL.gz"
    assert list(load(GENES.replace("s1,s2,s3", names), sheet=SHEET).y) == ["A", "A", "B"]


def test_labels_beside_a_sheet(load):
    frame = FRAME.assign(stage=[3, 7] * 10, z=0.5).rename(index="s{}".format)
    copied = load(frame.to_csv(), sheet=frame[["stage"]].to_csv())
    only_here = load(frame.to_csv(), sheet=frame[["z"]].to_csv(), label_column="stage")
    for data in (copied, only_here):
        assert (data.features, list(data.y[:2])) == (["a", "b", "c", "z"], ["3", "7"])
    paths = frame.assign(path=frame.index + ".fq")[["path"]]
    assert load(frame.to_csv(), sheet=paths.to_csv()).y is None


def test_a_table_is_not_its_own_sheet(load, tmp_path):
    with pytest.raises(InputError, match="the data file itself"):
        load(GENES, labels=tmp_path / "table.csv")


@pytest.mark.parametrize("name", ["y", "treatment", "index", "NO", "class"])
def test_keep_makes_a_feature_whatever_its_name(load, name):
    values = range(20) if name in ("index", "NO") else CODES
    content = FRAME.assign(**{name: values}).to_csv(index=False)
    assert name not in load(content, samples_in="rows").features
    assert load(content, samples_in="rows", keep=name).X[:, 3].tolist() == list(values)


def test_keep_makes_a_sample_or_a_gene(load):
    content = GENES.replace("s3", "Length") + "group,1,1,1\nlabel,5,6,7\n"
    data = load(content, samples_in="columns", label_column="none", keep=["Length", "label"])
    assert (data.samples[-1], data.features[-1]) == ("Length", "label")


@pytest.mark.parametrize("columns", [["b", "c"], ["c", 3], "[bc]?", ["b*", "c*"]])
def test_columns_are_the_only_measurements(load, columns):
    frame = FRAME.assign(label=CODES, note="x").rename(index="s{}".format)
    if columns == "[bc]?":  # brackets are letters like any other
        frame = frame.rename(columns={"b": "[bc]1", "c": "[bc]2"})
    data = load(frame.to_csv(), columns=columns)
    assert data.X.tolist() == FRAME[["b", "c"]].to_numpy().tolist()
    assert (data.samples[0], data.y[0]) == (
        "s0",
        "2",
    ) and "not used as features: a, note" in data.describe()


@pytest.mark.parametrize("option", ["keep", "columns"])
def test_what_is_to_be_kept_must_exist(load, option):
    with pytest.raises(InputError, match="did you mean 'weight'"):
        load("weight,a,class\n1,2,x\n3,4,x\n", **{option: "wieght"})


@pytest.mark.parametrize(
    "names", ["WT_1,WT_2,KO_1,KO_2", "a_1_count,a_2_count,b_1_count,b_2_count"]
)
def test_replicates_are_not_groups_of_quantities(load, names):
    assert len(load(f"gene,{names}\ng1,1,2,3,4\ng2,9,8,7,6\n", samples_in="columns").X) == 4


@pytest.mark.parametrize(
    ("names", "pattern"), [("A_TPM,B_TPM,A_FPKM,B_FPKM", "*TPM"), ("u A,u B,v A,v B", "u *")]
)
def test_a_column_group_is_detected_by_its_quantity_or_scale(load, names, pattern):
    content = f"gene,{names}\ng1,100,200,0.1,0.2\ng2,900,800,0.5,0.3\n"
    with pytest.raises(InputError, match=re.escape(f'columns="{pattern}"')):
        load(content, samples_in="columns")
    data = load(content, columns=pattern, sheet="id,kind\nB,late\nA,early\n")
    assert (data.X.tolist(), list(data.y)) == ([[100, 900], [200, 800]], ["early", "late"])


def test_a_prefix_must_tell_the_samples_apart(load):
    with pytest.raises(InputError, match="none of the sample ids"):
        load(GENES.replace(",s", ",sample_"), sheet=SHEET, samples_in="columns")


@pytest.mark.parametrize("sheet", ["A\n?\nA\nB\n", "class\nA\n?\nA\nB\n", "A\nA\nB\n"])
def test_a_list_of_labels_may_hold_the_dropped_samples_or_not(load, sheet):
    data = load("a,b\n1,2\n3,4\n5,6\n7,9\n", sheet=sheet, samples_in="rows", drop="row 3")
    assert (data.X[:, 0].tolist(), list(data.y)) == ([1, 5, 7], ["A", "A", "B"])


def test_dates_and_remarks_are_never_categories(load):
    content = FRAME[["a"]].assign(
        seen=["2020-05-10", "2020-05-11"] * 10,
        remark=["", "", "", "wet"] * 5,
        colour=["red", "blue"] * 10,
        size=["S", "S", "M", "L"] * 5,
    )
    assert load(content.to_csv(), samples_in="rows").features == ["a", "colour", "size"]


def test_gene_symbols_become_feature_annotations(load):
    data = load("gene_id,symbol,s1,s2\nE1,TP53,1,2\nE2,MYC,3,4\n", samples_in="columns")
    assert data.feature_annotations.symbol.to_dict() == {"E1": "TP53", "E2": "MYC"}


def test_a_blank_column_of_labels_is_not_a_labels(load):
    data = load(FRAME.assign(label="").to_csv(), samples_in="rows")
    assert (data.y, data.features) == (None, ["a", "b", "c"])


def test_drop_takes_patterns(load):
    data = load(FRAME.rename(index="s{}".format).to_csv(), samples_in="rows", drop=["s1?", "a*"])
    assert data.X.tolist() == FRAME.iloc[:10, 1:].to_numpy().tolist()
