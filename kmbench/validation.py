"""Validation of a user's values against the annotations of a function."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from kmbench.errors import InputError, unknown

Declared = Mapping[str, inspect.Parameter]
Count = Annotated[int, Field(ge=1, le=10**9)]

MAX_LISTED = 100_000  # the length of a range or an array that is converted to a list

_PYDANTIC_CONFIG = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)


def declared_by(function: Callable[..., Any], skip: int = 0) -> dict[str, inspect.Parameter]:
    """Return the parameters after the first `skip` that can be passed by name."""
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())[skip:]
    by_name = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return {each.name: each for each in parameters if each.kind in by_name}


def validate(
    declared: Declared, given: Mapping[str, Any], owner: str = "", noun: str = "parameter"
) -> dict[str, Any]:
    """Return the given values, converted to their declared types. Defaults are not filled in.

    An error's message starts with `owner`, and its `key` is the name at fault."""
    prefix = f"{owner}: " if owner else ""
    values = {}
    for name, value in given.items():
        if name not in declared:
            raise InputError(prefix + unknown(noun, name, declared), key=name)
        values[name] = validate_value(declared[name].annotation, value, name, prefix)
    for name, parameter in declared.items():
        if name not in values and parameter.default is parameter.empty:
            raise InputError(f"{prefix}the {noun} {name!r} is required", key=name)
    return values


def validate_value(annotation: Any, value: Any, name: str, prefix: str = "") -> Any:
    """Return one value as its annotated type: "3" and 3.0 are the number 3, but `true` is not."""
    if annotation is inspect.Parameter.empty:
        return value
    if isinstance(value, np.generic):
        value = value.item()
    try:
        return _adapter(annotation).validate_python(value, strict=isinstance(value, bool) or None)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "should", 1)
        reason = reason.removeprefix("Value error, ").partition(", unable to parse")[0]
        subject = name if reason.startswith("should") else f"{name}:"
        raise InputError(f"{prefix}{subject} {reason}, not {value!r}", key=name) from None


def as_list_or_value(value: Any) -> Any:
    """Return a tuple, a range or a one-dimensional array as a list, and other values unchanged."""
    if isinstance(value, range) or (isinstance(value, np.ndarray) and value.ndim == 1):
        if len(value[MAX_LISTED:][:1]):  # the length of a whole range can overflow
            raise InputError(f"a list may have at most {MAX_LISTED:,} values")
        return list(value) if isinstance(value, range) else value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _adapter(annotation: Any) -> TypeAdapter:
    try:
        return _cached_adapter(annotation)
    except TypeError:  # an annotation that cannot be hashed
        return _cached_adapter.__wrapped__(annotation)


# An adapter takes longer to build than a small fit takes to run.
@lru_cache(maxsize=512)
def _cached_adapter(annotation: Any) -> TypeAdapter:
    # pydantic rejects a config for a bare model or dataclass, but accepts it for an annotated one.
    return TypeAdapter(Annotated[annotation, Field()], config=_PYDANTIC_CONFIG)


def summary(function: Callable[..., Any]) -> str:
    """Return the first line of a docstring, for `kmbench list`."""
    return (inspect.getdoc(function) or "").partition("\n")[0].rstrip(".")
