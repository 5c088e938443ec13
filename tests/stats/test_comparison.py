from kmbench.stats.comparison import comparisons_of
from tests.handmade import result, row


def test_of_a_shared_row_the_fullest_is_kept():
    [pooled] = comparisons_of([result(row("a", correct=[6])), result(row("a", correct=[8, 8]))])
    assert list(pooled.rows["a"].values("correct")) == [8, 8]


def test_namesakes_are_told_apart():
    first = result(row("a", correct=[6]))
    tuned = result(row("a", correct=[7], parameters={"init": "forgy"}), name="tuned")
    other_data = result(row("a", correct=[8]), name="other", seed=1)
    found = {each.title: list(each.rows) for each in comparisons_of([first, tuned, other_data])}
    assert found == {"toy": ["a", "a (tuned)"], "toy (other)": ["a"]}


def test_titles_name_the_pipeline_and_a_swept_k():
    made = result(row("a", sse=[1]), row("a", sse=[1], k=3, preprocess="log2"))
    assert [each.title for each in comparisons_of([made])] == ["toy, k = 2", "toy, log2, k = 3"]
