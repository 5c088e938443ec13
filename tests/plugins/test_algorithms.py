import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans

import kmbench
from kmbench.benchmark.config import load_config
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.plugins import discovery
from kmbench.plugins.catalogue import Catalogue

HEAD = "import kmbench\n@kmbench.algorithm('mine')\n"
ELSEWHERE = """
import pickle, sys
methods, problem, seeds = pickle.load(sys.stdin.buffer)
labels = [method.fit(problem, 3, seeds).labels[0] for method in methods]
pickle.dump(([method.external_code for method in methods], labels), sys.stdout.buffer)
"""


def labels_of(method, X=None, k=2, trials=1):
    return method.fit(Problem(np.eye(4) if X is None else X), k, trial_seeds(0, 0, trials)).labels


@pytest.mark.parametrize(
    ("returned", "labels"),
    [
        ([10**12, 7, 7, 10**12], [1, 0, 0, 1]),
        (["b", "a", "a", "b"], [1, 0, 0, 1]),
        ([True, False, False, True], [1, 0, 0, 1]),
        (np.array([3.0, -1.0, -5.0, 3.0]), [1, -1, 0, 1]),
    ],
)
def test_any_label_values_are_recoded(plug_in, returned, labels):
    assert labels_of(plug_in(lambda X, k, rng: returned)).tolist() == [labels]


@pytest.mark.parametrize(
    "returned",
    [
        None,
        [0, 1],
        np.zeros((4, 1)),
        [0, 1, np.nan, 1],
        [0.5, 1, 1, 0],
        [0, None, 1, 1],
        [-1] * 4,
        kmbench.Fit(np.zeros(4), iterations=-3),
    ],
)
def test_malformed_results_are_refused(plug_in, returned):
    with pytest.raises(ValueError, match=r"label|iterations"):
        labels_of(plug_in(lambda X, k, rng: returned))


def test_parameters_are_validated_by_annotation_or_default(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(HEAD + "def f(X, k, rng, passes: int = 10, rate=0.5): ...")
    plugin = Catalogue([file]).find("mine")
    assert plugin.configure({"rate": 2}).parameters == {"passes": 10, "rate": 2.0}
    for given, message in [({"pases": 1}, "did you mean 'passes'"), ({"rate": "fast"}, "number")]:
        with pytest.raises(kmbench.InputError, match=message):
            plugin.configure(given)
    with pytest.raises(kmbench.InputError, match=r"unknown algorithm.*--plugin FILE"):
        Catalogue().find("mine")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "declares no plug-in"),
        ("\nimport no_such_module", "line 2: ModuleNotFoundError"),
        ("def f(:", "SyntaxError"),
        (HEAD.replace("mine", "kmeans") + "def f(X, k, rng): ...", "is a built-in"),
        (HEAD + "def f(X, k): ...", r"must take \(X, k, rng\)"),
        (HEAD + "def f(X, k, rng, trials=3): ...", "rename the parameter"),
        ((HEAD + "def f(X, k, rng): ...\n") * 2, "declared twice"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, source, message):
    (tmp_path / "faulty.py").write_text(source)
    with pytest.raises(kmbench.InputError, match=rf"faulty\.py.*{message}"):
        Catalogue([tmp_path / "faulty.py"])


def test_the_code_is_known_by_the_files_contents(tmp_path):
    file, codes = tmp_path / "mine.py", []
    for body in "return 1", "return 2", "return 1":
        file.write_text(HEAD + f"def f(X, k, rng): {body}")
        codes.append(Catalogue([file]).find("mine").external_code)
    assert codes[0] == codes[2] != codes[1]
    assert Catalogue([file]).find("kmeans").external_code is None


def test_a_neighbour_that_another_module_hides_is_refused(tmp_path):
    (tmp_path / "numpy.py").write_text("")
    (tmp_path / "mine.py").write_text("import numpy\n" + HEAD + "def f(X, k, rng): ...")
    with pytest.raises(kmbench.InputError, match="another module called 'numpy' hides"):
        Catalogue([tmp_path / "mine.py"])


