"""How a measure is named, and its values written, in every table, figure and sentence."""

from collections.abc import Callable

from kmbench.report.blocks import formatter, rounded
from kmbench.stats.measures import Measure

Writer = Callable[[float], str]

_FACTORS = {"": 1, "%": 100, "ms": 1e3}  # from the stored value to the unit
_SUFFIXES = {"": "", "%": "%", "ms": " ms"}


def factor(measure: Measure) -> float:
    return _FACTORS[measure.unit]


def name(measure: Measure, average: str = "") -> str:
    """Return "Accuracy" or, with a word for its average, "Mean accuracy"."""
    text = f"{average} {measure.title}".strip()
    return text[:1].upper() + text[1:]


def heading(measure: Measure, average: str = "") -> str:
    """Return the name with its unit, to stand over bare numbers."""
    return name(measure, average) + (f" ({measure.unit})" if measure.unit else "")


def number(measure: Measure, sign: str = "") -> Writer:
    """Return a function that writes a value in the measure's unit. A `sign` of "+" shows it."""
    if measure.digits is None:
        return lambda value: rounded(value * factor(measure), sign)
    return formatter(f"{{:{sign}z{measure.digits}}}", factor(measure))


def amount(measure: Measure) -> Writer:
    """Return a function that writes a value and its unit."""
    write = number(measure)
    return lambda value: write(value) and write(value) + _SUFFIXES[measure.unit]
