import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import kmbench
from kmbench.benchmark import api
from kmbench.cli import invoke

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ["--trials", "5", "--no-figures"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_run_writes_what_report_can_draw_again(capsys):
    assert invoke(["run", "leukemia50", *QUICK]) == 0
    assert capsys.readouterr().out.startswith("\nOn leukemia-50, ")
    folder = Path("results/leukemia50")
    written, trials = files_in(folder), pd.read_csv(folder / "trials.csv")
    assert " ".join(trials.columns[:16]) == (
        "dataset preprocess algorithm k trial status k_found correct accuracy ari nmi sse "
        "iterations total_iterations converged seconds"
    )
    [best] = trials[trials["algorithm"] == "global-kmeans"].itertuples()
    assert (best.correct, best.sse) == (69, pytest.approx(1.1495102546e10, rel=1e-9))

    (folder / "trials.csv").unlink()
    assert invoke(["report", str(folder)]) == 0
    assert files_in(folder) == written | {"report.html": (folder / "report.html").read_bytes()}
    assert invoke(["run", "leukemia50", *QUICK]) == 0
    assert files_in(folder) == written  # the same stored trials, and no stale page


def test_compare_takes_the_local_configs(capsys):
    Path("configs").mkdir()
    for name in "iris", "wine":
        Path(f"configs/{name}.yaml").write_text(f"dataset: {name}\nalgorithms: [kmeans, kmeans++]")
    assert invoke(["compare", "--all", "--out", "all", *QUICK]) == 0
    printed = capsys.readouterr().out
    assert "Mean accuracy" in printed and "\nFinished the config wine: kmeans" in printed
    assert "Convergence" in Path("all/wine/tables.md").read_text("utf-8")
    written = files_in("all")
    assert pd.read_csv("all/summary.csv")["dataset"].tolist() == ["iris", "iris", "wine", "wine"]
    assert len(pd.read_csv("all/wine/trials.csv")) == 10
    shutil.rmtree("configs")
    Path("all/tables.md").unlink()
    assert invoke(["report", "all", "--no-figures"]) == 0
    assert files_in("all") == written


def test_report_goes_by_another_measure_without_running(capsys):
    Path("c.yaml").write_text("dataset: [iris, wine]\nalgorithms: [kmeans, global-kmeans]")
    assert invoke(["run", "c.yaml", "--no-figures"]) == 0
    trials = Path("results/c/trials.csv").read_bytes()
    assert invoke(["report", "results/c", "--measure", "total_iterations", "--no-figures"]) == 0
    assert "best mean rank by total iteration count" in " ".join(capsys.readouterr().out.split())
    assert pd.read_csv("results/c/summary.csv")["verdict"].tolist() == ["baseline", "worse"] * 2
    assert Path("results/c/trials.csv").read_bytes() == trials


@pytest.mark.parametrize("with_ledger", [True, False])
def test_after_a_report_all_files_describe_one_result(monkeypatch, with_ledger):
    def blank(figures, jobs):
        return {figure.name: {"svg": b"", "pdf": b""} for figure in figures}

    monkeypatch.setattr("kmbench.report.page.render_all", blank)
    config = {"dataset": "iris", "algorithms": ["kmeans", "hartigan"], "trials": 3, "resamples": 0}
    kmbench.run(config, out="out", export="page")
    archive = Path("out/result.npz").read_bytes()
    Path("out/figures/mine.svg").write_text("mine")
    if not with_ledger:
        shutil.rmtree("out/.kmbench")

    assert invoke(["report", "out", "--no-figures", "--measure", "sse"]) == 0
    assert not Path("out/report.html").exists()
    assert list(files_in("out/figures")) == ["mine.svg"]
    assert Path("out/result.npz").read_bytes() == archive
    manifest, loaded = (
        json.loads(Path("out/manifest.json").read_bytes()),
        kmbench.load_result("out"),
    )
    assert manifest == loaded.manifest and manifest["config"]["measure"] == "sse"
    assert list(pd.read_csv("out/summary.csv")["verdict"]) == list(loaded.summary["verdict"])


def test_the_papers_tables_come_first_and_the_rest_is_brief(capsys):
    configs = ["colon2000", "leukemia50", "leukemia3859", "outliers"]
    assert invoke(["compare", *configs, *QUICK]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 100
    assert lines[1].startswith("Kumar & Wasan's accuracy results are")
    assert [line.split()[0] for line in lines if line.startswith(tuple(configs))] == ["outliers"]
    assert [line.split()[3] for line in lines if line.startswith("Finished")] == ["outliers:"]


def test_the_default_output_is_brief_but_has_the_verdicts(capsys):
    assert invoke(["run", "leukemia50", "--out", "out", *QUICK]) == 0
    brief = capsys.readouterr().out
    assert len(brief.splitlines()) <= 47 and "Verdict" in brief and "Convergence" in brief
    assert "compared with kmeans\n" not in brief and "Claim" not in brief
    assert invoke(["report", "out", "--no-figures", "--verbose"]) == 0
    verbose = capsys.readouterr().out
    assert "compared with kmeans\n" in verbose and "Claim" in verbose and "Costs" in verbose
    assert invoke(["report", "out", "--no-figures", "--measure", "sse"]) == 0
    assert "SSE (% of the baseline's) compared with kmeans" in capsys.readouterr().out


def test_the_papers_tables_and_each_line_are_printed_before_later_configs_run(capsys, monkeypatch):
    printed_before, make_plan = {}, api.make_plan

    def record_and_plan(config, *arguments):
        printed_before[config.name] = capsys.readouterr().out
        return make_plan(config, *arguments)

    monkeypatch.setattr(api, "make_plan", record_and_plan)
    for name in "iris", "wine":
        Path(f"{name}.yaml").write_text(f"dataset: {name}\nalgorithms: [kmeans, kmeans++]")
    assert invoke(["compare", "iris.yaml", "wine.yaml", "leukemia50", *QUICK]) == 0
    assert list(printed_before) == ["leukemia50", "iris", "wine"]
    assert "Kumar & Wasan's tables\n" in printed_before["iris"]
    assert printed_before["wine"].startswith("\nFinished the config iris: ")
    last = capsys.readouterr().out
    assert last.startswith("Finished the config wine: ") and "iris: " not in last
    assert "Wasan's tables\n" not in last
    order = pd.read_csv("results/summary.csv")["config"].unique().tolist()
    assert order == ["iris", "wine", "leukemia50"]


def test_a_users_file_is_refused_before_anything_runs(capsys):
    Path("trials.csv").write_text("mine")
    assert invoke(["run", "leukemia50", "--out", "."]) == 2
    assert "trials.csv was not written by kmbench" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("trials.csv", "mine")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "leukemia5"], "did you mean 'leukemia50'"),
        (["run", "[red]\x1b.yaml"], "[red] .yaml: no such file"),
        (["run", "leukemia50", "--trials", "0"], "trials should be"),
        (["run", "leukemia50", "--jobs", "0"], "jobs should be"),
        (["run", "leukemia50", "--plugin", "absent.py"], "absent.py"),
        (["compare"], "--all"),
        (["compare", "leukemia50", "leukemia50.yaml"], "would share a folder"),
        (["report", "."], "holds no result"),
    ],
)
def test_bad_input_exits_with_2(capsys, arguments, message):
    assert invoke(arguments) == 2
    assert message in capsys.readouterr().err


