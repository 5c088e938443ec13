import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import kmbench
from kmbench.core.method import Method
from kmbench.core.result import TIMES
from kmbench.core.seeding import Init
from kmbench.core.trials import Fit, best_trial
from kmbench.methods import registry
from kmbench.runner import task_queue
from kmbench.runner.prepared import PreparedData

CONFIG = {"dataset": "leukemia-50", "k": [2, 4], "algorithms": ["kmeans", "xmeans"], "trials": 40}


def untimed(result):
    return result.trials.drop(columns=TIMES).set_index(["algorithm", "k", "trial"]).sort_index()


def bests(result):
    return {row.key: (row.best_trial, row.best_fit.labels.tolist()) for row in result.rows}


def table(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return {"path": tmp_path / "t.csv", "samples_in": "rows"}


def test_nothing_depends_on_workers_batches_order_or_later_trials(monkeypatch):
    plain = kmbench.run(CONFIG, jobs=1)
    longer = untimed(kmbench.run(CONFIG, trials=90)).query("trial < 40")
    relative = ["gap", "success"]  # to the lowest SSE of all the trials
    assert longer.drop(columns=relative).equals(untimed(plain).drop(columns=relative))
    monkeypatch.setattr(task_queue, "BATCH_LABELS", 3 * 72)
    other = kmbench.run(CONFIG | {"algorithms": ["xmeans", "kmeans"]}, jobs=2)
    pd.testing.assert_frame_equal(untimed(other), untimed(plain), check_exact=True)
    assert bests(other) == bests(plain)
    assert not untimed(kmbench.run(CONFIG, seed=1)).equals(untimed(plain))


def test_a_square_with_its_ties(tmp_path):
    config = {"dataset": table(tmp_path, "x,y\n0,0\n0,1\n1,0\n1,1"), "k": 2, "algorithm": "kmeans"}
    one, two = (kmbench.run(config, jobs=jobs) for jobs in (1, 2))
    assert untimed(one).equals(untimed(two))
    assert one.trials["sse"].min() == 1
    assert one.trials[["correct", "accuracy", "ari", "nmi"]].isna().all(axis=None)


def test_the_best_trial_has_the_lowest_objective():
    result, X = kmbench.run(CONFIG), kmbench.load_dataset("leukemia-50").X
    for row in result.rows:
        assert row.best_trial == best_trial(row.values("objective"))
        parts = [X[row.best_fit.labels == cluster] for cluster in range(row.k)]
        sse = sum(((part - part.mean(axis=0)) ** 2).sum() for part in parts)
        assert row.best("sse") == pytest.approx(sse)


def test_the_plot_data_holds_the_principal_components():
    data = kmbench.load_dataset("colon-2000")
    plot, X = PreparedData(data, "none", []).plot, data.X
    pca = PCA(2, svd_solver="full")
    assert abs(plot.components) == pytest.approx(abs(pca.fit_transform(X)))
    assert plot.explained == pytest.approx(pca.explained_variance_ratio_)
    assert plot.values.var(axis=0).min() == pytest.approx(np.sort(X.var(axis=0))[-50])


@pytest.mark.parametrize(("k", "message"), [(4, "only 3 distinct samples"), (None, "give 'k'")])
def test_an_impossible_run_is_refused_before_it_writes(tmp_path, k, message):
    config = {"dataset": table(tmp_path, "x\n2\n2\n2\n7\n7\n9"), "k": k, "algorithm": "kmeans"}
    with pytest.raises(kmbench.InputError, match=message):
        kmbench.run(config, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_bad_trial_does_not_fail_its_batch(monkeypatch):
    config, fit = CONFIG | {"k": 2, "algorithms": ["kmeans"]}, Method.fit
    plain = kmbench.run(config)

    def flawed(method, problem, k, seeds, *watcher):
        if (seeds % 7 == 0).any():
            raise ArithmeticError("unlucky")
        return fit(method, problem, k, seeds, *watcher)

    monkeypatch.setattr(Method, "fit", flawed)
    trials = kmbench.run(config).trials
    ok = trials["status"] == "ok"
    assert 0 < (~ok).sum() < 20
    assert set(trials["message"][~ok]) == {"ArithmeticError: unlucky"}
    assert trials["sse"][ok].equals(plain.trials["sse"][ok])


def test_a_method_with_init_may_return_only_labels(monkeypatch):
    def nearest(problem, k, rng, init: Init = "forgy"):
        [(_, starts)] = init.batches(problem, k, rng.integers(2**63, size=(1, 1), dtype=np.uint64))
        return Fit(cdist(problem.coords, starts.centres[0]).argmin(axis=1))

    monkeypatch.setitem(registry.methods(), "nearest", None)  # so that it is removed afterwards
    registry.register("nearest", "Assigns each sample to its nearest initial centre")(nearest)
    trials = kmbench.run({"dataset": "iris", "algorithm": "nearest", "trials": 3}, jobs=1).trials
    assert trials["status"].tolist() == ["ok"] * 3
    assert trials["distances"].isna().all() and (trials["initial_sse"] >= trials["sse"]).all()
