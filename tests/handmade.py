"""Results built by hand, so that the right tables are known."""

import shutil

import numpy as np
import pandas as pd

from kmbench.benchmark.result import BenchmarkResult
from kmbench.core.result import DatasetInfo, MethodInfo, PlotData, Row
from kmbench.core.trials import Fit, Trials

HOSTILE = ["<b>x", "a_b%&", "$x$", "a|b", "=1+1", "[red]y", "\\input{z}#^~", "TNF\u03b1 é 中"]
TOTAL_SSE = 30  # of every data set here


def copy_folder(source, target, *ignored):
    """Copy a folder, apart from the names that match the patterns. Wine cannot run `copy2`."""
    ignore = shutil.ignore_patterns(*ignored)
    shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copy, dirs_exist_ok=True)


def row(label, *, dataset="toy", preprocess="none", k=2, name=None, parameters=None, **columns):
    """`columns` are those of the trials, but for `deterministic`, `notes`, and `subsamples`,
    which is the correct count on each half-sample."""
    parameters = parameters or {}
    method = MethodInfo(
        name=name or label,
        parameters=parameters,
        uses_defaults=not parameters,
        deterministic=columns.pop("deterministic", False),
        chooses_k="k_max" in parameters,
        start=None,
    )
    return {"data": (dataset, preprocess), "label": label, "k": k, "method": method, **columns}


def result(*rows, classes="AAAAAABBBB", names=None, builtin=True, name="test", seed=0, **config):
    """Trial 0 is each row's best. `classes=None` leaves the data without labels."""
    n = len(classes or names or range(10))
    values = np.random.default_rng(seed).normal(size=(n, 3))
    samples = list(names or map(str, range(n)))
    plot = PlotData(np.arange(n), values[:, :2], np.array([0.4, 0.3]), samples[:3], values)
    datasets = {
        key: DatasetInfo(
            name=key[0],
            pipeline=key[1],
            builtin=builtin,
            study=key[0].partition("-")[0],
            n_features=3,
            samples=samples,
            classes=classes and [*classes],
            sha256=str((seed, n, classes)),
            total_sse=TOTAL_SSE,
            plot=plot,
        )
        for key in (each["data"] for each in rows)
    }
    made = [_row(**each | {"data": datasets[each["data"]]}) for each in rows]
    manifest = {"name": name, "config": {"seed": 0, **config}, "versions": {"kmbench": "0"}}
    return BenchmarkResult(manifest, made)


def _row(data, label, k, method, notes=(), subsamples=(), **columns):
    n, table = len(data.samples), pd.DataFrame(columns)
    defaults = {"trial": table.index, "status": "ok", "k_found": k, "sse": 10.0}
    defaults |= {"seconds": 1e-3, "message": None, "correct": np.nan}
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    table["accuracy"] = table["correct"] / n
    ok = table["status"] == "ok"
    texts = {
        name: table.pop(name).to_numpy(object, na_value=None) for name in ("status", "message")
    }
    numbers = {name: table[name].where(ok | (name == "trial")).to_numpy(float) for name in table}
    best = Fit(np.arange(n) % k, history=np.array([20.0, 10.0]), notes=notes)
    trials = Trials(numbers | texts, {0: best} if ok[0] else {})
    count = len(subsamples)
    on_subsamples = {
        "resample": np.arange(count),
        "trial": np.zeros(count),
        "k_found": np.full(count, k),
    }
    resamples = Trials(on_subsamples | {"accuracy": np.array(subsamples) / (n / 2)})
    return Row(data, label, k, method, trials, resamples, np.nan)


def hostile():
    """Awkward names for samples, features, classes, rows and messages."""
    rows = [row(label, name="kmeans", correct=[5, 6, 7, 8, 8], notes=[label]) for label in HOSTILE]
    failing = row("dead", status=["error"] * 2, message="<script>\x1b[31m\nboom")
    return result(*rows, failing, classes=HOSTILE * 5, names=HOSTILE * 5)
