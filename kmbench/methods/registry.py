"""The built-in methods and seedings by name. Each module of `methods` registers its own."""

import pkgutil
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from kmbench.core.method import Method, MethodDefinition, trial_by_trial
from kmbench.core.seeding import Parameters, Seeding
from kmbench.errors import InputError, unknown
from kmbench.validation import Declared, declared_by

Function = TypeVar("Function", bound=Callable[..., Any])

_METHODS: dict[str, Method] = {}
_SEEDINGS: dict[str, Seeding] = {}


def register(
    name: str,
    summary: str,
    *,
    batched: bool = False,
    defaults: Parameters | None = None,
    declared: Declared | None = None,
    **traits: Any,
) -> Callable[[Function], Function]:
    """Register `function(problem, k, rng, **parameters) -> Fit` as a method.

    If `batched`, it is `function(problem, k, seeds, **parameters) -> Trials`. Its parameters are
    those of its signature, unless `declared`; `defaults` overrides theirs. `traits` are further
    fields of `MethodDefinition`."""

    def decorator(function: Function) -> Function:
        parameters = dict(declared or declared_by(function, skip=3))
        for key, default in (defaults or {}).items():
            parameters[key] = parameters[key].replace(default=default)
        fit = function if batched else trial_by_trial(function)
        load = partial(find, name)
        definition = MethodDefinition(
            name, fit, parameters, load, summary, batched=batched, **traits
        )
        _METHODS[name] = Method(definition, _SEEDINGS)
        return function

    return decorator


def register_seeding(name: str, summary: str, **traits: Any) -> Callable[[Function], Function]:
    """Register `function(problem, k, streams, **parameters) -> Starts` as a seeding.

    `traits` are further fields of `Seeding`."""

    def decorator(function: Function) -> Function:
        declared = declared_by(function, skip=3)
        load = partial(_find_seeding, name)
        _SEEDINGS[name] = Seeding(name, function, load, declared, summary, **traits)
        return function

    return decorator


@cache
def _import_methods() -> None:
    package = import_module("kmbench.methods")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        import_module(module.name)


def methods() -> Mapping[str, Method]:
    """Return every built-in method, at its defaults."""
    _import_methods()
    return _METHODS


def seedings() -> Mapping[str, Seeding]:
    """Return every built-in seeding."""
    _import_methods()
    return _SEEDINGS


def find(name: str) -> Method:
    """Return a built-in method, at its defaults."""
    if name not in methods():
        raise InputError(unknown("algorithm", name, sorted(methods())))
    return _METHODS[name]


def _find_seeding(name: str) -> Seeding:
    return seedings()[name]
