"""Jobs for whole commands and for loading data."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import kmbench
from benchmarks import cluster_peers, inputs, plain_script
from benchmarks.timing import Job, Runner, SelfTimed

KMBENCH = sys.executable, "-m", "kmbench"

LARGE_CONFIG = """
dataset: {{path: points.npy, samples_in: rows}}
k: {k}
trials: 2
algorithms: [{{name: kmeans, init: forgy, max_iter: 20}}, {{name: kmeans++, max_iter: 20}}]
"""
LARGE_SCRIPT = """
import sys, numpy, sklearn.cluster
X = numpy.load(sys.argv[1])
for init in ["random", "k-means++"] * 2:
    print(sklearn.cluster.KMeans({k}, init=init, n_init=1, max_iter=20, tol=0).fit(X).inertia_)
"""


def command(*arguments: object, empty_cache: bool = False) -> Runner:
    """Return a runner that executes a command in a new folder, where it finds no stored result.

    With `empty_cache`, the command also has to compile every kernel that it uses."""

    def execute(seed: int) -> None:
        with TemporaryDirectory() as folder:
            cache = {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))} if empty_cache else {}
            done = subprocess.run(
                [str(argument) for argument in arguments],
                cwd=folder,
                env={**os.environ, **cache},
                capture_output=True,
                text=True,
            )
        if done.returncode:
            raise RuntimeError(f"{done.args} failed:\n{done.stderr}")

    return execute


def first_fit() -> Iterator[Job]:
    script = "import numpy, {0}; {0}.KMeans(3).fit(numpy.random.rand(100, 4))"
    ours = command(sys.executable, "-c", script.format("kmbench.estimators"), empty_cache=True)
    yield Job(
        {"import and `KMeans(3).fit` on 100 x 4, empty kernel cache": ours},
        {"scikit-learn": command(sys.executable, "-c", script.format("sklearn.cluster"))},
        warm_up=False,
    )


def run() -> Iterator[Job]:
    arguments = *KMBENCH, "run", "leukemia3859"
    command(*arguments)(0)  # fills the kernel cache
    data = kmbench.load_dataset("leukemia-3859")
    with TemporaryDirectory() as folder:
        path = Path(folder, "data.npz")
        np.savez(path, X=data.X, y=np.unique(data.y, return_inverse=True)[1])
        yield Job(
            {
                "`run leukemia3859`": command(*arguments),
                "`run leukemia3859 --no-figures`": command(*arguments, "--no-figures"),
                "`run leukemia3859`, empty kernel cache": command(*arguments, empty_cache=True),
            },
            {"plain script": command(sys.executable, plain_script.__file__, path)},
            warm_up=False,
        )


def run_large() -> Iterator[Job]:
    samples, features, k = 500_000, 32, 20
    with TemporaryDirectory() as folder:
        path, config = Path(folder, "points.npy"), Path(folder, "large.yaml")
        np.save(path, inputs.overlapping(samples, features, k, radius=6).astype(np.float32))
        config.write_text(LARGE_CONFIG.format(k=k), encoding="utf-8")
        ours = command(*KMBENCH, "run", config)
        ours(0)  # fills the kernel cache
        title = f"`run` on {samples:,} x {features} float32, k = {k}, 4 trials of 20 iterations"
        yield Job(
            {title: ours},
            {"plain script": command(sys.executable, "-c", LARGE_SCRIPT.format(k=k), path)},
            warm_up=False,
        )


def compare() -> Iterator[Job]:
    """This job has no peer, and three rounds of it would take almost half of the benchmark."""
    arguments = *KMBENCH, "compare", "--all"
    command(*arguments, "--trials", 2, "--no-figures")(0)  # fills the kernel cache
    yield Job({"`compare --all`": command(*arguments)}, warm_up=False, rounds=1)


def cluster() -> Iterator[Job]:
    data = kmbench.load_dataset("yeoh-2002-v2")
    logs = cluster_peers.logarithms(data.X)

    def ours(seed: int) -> object:
        return kmbench.cluster(data, k_max=10, resamples=200, seed=seed, jobs=1)

    def theirs(seed: int) -> SelfTimed:
        return SelfTimed(cluster_peers.consensus_cluster_plus(logs, 10, 200)[0])

    ours(0)  # compiles the kernels; R starts anew each time, so it needs no untimed round
    title = f"`kmbench.cluster` on {data.name} ({len(logs)} samples), k = 2 to 10, 200 resamples"
    yield Job({title: ours}, {"ConsensusClusterPlus": theirs}, warm_up=False)

    cells, genes = 20_000, 20_000
    with TemporaryDirectory() as folder:
        inputs.write_cells(path := Path(folder, "cells.h5ad"), cells, genes)
        scanpy = cluster_peers.scanpy_python(), cluster_peers.SCANPY_SCRIPT, path
        title = f"`cluster` on {cells:,} cells x {genes:,} genes"
        yield Job(
            {title: command(*KMBENCH, "cluster", path)},
            {"scanpy": command(*scanpy), "scanpy with markers": command(*scanpy, "--markers")},
        )


def loading() -> Iterator[Job]:
    samples, genes = 1000, 20_000
    with TemporaryDirectory() as folder:
        inputs.write_expression_table(path := Path(folder, "table.tsv"), samples, genes)
        title = f"TSV of {genes:,} genes x {samples:,} samples, 2 threads"
        yield Job(
            {title: lambda seed: kmbench.load_dataset(path, samples_in="columns")},
            {"pandas": lambda seed: pd.read_csv(path, sep="\t", index_col=0)},
            threads=2,
        )