def test_the_example_plugin_runs_and_a_failure_exits_with_1(capsys):
    Path("bad.py").write_text("import kmbench\nkmbench.algorithm('bad')(lambda X, k, rng: 1 / 0)")
    Path("c.yaml").write_text((EXAMPLES / "macqueen.yaml").read_text() + "  - bad\n")
    plugins = ["--plugin", str(EXAMPLES / "macqueen.py"), "--plugin", "bad.py"]
    assert invoke(["run", "c.yaml", *plugins, "--jobs", "1", *QUICK]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().out
    correct = pd.read_csv("results/c/trials.csv").groupby("algorithm")["correct"].median()
    assert correct["macqueen[passes=10]"] > 60
    assert correct.isna().to_dict() == {label: label == "bad" for label in correct.index}


@pytest.mark.parametrize("kind", ["algorithm", "seeding"])
def test_verify_asks_for_a_default(capsys, kind):
    Path("p.py").write_text(
        f"import kmbench\n@kmbench.{kind}('mine')\ndef f(X, k, rng, power): ..."
    )
    assert invoke(["verify", "p.py"]) == 2
    assert "mine cannot be tested until 'power' has a default value" in capsys.readouterr().err


def test_verify(capsys):
    assert invoke(["verify", str(EXAMPLES / "farthest_first.py")]) == 0
    assert invoke(["verify", str(EXAMPLES / "macqueen.py")]) == 0
    Path("bad.py").write_text(
        "import kmbench\nkmbench.algorithm('bad')(lambda X, k, r: X[:, 0] > 0)"
    )
    assert invoke(["verify", "bad.py"]) == 1
    assert "FAILED  handles k = 1" in capsys.readouterr().out


def test_list(capsys):
    assert invoke(["list", "--plugin", str(EXAMPLES / "macqueen.py")]) == 0
    listed = capsys.readouterr().out
    for name in "kmeans++", "passes=10", "colon-2000", "top_variance", "leukemia3859":
        assert name in listed
