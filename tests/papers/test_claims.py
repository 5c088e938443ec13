import pytest

from kmbench.methods.registry import find
from kmbench.papers import claims as papers
from kmbench.stats.comparison import comparisons_of
from tests.handmade import result, row

PATIENTS = ("ALL",) * 47 + ("AML",) * 25
NOISY = [60, 70, 65, 55, 68, 62, 70, 58] * 25


def leukemia(label, **more):
    return row(label, **{"dataset": "leukemia-50"} | more)


def cell(made, **options):
    return papers.paper_cell(result(made, classes=PATIENTS, **options).rows[0])


def verdicts(*results):
    made = [result(*rows, classes=PATIENTS) for rows in results]
    return {
        each.claim.text: each.on_these_samples.verdict
        for each in papers.judge(comparisons_of(made))
    }


@pytest.mark.parametrize(
    ("correct", "within"),
    [([68] * 4, True), ([60, 67, 68, 70], True), ([66, 67], False)],
)
def test_where_the_papers_count_falls(correct, within):
    found = cell(leukemia("any label", name="kmeans", correct=correct))
    assert (found.correct, found.within) == (68, within)


@pytest.mark.parametrize(
    "change",
    [{"k": 3}, {"preprocess": "log2"}, {"parameters": {"init": "forgy"}}, {"name": "hartigan"}],
)
def test_the_papers_figure_stands_only_beside_its_own_experiment(change):
    assert cell(leukemia("kmeans", correct=[68], **change)) is None


def test_a_users_file_of_the_same_name_is_not_the_papers():
    rows = leukemia("kmeans", correct=NOISY), leukemia("kmeans++", correct=NOISY)
    assert cell(rows[0], builtin=False) is None
    assert not papers.judge(comparisons_of([result(*rows, classes=PATIENTS, builtin=False)]))


@pytest.mark.parametrize(
    ("correct", "expected"),
    [([70] * 200, "supported"), ([50] * 200, "contradicted"), (NOISY[::-1], "undecided")],
)
def test_verdicts_follow_the_runs(correct, expected):
    rows = [leukemia("kmeans", correct=NOISY), leukemia("mine", name="kmeans++", correct=correct)]
    found = verdicts(rows)
    assert found["k-means++ is more accurate than k-means"] == expected
    assert "k-means++ is the most accurate of the five" not in found  # three did not run


@pytest.mark.parametrize(
    ("subsamples", "expected"),
    [([20, 21] * 20, "contradicted"), ([25, 36] * 20, "undecided"), ([], "untested")],
)
def test_a_claim_on_accuracy_gets_a_second_verdict_for_new_samples(subsamples, expected):
    rows = [
        leukemia("kmeans", correct=NOISY, subsamples=[32] * 40),
        leukemia("kmeans++", correct=[50] * 200, subsamples=subsamples),
    ]
    accuracy, lowest_sse = papers.judge(comparisons_of([result(*rows, classes=PATIENTS)]))
    assert accuracy.on_these_samples.verdict == "contradicted"
    assert accuracy.on_new_samples.verdict == expected
    assert lowest_sse.on_new_samples is None


def test_less_than_a_sample_contradicts_nothing():
    rows = [leukemia("kmeans", correct=[60] * 1000), leukemia("kmeans++", correct=[60, 59] * 500)]
    assert verdicts(rows)["k-means++ is more accurate than k-means"] == "no difference"


def test_one_better_competitor_contradicts_a_claim_about_all():
    competitors = {"kmeans": 50, "efficient-kmeans": 50, "xmeans": 50, "global-kmeans": 72}
    rows = [leukemia(name, correct=[count] * 200) for name, count in competitors.items()]
    found = verdicts([*rows, leukemia("kmeans++", correct=NOISY)])
    assert found["k-means++ is the most accurate of the five"] == "contradicted"


def test_fewer_iterations_are_better_across_configs():
    narrow = [leukemia("kmeans", iterations=[3, 4] * 25)]
    wide = [leukemia("kmeans", dataset="leukemia-3859", iterations=[6, 7, 8] * 25)]
    assert (
        verdicts(narrow, wide)["k-means converges sooner on 50 genes than on 3,859"] == "supported"
    )


@pytest.mark.parametrize(("criterion", "expected"), [("bic", "supported"), ("aic", None)])
def test_two_settings_must_differ_in_nothing_else(criterion, expected):
    def xmeans(assignment, criterion, seconds):
        parameters = {"assignment": assignment, "criterion": criterion}
        return leukemia(assignment, name="xmeans", parameters=parameters, seconds=[seconds] * 5)

    found = verdicts([xmeans("plain", "bic", 1.0), xmeans("kdtree", criterion, 0.1)])
    assert found.get("A kd-tree makes X-means faster") == expected


def test_a_deterministic_method_cannot_be_beaten_for_stability():
    plain = leukemia("hk-divisive", correct=[60], deterministic=True)
    found = verdicts([plain, leukemia("hk-ensemble", correct=NOISY)])
    assert found["The ensemble model is more stable than plain H-K"] == "contradicted"


def test_the_claims_name_real_methods_and_parameters():
    for claim in papers.papers()["claims"]:
        for selector in claim["better"] + claim["than"]:
            wanted = {"name": selector} if isinstance(selector, str) else dict(selector)
            algorithm = find(wanted.pop("name"))
            assert wanted.items() <= algorithm.configure(wanted).parameters.items()
