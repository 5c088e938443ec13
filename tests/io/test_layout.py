import pytest

from kmbench import InputError

BODY = "0.5,1.5,2.5\n3.5,4.5,5.5\n6.5,7.5,8.25\n"
NAMED = "g1,0.5,1.5,2.5\ng2,3.5,4.5,5.5\ng3,6.5,7.5,8.25\n"


@pytest.mark.parametrize(
    ("content", "features"),
    [
        (BODY, ["column 1", "column 2", "column 3"]),
        ("Some points\n" + BODY, ["column 1", "column 2", "column 3"]),
        ("# three words\n" + BODY.replace(",", " "), ["column 1", "column 2", "column 3"]),
        (NAMED, ["column 2", "column 3", "column 4"]),
        ("# a,b,c\n" + BODY, ["a", "b", "c"]),
        ("0,1,2\n" + BODY, ["0", "1", "2"]),
        ("a,b,c\n" + NAMED, ["a", "b", "c"]),  # R's short header
        ("a,b,c,\n" + NAMED, ["a", "b", "c"]),  # the same, through a spreadsheet
        ("7,3,5\n" + NAMED, ["7", "3", "5"]),
        (",7,3,5\n" + NAMED, ["7", "3", "5"]),
        ("gene,7,3,5\n" + NAMED, ["7", "3", "5"]),
        ("id,a,b,c\n" + NAMED.replace("g", "#S"), ["a", "b", "c"]),
        ('"a" "b" "c"\n' + NAMED.replace(",", " ").replace("g", ""), ["a", "b", "c"]),
    ],
)
def test_header_and_data_are_told_apart(load, content, features):
    data = load(content, samples_in="rows")
    assert data.features == features
    assert data.X.tolist() == [[0.5, 1.5, 2.5], [3.5, 4.5, 5.5], [6.5, 7.5, 8.25]]


def test_an_ambiguous_header_is_rejected(load):
    content = "country,1990,2000,2010\n" + NAMED
    with pytest.raises(InputError, match="header=True"):
        load(content, samples_in="rows")
    assert load(content, samples_in="rows", header=True).X.shape == (3, 3)
    assert load(content, samples_in="rows", header=False).X.shape == (4, 3)


def test_one_column_and_small_whole_numbers(load):
    assert load("1\n2\n6\n", samples_in="rows").X.tolist() == [[1], [2], [6]]
    assert load("x\n1\n2\n3\n6\n", samples_in="rows").X.shape == (4, 1)
    assert load("0,0\n0,1\n1,0\n1,1\n", samples_in="rows").X.shape == (4, 2)


def test_a_sample_that_happens_to_be_a_sum_is_kept(load):
    assert len(load("x,y,label\n0,0,a\n0,1,a\n10,10,b\n10,11,b\n").X) == 4


def test_a_last_sample_without_values_is_not_a_footnote(load):
    data = load("id,a,b,c\n" + NAMED + "g4,,,\n", samples_in="rows")
    with pytest.raises(InputError, match=r"3 missing values.*'g4'.*'a'.*impute"):
        data.require_complete()
