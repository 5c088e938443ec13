"""`n_init` in a config."""

import numpy as np
import pytest

import kmbench
from kmbench.estimators import KMeans
from kmbench.plugins import declare
from kmbench.plugins.catalogue import Catalogue


def trials(algorithm, count):
    config = {"dataset": "iris", "k": 6, "algorithm": algorithm, "trials": count}
    return kmbench.run(config, jobs=1).trials


@pytest.mark.parametrize("name", ["kmeans++", "fuzzy-cmeans", "kmedoids", "swap-kmeans"])
def test_a_trial_is_the_best_of_consecutive_single_starts_at_their_total_cost(name):
    starts, best = trials(name, 20), trials({"name": name, "n_init": 5}, 4)
    groups = starts.groupby(starts["trial"] // 5)
    np.testing.assert_allclose(best["objective"], groups["objective"].min())
    np.testing.assert_allclose(best["sse"], starts["sse"][groups["objective"].idxmin()])
    for cost in "total_iterations", "distances":
        assert best[cost].tolist() == groups[cost].sum(min_count=1).tolist()
    assert set(best["restarts"]) == {5}


def test_the_first_trial_is_the_estimators_fit(iris):
    [sse] = trials({"name": "kmeans", "init": "forgy", "n_init": 7}, 1)["sse"]
    fitted = KMeans(6, init="forgy", n_init=7, random_state=0).fit(iris)
    assert sse == pytest.approx(fitted.inertia_)


def test_n_init_can_be_swept_and_is_refused_where_it_has_no_effect():
    labels = trials({"name": "kmeans", "n_init": [1, 3]}, 1)["algorithm"]
    assert labels.tolist() == ["kmeans[n_init=1]", "kmeans[n_init=3]"]
    with pytest.raises(kmbench.InputError, match="no effect"):
        trials({"name": "global-kmeans", "n_init": 2}, 1)
    with pytest.raises(kmbench.InputError, match="n_init"):
        trials({"name": "kmeans", "n_init": 0}, 1)


def test_a_methods_own_n_init_keeps_its_meaning(monkeypatch):
    monkeypatch.setattr(declare, "in_script", {})
    kmbench.algorithm("own")(lambda X, k, rng, n_init=1: None)
    kmbench.seeding("own")(lambda X, k, rng, n_init=1: None)
    for name, given in ("KMeans", {}), ("own", {}), ("kmeans", {"init": "own"}):
        method = Catalogue().find(name).configure({"n_init": 4, **given})
        assert (method.n_init, method.parameters["n_init"]) == (1, 4)
