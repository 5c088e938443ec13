"""Figures without a peer: time, memory and growth. Each measure yields (what, result)."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import pandas as pd
from threadpoolctl import threadpool_limits

import kmbench
from benchmarks.commands import KMBENCH, SCRATCH, execute, expression_file, run_afresh
from benchmarks.inputs import blobs, builtin, noise, points
from kmbench.estimators import (
    ORCLUS,
    PROCLUS,
    FuzzyCMeans,
    HKMeans,
    KMeans,
    RoughKMeans,
    SwapKMeans,
)

Lines = Iterator[tuple[str, str]]
HIGH_EFFORT = 2000
# A small parent, since a child's peak starts at the size of whatever started it.
_WATCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024))"""


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def watched(*command: object) -> tuple[float, float]:
    """Seconds and peak MB."""
    shutil.rmtree(SCRATCH / "results", ignore_errors=True)
    start = perf_counter()
    peak = int(execute(sys.executable, "-c", _WATCHER, *command)) / 1e6
    return perf_counter() - start, peak


def extra_megabytes(setup: str, work: str) -> float:
    before, after = (watched(sys.executable, "-c", code)[1] for code in (setup, f"{setup};{work}"))
    return after - before


def config(**content: object) -> str:
    (SCRATCH / "config.yaml").write_text(json.dumps(content), "utf-8")
    return "config.yaml"


def start_up(folder: Path | None) -> Lines:
    command = *KMBENCH, "run", "leukemia3859", "--fresh"
    execute(*command)
    _, peak = watched(*command)
    yield "`run leukemia3859`: peak memory", f"{peak:.0f} MB"
    run_afresh("compare", "--all", "--trials", 2, "--no-figures")
    yield "`compare --all`", f"{seconds(lambda: run_afresh('compare', '--all')):.0f} s"


def runner(folder: Path | None) -> Lines:
    for trials in 100_000, 1_000_000:
        name = config(dataset="leukemia-50", algorithm="kmeans", trials=trials)
        time, peak = watched(*KMBENCH, "run", name)
        yield f"`run`, {trials:,} trials on leukemia-50", f"{time:.1f} s, {peak:.0f} MB"
    name = config(dataset="digits", algorithm="swap-kmeans", trials=3000)
    command = "run", name, "--no-figures", "--jobs"
    one, two = (seconds(lambda jobs=jobs: run_afresh(*command, jobs)) for jobs in (1, 2))
    yield f"2 workers on a run of {one:.0f} s", f"{one / two:.2f}x"
    yield (
        "the same run again, from its store",
        f"{seconds(lambda: execute(*KMBENCH, *command, 2)):.1f} s",
    )
    plugin = SCRATCH / "trivial.py"
    source = "@kmbench.algorithm('trivial')\ndef trivial(X, k, rng): return X[:, 0] > X[0, 0]"
    plugin.write_text(f"import kmbench\n{source}\n", "utf-8")
    trivial = {"dataset": "leukemia-50", "algorithm": "trivial", "trials": 100_000}
    time = seconds(lambda: kmbench.run(trivial, plugins=[plugin], jobs=1))
    yield "a trivial plug-in, one worker, a trial", f"{time * 10:.0f} µs"


def memory(folder: Path | None) -> Lines:
    setup = (
        "import numpy as np; from kmbench.estimators import KMeans;"
        "X = np.random.default_rng(0).normal(size=(10**6, 16)); KMeans(100).fit(X[:500])"
    )
    extra = extra_megabytes(setup, "KMeans(100, init='kmeans++').fit(X)")
    yield (
        "fit 1,000,000 x 16, k = 100: peak, data included",
        f"{1 + extra / 128:.2f}x the data",
    )
    for side in "rows", "columns":
        small, medium, large = (expression_file(n, 20_000, side) for n in (10, 100, 1000))
        load = f"kmbench.load_dataset({{!r}}, samples_in={side!r})"
        extra = extra_megabytes(
            "import kmbench;" + load.format(str(small)), load.format(str(large))
        )
        tenth, whole = (
            seconds(lambda path=path, side=side: kmbench.load_dataset(path, samples_in=side), 3)
            for path in (medium, large)
        )
        yield f"read 1,000 x 20,000, samples in {side}: peak", f"{extra / 160:.1f}x the data"
        yield "the same against a tenth of the samples: time", f"{whole / tenth:.1f}x"
    time, peak = watched(*KMBENCH, "cluster", large, "--samples-in", side)
    yield "`cluster` on 1,000 x 20,000", f"{time:.0f} s, {peak:.0f} MB"


def growth(folder: Path | None) -> Lines:
    def time(n: int = 200_000, d: int = 32, k: int = 20, starts: int = 1) -> float:
        X, model = noise(n, d), KMeans(k, init="forgy", n_init=starts, max_iter=20, random_state=0)
        with threadpool_limits(1):
            return seconds(lambda: model.fit(X), 3)

    base = time()
    larger = time(n=2_000_000), time(d=320), time(k=200), time(starts=10)
    ratios = ", ".join(f"{each / base:.1f}x" for each in larger)
    yield "20 passes on 200,000 x 32, k = 20; ten times the n, d, k, starts", ratios
    yield (
        "the same against a tenth of the n, which fits the cache",
        f"{base / time(20_000):.1f}x",
    )


def many_clusters(folder: Path | None) -> Lines:
    X = blobs(200_000, 10, 500, 1)
    for name, model in (
        ("PROCLUS", PROCLUS()),
        ("rough k-means", RoughKMeans()),
        ("`hk-divisive`", HKMeans()),
        ("fuzzy c-means, 50 passes", FuzzyCMeans(max_iter=50)),
        ("ORCLUS, one start in 5 dimensions", ORCLUS(subspace_dim=5, starts=1)),
    ):
        model.set_params(n_clusters=20, random_state=0).fit(X[:3000])
        time = seconds(lambda model=model: model.set_params(n_clusters=500).fit(X))
        yield f"blobs 200,000 x 10, k = 500, two cores: {name}", f"{time:.1f} s"


def known_optima(folder: Path | None) -> Lines:
    if not folder:
        return
    known, missed, slowest = pd.read_csv(folder / "lowest-sse.csv"), [], 0.0
    for name, k, lowest in known[["dataset", "k", "lowest_sse"]].itertuples(index=False):
        X = builtin(name) if name == "iris" else points(folder, name)
        model = SwapKMeans(k, effort=HIGH_EFFORT, random_state=0)
        slowest = max(slowest, seconds(lambda model=model, X=X: model.fit(X)))
        if model.inertia_ > lowest * 1.0001:
            missed.append(f"{name} at k = {k} by {model.inertia_ / lowest - 1:.2%}")
    result = f"{len(known) - len(missed)} of {len(known)}, the slowest in {slowest:.1f} s"
    what = f"`swap-kmeans`, effort {HIGH_EFFORT}: within 0.01% of the lowest known SSE"
    yield what, "; not ".join([result, *missed])


MEASURES = [start_up, runner, memory, growth, many_clusters, known_optima]