def test_the_global_generators_are_seeded_for_each_trial(plug_in):
    def draw(X, k, rng):
        return np.random.permutation(len(X)) % random.randint(2, 19)  # noqa: NPY002

    first, again = (labels_of(plug_in(draw), np.eye(20), trials=3) for _ in range(2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first[0], first[1])


@pytest.mark.parametrize("scale", [1, 1e-100])
def test_a_euclidean_algorithm_gets_few_columns_with_the_same_distances(plug_in, scale):
    X, seen = np.random.default_rng(0).normal(size=(8, 300)) * scale, []
    for euclidean in False, True:
        labels_of(plug_in(lambda X, k, rng: seen.append(X) or [0] * 8, euclidean=euclidean), X)
    assert np.array_equal(seen[0], X)
    assert seen[1].shape[1] <= 8 and not seen[1].flags.writeable
    assert np.allclose(pdist(seen[1]), pdist(X), rtol=1e-9, atol=0)


def test_plugins_from_every_home_run_in_another_process(tmp_path, monkeypatch, plug_in, iris):
    (tmp_path / "their_package.py").write_text("def halves(X, k, rng): return X[:, 2] > 2.5")
    info = tmp_path / "their_package-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: their-package\nVersion: 1")
    (info / "entry_points.txt").write_text("[kmbench.algorithms]\ntheirs = their_package:halves")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(discovery, "installed", discovery.installed.__wrapped__)
    file = tmp_path / "mine.py"
    file.write_text(
        HEAD + "def f(X, k, rng, column=0): return X[:, column] > 3\n"
        "kmbench.seeding('spaced')(lambda X, k, rng, step=1: range(0, k * step, step))"
    )
    catalogue = Catalogue([file])
    file.unlink()  # its source must travel
    methods = [
        catalogue.find("theirs"),
        catalogue.find("mine").configure({"column": 1}),
        catalogue.find("kmeans").configure({"init": "spaced", "step": 50}),
        plug_in(lambda X, k, rng, rule=lambda size: np.arange(size) // 50: rule(len(X))),
    ]
    lloyd = KMeans(3, init=iris[::50], tol=0).fit_predict(iris)
    expected = [iris[:, 2] > 2.5, iris[:, 1] > 3, lloyd, np.arange(150) // 50]
    sent = pickle.dumps((methods, Problem(iris), trial_seeds(0, 0, 1)))
    child = subprocess.run(
        [sys.executable, "-c", ELSEWHERE],
        input=sent,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )
    codes, labels = pickle.loads(child.stdout)
    assert codes == [method.external_code for method in methods] and all(codes)
    assert np.array_equal(labels, expected)


def test_excluding_samples_does_not_improve_the_default_objective(plug_in):
    def trimmed(X, k, rng):
        return np.where(rng.random(len(X)) < rng.uniform(0, 0.5), -1, X[:, 2] > 2.5)

    plug_in(trimmed)
    single, best = (
        kmbench.run(
            {"dataset": "iris", "algorithm": {"name": "local", "n_init": n_init}},
            trials=20 // n_init,
            resamples=0,
            jobs=1,
        ).rows[0]
        for n_init in (1, 5)
    )
    X, labels = kmbench.load_dataset("iris").X, single.best_fit.labels
    squared = cdist(X, [X[labels == j].mean(axis=0) for j in (0, 1)], "sqeuclidean")
    sse = squared[labels >= 0, labels[labels >= 0]].sum()
    assert single.best("sse") == pytest.approx(sse)
    assert single.best("objective") == pytest.approx(sse + squared[labels < 0].min(axis=1).sum())
    costs = single.values("objective")
    assert costs.min() == single.best("objective")
    assert single.best_trial != single.values("sse").argmin()
    chosen = costs.reshape(4, 5).argmin(axis=1) + np.arange(0, 20, 5)
    np.testing.assert_array_equal(best.values("outliers"), single.values("outliers")[chosen])


def test_a_sequence_is_swept_unless_the_parameter_accepts_it_whole(plug_in):
    def weighted(X, k, rng, power=2, weights=None, shape: tuple[int, int] = (1, 1)):
        return X[:, 0] > 5

    plug_in(weighted)
    algorithm = {"name": "local", "power": (1, 3), "weights": np.ones(4), "shape": (2, 3)}
    specs = load_config({"dataset": "iris", "algorithm": algorithm}).algorithms
    assert [spec.label for spec in specs] == ["local[power=1]", "local[power=3]"]
    assert specs[0].method.parameters["shape"] == (2, 3)
