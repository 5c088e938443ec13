"""`Method`: a clustering method with its parameters.

Built-in methods, scikit-learn's clusterers and plug-ins all have this type."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import (
    Init,
    NameOrCentres,
    Parameters,
    Precondition,
    Seeding,
    StartsCallback,
    given_centres,
)
from kmbench.core.trials import Fit, Trials
from kmbench.errors import InputError, unknown
from kmbench.validation import Declared, validate, validate_value

StartCount = Annotated[int, Field(ge=1, le=10**6)]


@dataclass(frozen=True, eq=False)
class MethodDefinition:
    """A method without values for its parameters. `register` takes these fields as keywords."""

    name: str
    function: Callable[..., Trials]  # takes (problem, k, seeds, **parameters)
    declared: Declared  # the parameters, with their types and defaults
    load: Callable[[], "Method"]  # picklable; returns the method at its defaults in any process
    summary: str = ""
    source: str = ""
    batched: bool = False  # its trials share work, or are too fast to be timed one by one
    compiled: bool = False  # it spends its time in kernels, which release the GIL
    shared_stage: str | None = None  # names a stage that it has in common with other methods
    # Whether it uses no random numbers, apart from those of its `init`.
    deterministic: bool | Callable[[Parameters], bool] = False
    chooses_k: Callable[[Parameters], bool] | None = None  # whether it ignores the given k
    all_features: bool | Callable[[Parameters], bool] = False  # it needs the original features
    # {parameter: (other, values)}: it has an effect only if the other has one of these values.
    only_if: Mapping[str, tuple[str, Sequence[Any]]] = field(default_factory=dict)
    precondition: Precondition | None = None
    external_code: str | None = None  # identifies a plug-in's code

    @cached_property
    def takes_init(self) -> bool:
        return "init" in self.declared and self.declared["init"].annotation is Init

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return defaults_of(self.declared)


def defaults_of(declared: Declared) -> dict[str, Any]:
    """Return the default of each parameter that has one."""
    return {name: each.default for name, each in declared.items() if each.default is not each.empty}


@dataclass(frozen=True, eq=False, repr=False)
class Method:
    """A MethodDefinition with the user's values for its parameters."""

    definition: MethodDefinition
    seedings: Mapping[str, Seeding]  # those that `init` may name
    given: Parameters = field(default_factory=dict)
    # The number of starts of which the runner keeps the best. It stays 1 if the method or its
    # seeding has a parameter of this name, as scikit-learn's clusterers do.
    n_init: int = 1

    def __repr__(self) -> str:
        return f"Method({self.name!r}, {dict(self.given)})"

    def __reduce__(self) -> tuple[Any, ...]:
        seedings = {self.seeding.name: self.seeding} if self.seeding else {}
        return _unpickle_method, (self.definition.load, seedings, {**self.given, **self._restarts})

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def summary(self) -> str:
        return self.definition.summary

    @property
    def source(self) -> str:
        return self.definition.source

    @property
    def parameters(self) -> dict[str, Any]:
        """The values in effect, defaults included. Those that have no effect are left out."""
        values = {name: value for name, value in self._values.items() if self._has_effect(name)}
        return values | self._restarts

    @property
    def changed_parameters(self) -> dict[str, Any]:
        """The values that differ from the defaults."""
        defaults = self.definition.defaults
        if self.seeding:
            defaults = {**defaults, **defaults_of(self.seeding.declared)}
        changed = {
            name: self._values[name]
            for name in self.given
            if not (name in defaults and np.array_equal(self._values[name], defaults[name]))
        }
        return changed | self._restarts

    @property
    def uses_defaults(self) -> bool:
        """Whether every parameter has its default value, given or not."""
        return not self.changed_parameters

    @property
    def _restarts(self) -> dict[str, int]:
        return {"n_init": self.n_init} if self.n_init > 1 else {}

    @property
    def deterministic(self) -> bool:
        """Whether all seeds give the same result, so that one trial is enough."""
        if self.seeding and not self.seeding.deterministic:
            return False
        rule = self.definition.deterministic
        return rule(self._values) if callable(rule) else rule

    @property
    def chooses_k(self) -> bool:
        rule = self.definition.chooses_k
        return rule is not None and rule(self._values)

    @property
    def batched(self) -> bool:
        return self.definition.batched

    @property
    def compiled(self) -> bool:
        return self.definition.compiled and (not self.seeding or self.seeding.compiled)

    @property
    def external_code(self) -> str | None:
        """The identifier of the plug-in code that it runs, or None if there is none."""
        return self.seeding.external_code if self.seeding else self.definition.external_code

    def runs_as(self, problem: Problem) -> str:
        """Return the kind of implementation, and whether it runs on reduced coordinates.

        The times of two methods are comparable only if they agree in this."""
        rule = self.definition.all_features
        all_features = rule(self._values) if callable(rule) else rule
        code = "scikit-learn" if self.source == "scikit-learn" else "compiled"
        if self.external_code:
            code = "plug-in start" if self.seeding else "plug-in"
        if all_features or not problem.reduced:
            return code
        partly = self.seeding and self.seeding.all_features
        return f"{code}, partly reduced" if partly else f"{code}, reduced"

    def configure(self, given: Parameters) -> "Method":
        """Return the method with these parameters, and the defaults for all others."""
        method = Method(self.definition, self.seedings, dict(given))
        parts = filter(None, [self.definition, method.seeding])
        if "n_init" in given and not any("n_init" in part.declared for part in parts):
            others = {name: value for name, value in given.items() if name != "n_init"}
            n_init = validate_value(StartCount, given["n_init"], "n_init", f"{self.name}: ")
            method = Method(self.definition, self.seedings, others, n_init)
        _ = method._values  # validates them
        if method.n_init > 1 and method.deterministic:
            message = f"{self.name}: n_init has no effect, because the method is deterministic"
            raise InputError(message, key="n_init")
        for name in method.given:
            if not method._has_effect(name):
                other, values = self.definition.only_if[name]
                wanted = " or ".join(map(_as_in_config, values))
                message = f"{self.name}: {name} has no effect unless {other} is {wanted}"
                raise InputError(message, key=name)
        return method

    def check(self, problem: Problem, k: int) -> None:
        """Raise InputError if the method cannot run on this data."""
        problem.require_distinct(1 if self.chooses_k else k)
        for part in self.definition, self.seeding:
            if part and part.precondition:
                part.precondition(problem, k, self._values)

    def fit(
        self, problem: Problem, k: int, seeds: np.ndarray, callback: StartsCallback | None = None
    ) -> Trials:
        """Return one run for each seed. Call `check` first. `callback` receives the starts."""
        arguments = self._arguments
        if callback and self.seeding:
            arguments = arguments | {"init": arguments["init"]._replace(callback=callback)}
        return self.definition.function(problem, k, seeds, **arguments)

    @cached_property
    def _init(self) -> str | np.ndarray:
        """The value of `init`: a seeding's name, or centres."""
        if "init" not in self.given:
            return self.definition.defaults["init"]
        return validate_value(NameOrCentres, self.given["init"], "init", f"{self.name}: ")

    @cached_property
    def seeding(self) -> Seeding | None:
        """The seeding in effect, or None if the method takes no `init`."""
        if not self.definition.takes_init:
            return None
        if isinstance(self._init, np.ndarray):
            return given_centres(self._init)
        if self._init not in self.seedings:
            message = f"{self.name}: init: {unknown('seeding', self._init, self.seedings)}"
            raise InputError(message, key="init")
        return self.seedings[self._init]

    @cached_property
    def _values(self) -> dict[str, Any]:
        """Every parameter of the method and of its seeding, validated."""
        declared = self.definition.declared
        values = dict(self.definition.defaults)
        if self.seeding:
            self._check_names(self.seeding)
            declared = {**declared, **self.seeding.declared}
            values |= defaults_of(self.seeding.declared) | {"init": self._init}
        # Defaults are not validated, because they may break the type, as in `limit: int = None`.
        changed = {
            name: value
            for name, value in self.given.items()
            if not (name in values and value is values[name])
        }
        if self.seeding:
            changed.pop("init", None)
        return values | validate(declared, changed, self.name)

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        """The function's keyword arguments: a seeding's parameters go inside `init`."""
        arguments = dict(self._values)
        if self.seeding:
            own = {name: arguments.pop(name) for name in self.seeding.declared}
            arguments["init"] = Init(self.seeding, own)
        return arguments

    def _check_names(self, seeding: Seeding) -> None:
        """Reject a parameter that is shared with the seeding, or belongs to another seeding."""
        if shared := seeding.declared.keys() & self.definition.declared.keys():
            raise InputError(
                f"{self.name} and the seeding {seeding.name} both have the parameter "
                f"{min(shared)!r}; rename the seeding's parameter",
                key="init",
            )
        for name in self.given.keys() - self.definition.declared.keys() - seeding.declared.keys():
            if owners := [key for key, other in self.seedings.items() if name in other.declared]:
                message = f"{self.name}: {name} has no effect unless init is {' or '.join(owners)}"
                raise InputError(message, key=name)

    def _has_effect(self, name: str) -> bool:
        if name not in self.definition.only_if:
            return True
        other, values = self.definition.only_if[name]
        return self._values[other] in values


def _as_in_config(value: Any) -> str:
    if value is None:
        return "left out"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _unpickle_method(
    load: Callable[[], Method], seedings: dict[str, Seeding], given: Parameters
) -> Method:
    method = load()
    return Method(method.definition, {**method.seedings, **seedings}).configure(given)


def trial_by_trial(function: Callable[..., Fit]) -> Callable[..., Trials]:
    """Adapt `function(problem, k, rng, **parameters) -> Fit` to take a batch of seeds."""

    def fit(problem: Problem, k: int, seeds: np.ndarray, /, **parameters: Any) -> Trials:
        generators = map(np.random.default_rng, seeds)
        return Trials.of([function(problem, k, rng, **parameters) for rng in generators])

    return fit
