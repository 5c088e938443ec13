"""The decorators by which users declare an algorithm, a seeding or a measure."""

import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from kmbench.errors import InputError
from kmbench.methods import registry
from kmbench.methods.registry import Function
from kmbench.stats.measures import is_reserved
from kmbench.validation import Declared, declared_by, validate_value

PluginKind = Literal["algorithm", "seeding", "measure"]

# A config gives these keys in the same mapping as an algorithm's parameters.
_CONFIG_KEYS = {"name", "label", "trials"}
_IMPLIED_TYPES = {bool: bool, int: int | float, float: float, str: str}


@dataclass(frozen=True)
class Start:
    """The result of a seeding that reports its own cost."""

    centres: Any  # k x features, or the indices of k samples
    distances: int | None = None  # point-to-centre distances evaluated
    seconds: float | None = None  # only if it times itself, as for an external program


@dataclass(frozen=True, eq=False)
class Declaration:
    """A user's function, with the options of its decorator."""

    kind: PluginKind
    name: str
    function: Callable[..., Any]
    deterministic: bool = False
    euclidean: bool = False
    measure_options: Mapping[str, Any] = field(default_factory=dict)  # see `user_measure`
    # Identifies a function declared in the running script, which has no file to hash.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def declared(self) -> Declared:
        """The function's parameters. An unannotated parameter has the type of its default."""
        declared = declared_by(self.function, skip=3)
        for name, each in declared.items():
            if each.annotation is each.empty:
                implied = _IMPLIED_TYPES.get(type(each.default), each.empty)
                declared[name] = each.replace(annotation=implied)
        return declared


Declarations = dict[tuple[PluginKind, str], Declaration]

in_script: Declarations = {}
_being_loaded: list[Declarations] = []  # innermost last


@contextmanager
def collecting() -> Iterator[Declarations]:
    """Collect the declarations made within the block, separately from the running script's."""
    _being_loaded.append({})
    try:
        yield _being_loaded[-1]
    finally:
        _being_loaded.pop()


def algorithm(
    name: str, *, deterministic: bool = False, euclidean: bool = False
) -> Callable[[Function], Function]:
    """Make `function(X, k, rng, **parameters)` an algorithm that configs can name.

    It returns a label for each row of X (-1 for an outlier), or a `kmbench.Fit`.
    A `deterministic` algorithm runs once, however many trials a config asks for. A `euclidean`
    algorithm uses only Euclidean geometry, so X may be reduced to fewer columns that preserve
    the distances between the samples."""
    return _decorator("algorithm", name, deterministic, euclidean)


def seeding(
    name: str, *, deterministic: bool = False, euclidean: bool = False
) -> Callable[[Function], Function]:
    """Make `function(X, k, rng, **parameters)` a seeding that `init` can name.

    It returns k centres with the columns of X, the indices of k rows of X, or a `kmbench.Start`.
    `deterministic` and `euclidean` are as for `algorithm`."""
    return _decorator("seeding", name, deterministic, euclidean)


def measure(
    name: str,
    *,
    better: Literal["higher", "lower"] = "higher",
    title: str | None = None,
    margin: float | None = None,
    subsamples: bool = False,
) -> Callable[[Function], Function]:
    """Make `function(X, labels, classes)` a measure that a config's `measure` can name.

    It returns a number for one trial. `labels` holds each sample's cluster from 0, or -1 for an
    outlier. `classes` holds each sample's class from 0, or is None for unlabelled data.

    `title` replaces the name in reports. `margin` is the smallest difference of practical
    importance, by default 1% of the mean. Differences are tested across random seeds or, with
    `subsamples`, across subsamples, as for the accuracy."""
    _require_name("measure", name)
    if is_reserved(name):
        raise InputError(f"{name!r} is a built-in measure or column; choose another name")
    options = {
        "name": name,
        "title": validate_value(str | None, title, "title") or name,
        "better": validate_value(Literal["higher", "lower"], better, "better"),
        "margin": validate_value(Annotated[float, Field(ge=0)] | None, margin, "margin"),
        "subsamples": validate_value(bool, subsamples, "subsamples"),
    }

    def declare(function: Function) -> Function:
        try:
            inspect.signature(function).bind("X", "labels", "classes")
        except TypeError:
            raise InputError(
                f"the measure {name} must take the arguments (X, labels, classes)"
            ) from None
        _register(Declaration("measure", name, function, measure_options=options))
        return function

    return declare


def _require_name(kind: PluginKind, name: object) -> None:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f'the {kind} needs a name, as in @kmbench.{kind}("my-{kind}")')


def _register(plugin: Declaration) -> None:
    key = plugin.kind, plugin.name
    # A script may declare a name again, as a notebook does when a cell is run twice.
    if _being_loaded and key in _being_loaded[-1]:
        raise InputError(
            f"the {plugin.kind} {plugin.name!r} is declared twice; rename one of the two"
        )
    (_being_loaded[-1] if _being_loaded else in_script)[key] = plugin


def _decorator(
    kind: PluginKind, name: str, deterministic: bool, euclidean: bool
) -> Callable[[Function], Function]:
    _require_name(kind, name)
    if name in (registry.methods() if kind == "algorithm" else registry.seedings()):
        raise InputError(f"{name!r} is a built-in {kind}; choose another name")

    def declare(function: Function) -> Function:
        signature = inspect.signature(function)
        try:
            signature.bind_partial("X", "k", "rng")
        except TypeError:
            raise InputError(
                f"the {kind} {name} must take (X, k, rng) before its parameters"
            ) from None
        if taken := sorted(_CONFIG_KEYS & signature.parameters.keys()):
            raise InputError(f"{name}: {taken[0]!r} is a reserved config key; rename the parameter")
        _register(Declaration(kind, name, function, deterministic, euclidean))
        return function

    return declare
