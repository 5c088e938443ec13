import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

import kmbench
from kmbench.benchmark import plan
from kmbench.benchmark.config import load_config, shipped_configs
from kmbench.core.result import TIMES
from kmbench.engine.threads import iteration_work
from kmbench.runner.prepared import Subsampling

TWO = {"dataset": "iris", "algorithms": ["kmeans", "global-kmeans"], "trials": 20}


@pytest.mark.parametrize("steps", [[], ["standardize"]])
def test_a_draw_is_clustered_and_scored_as_a_data_set_of_its_own(steps):
    wine = kmbench.load_dataset("wine")
    config = {"dataset": "wine", "algorithm": "AgglomerativeClustering", "preprocess": steps}
    drawn = kmbench.run(config | {"resamples": 6, "seed": 3}).resamples
    assert drawn["resample"].tolist() == list(range(6))
    for line in drawn.itertuples():
        rows = Subsampling(6).rows(178, 3, line.resample)
        X = StandardScaler().fit_transform(wine.X[rows]) if steps else wine.X[rows]
        labels = AgglomerativeClustering(3).fit_predict(X)
        assert len(set(rows)) == 89
        assert line.ari == pytest.approx(adjusted_rand_score(wine.y[rows], labels))
        sse = sum(X[labels == j].var(axis=0).sum() * (labels == j).sum() for j in range(3))
        assert line.sse == pytest.approx(sse)


def test_draws_leave_the_trials_alone_and_depend_on_no_worker():
    one, two = (kmbench.run(TWO, jobs=jobs) for jobs in (1, 2))
    without = kmbench.run(TWO, resamples=0)
    assert one.trials.drop(columns=TIMES).equals(without.trials.drop(columns=TIMES))
    assert one.resamples.drop(columns=TIMES).equals(two.resamples.drop(columns=TIMES))
    assert one.resamples.groupby("algorithm").size().to_dict() == {
        "kmeans": 80,
        "global-kmeans": 40,
    }
    assert without.resamples.empty


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_that_goes_by_accuracy_is_resampled(name):
    config = load_config(name)
    drawn = {bool(row.resamples.size) for row in plan.make_plan(config).rows}
    assert drawn == {config.settings.measure is None}


def test_counted_work_decides_which_rows_are_subsampled(monkeypatch):
    config = TWO | {"algorithms": ["kmeans", "global-kmeans", "AgglomerativeClustering"]}
    iterations = kmbench.run(config, resamples=0, jobs=1).summary["total_iterations"][1]
    work = 20 * iterations * iteration_work(150, 4, 3)  # 40 subsamples of half the size
    for limit, verdicts in (work, 2), (work - 1, 1):
        monkeypatch.setattr(plan, "MAX_SUBSAMPLE_WORK", limit)
        result = kmbench.run(config, jobs=1)
        assert (
            result.summary["verdict"].isin(["better", "worse", "equal", "undecided"]).sum()
            == verdicts
        )


@pytest.mark.parametrize("limit", ["MAX_SAMPLES", "MAX_SUBSAMPLE_WORK"])
def test_costly_subsamples_run_only_on_request(monkeypatch, limit):
    monkeypatch.setattr(plan, limit, 0)
    assert kmbench.run(TWO).summary["verdict"].tolist() == ["baseline", "untested"]
    assert len(kmbench.run(TWO | {"resamples": 10}).resamples) == 30


def test_few_trials_still_tell_the_seeds_noise_from_the_samples():
    drawn = kmbench.run(TWO, trials=10, jobs=1).resamples
    assert drawn.groupby("algorithm")["trial"].nunique().to_dict() == {
        "kmeans": 2,
        "global-kmeans": 1,
    }


def test_a_planted_gain_is_found_and_failures_on_draws_fail_no_trial(tmp_path):
    (tmp_path / "planted.py").write_text(
        "import kmbench\n"
        "@kmbench.algorithm('noisy')\n"
        "def noisy(X, k, rng, wrong: float = 0.3):\n"
        "    return (X[:, 0] > 0) ^ (rng.random(len(X)) < wrong)\n"
        "@kmbench.algorithm('rigid')\n"
        "def rigid(X, k, rng): return [0, 1] * 100\n"
    )
    signs = np.resize([-1, 1], 200)
    lines = [f"{sign * (1.5 + i / 7)},{'ab'[int(sign > 0)]}" for i, sign in enumerate(signs)]
    (tmp_path / "t.csv").write_text("\n".join(["x,class", *lines]))
    algorithms = [{"name": "noisy", "wrong": [0.3, 0.15]}, "rigid"]
    config = {"dataset": tmp_path / "t.csv", "algorithms": algorithms, "trials": 20}
    result = kmbench.run(config, plugins=tmp_path / "planted.py", jobs=1)
    assert result.summary["verdict"].tolist() == ["baseline", "better", "untested"]
    assert set(result.trials["status"]) == {"ok"}
