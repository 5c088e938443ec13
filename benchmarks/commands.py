"""Whole commands and `kmbench.run`, against what one would write without kmbench."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from kmbench.runner.execute import Execution
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

import kmbench
from benchmarks import plain_script
from benchmarks.inputs import blobs
from benchmarks.timing import Contest, Timed
from kmbench.benchmark.api import run_plan
from kmbench.clustering.api import ClusterSettings, plan_clustering
from kmbench.clustering.sweep import sweep_of
from kmbench.core.dataset import Dataset

_SCRATCH = TemporaryDirectory()
SCRATCH = Path(_SCRATCH.name)
KMBENCH = (sys.executable, "-m", "kmbench")


def execute(*command: object, env: dict | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=SCRATCH, env=env, check=True, capture_output=True, text=True)
    return done.stdout


def run_afresh(*arguments: object) -> None:
    shutil.rmtree(SCRATCH / "results", ignore_errors=True)
    execute(*KMBENCH, *arguments)


@cache
def expression_file(n: int, d: int, samples_in: str) -> Path:
    values = np.exp(blobs(n, d, 4, 40) / 40 + 6).round(3)
    frame = pd.DataFrame(values, [f"s{i}" for i in range(n)], [f"g{j}" for j in range(d)])
    path = SCRATCH / f"{n}-{d}-{samples_in}.tsv"
    (frame if samples_in == "rows" else frame.T).to_csv(path, sep="\t", index_label="id")
    return path


@cache
def _leukemia() -> tuple[np.ndarray, np.ndarray]:
    data = kmbench.load_dataset("leukemia-3859")
    return data.X, np.unique(data.y, return_inverse=True)[1]


@cache
def _plain_script(seed: int) -> Timed:
    """Timed once, for all the rows that are set against it."""
    X, classes = _leukemia()
    np.savez(SCRATCH / "data.npz", X=X, y=classes)
    start = perf_counter()
    execute(sys.executable, plain_script.__file__, "data.npz")
    return Timed(perf_counter() - start, None)


def _with_empty_cache(*command: object) -> None:
    shutil.rmtree(SCRATCH / "results", ignore_errors=True)
    with TemporaryDirectory() as cache_folder:
        execute(*command, env={**os.environ, "NUMBA_CACHE_DIR": cache_folder})


def first_run(folder: Path | None) -> Iterator[Contest]:
    """The first run, with an empty kernel cache, on two cores"""
    fit = "import numpy, {0}; {0}.KMeans(3).fit(numpy.random.rand(100, 4))"
    yield Contest(
        "import, and `KMeans(3).fit` on 100 x 4",
        lambda _: _with_empty_cache(sys.executable, "-c", fit.format("kmbench.estimators")),
        {"scikit-learn": lambda _: execute(sys.executable, "-c", fit.format("sklearn.cluster"))},
        threads=2,
    )
    yield Contest(
        "`kmbench run leukemia3859`",
        lambda _: _with_empty_cache(*KMBENCH, "run", "leukemia3859"),
        {"plain script": _plain_script},
        threads=2,
    )


def whole_command(folder: Path | None) -> Iterator[Contest]:
    """Whole runs on two cores, against 5,000 trials of scikit-learn + joblib"""
    for flags in ["--no-figures"], []:
        yield Contest(
            f"`{' '.join(['kmbench run leukemia3859', *flags])}`",
            lambda _, flags=flags: run_afresh("run", "leukemia3859", *flags),
            {"plain script": _plain_script},
            threads=2,
        )
    yield Contest(
        '`kmbench.run("leukemia3859")`',
        lambda _: kmbench.run("leukemia3859").summary,
        {"plain script, its loop alone": lambda _: plain_script.run(*_leukemia())},
        threads=2,
    )


def _plain_sweep(X: np.ndarray, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for k in range(2, 11):
        labels = KMeans(k, n_init=10, random_state=seed).fit(X).labels_
        silhouette_score(X, labels)
        for resample in range(200):
            rows = rng.permutation(len(X))[: round(0.8 * len(X))]
            adjusted_rand_score(labels[rows], KMeans(k, random_state=resample).fit(X[rows]).labels_)


def _sweep(data: Dataset, seed: int) -> None:
    settings = ClusterSettings(k_max=10, preprocess="none", seed=seed)
    plan, clustering = plan_clustering(data, data.name, settings)
    result = run_plan(plan, None, Execution(jobs=1))
    sweep_of(result.rows, clustering.points, clustering.draws)


def sweeping(folder: Path | None) -> Iterator[Contest]:
    """The sweep of `kmbench cluster`"""
    data = kmbench.load_dataset("leukemia-3859")
    yield Contest(
        "k = 2 to 10, 200 resamples, leukemia-3859",
        lambda seed: _sweep(data, seed),
        {"scikit-learn": lambda seed: _plain_sweep(data.X, seed)},
    )


SECTIONS = [first_run, whole_command, sweeping]
