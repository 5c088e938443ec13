"""The name, unit and number format of a measure, as used in every table, figure and sentence."""

from kmbench.report.formatting import Formatter, formatter, rounded, signed
from kmbench.stats.measures import Measure

_FACTORS = {"": 1, "%": 100, "ms": 1e3}
_SUFFIXES = {"": "", "%": "%", "ms": " ms"}


def factor(measure: Measure) -> float:
    """Return the factor that converts a stored value to the measure's unit."""
    return _FACTORS[measure.unit]


def name(measure: Measure, average: str = "") -> str:
    """Return "Accuracy" or, given the kind of average, "Mean accuracy"."""
    text = f"{average} {measure.title}".strip()
    return text[:1].upper() + text[1:]


def heading(measure: Measure, average: str = "") -> str:
    """Return the name with its unit, as the heading of a column or an axis."""
    return name(measure, average) + (f" ({measure.unit})" if measure.unit else "")


def number(measure: Measure, sign: str = "") -> Formatter:
    """Return a formatter of values in the measure's unit. With "+", it always shows the sign."""
    if measure.digits is None:
        return lambda value: rounded(value * factor(measure), sign)
    if sign:
        return signed(measure.digits, factor(measure))
    return formatter(f"{{:z{measure.digits}}}", factor(measure))


def with_unit(measure: Measure) -> Formatter:
    """Return a formatter that appends the unit to the number."""
    write = number(measure)
    return lambda value: write(value) and write(value) + _SUFFIXES[measure.unit]
