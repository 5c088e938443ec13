"""Benchmark k-means algorithms. Each name is imported on first use, to keep start-up fast."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# __init__.pyi repeats these names for editors and type checkers.
_MODULES = {
    "Fit": "kmbench.core.trials",
    "InputError": "kmbench.errors",
    "Start": "kmbench.plugins.declare",
    "algorithm": "kmbench.plugins.declare",
    "cluster": "kmbench.clustering.api",
    "compare": "kmbench.benchmark.api",
    "load_dataset": "kmbench.data",
    "load_result": "kmbench.api",
    "lower_bound": "kmbench.optimum.api",
    "measure": "kmbench.plugins.declare",
    "predict": "kmbench.clustering.api",
    "run": "kmbench.benchmark.api",
    "seeding": "kmbench.plugins.declare",
    "write_report": "kmbench.api",
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return [*__all__, "estimators", "__version__"]


def __getattr__(name: str) -> Any:
    if name == "estimators":
        return import_module("kmbench.estimators")
    if name not in _MODULES:
        raise AttributeError(f"module 'kmbench' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
