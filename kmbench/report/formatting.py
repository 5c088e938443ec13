"""Formatting of numbers, ranges and lists of names, for tables and sentences."""

from collections.abc import Callable, Sequence
from math import isnan

MAX_LISTED_NAMES = 4  # in one sentence
_ROUNDING_ERROR = 1e-12

Formatter = Callable[[float], str]


def formatter(pattern: str, scale: float = 1) -> Formatter:
    """Return a function that formats a number with this pattern, and NaN as an empty cell."""
    return lambda value: "" if isnan(value) else pattern.format(value * scale)


def signed(digits: str, scale: float = 1) -> Formatter:
    """Return a formatter of differences, which shows the sign.

    A small difference gets more digits, so that a limit which excludes zero never prints as 0."""
    write, write_small = formatter(f"{{:+z{digits}}}", scale), formatter("{:+.1g}", scale)

    def write_signed(value: float) -> str:
        hides_sign = write(value) == write(0) and abs(value * scale) > _ROUNDING_ERROR
        return write_small(value) if hides_sign else write(value)

    return write_signed


whole = formatter("{:,.0f}")
percent = formatter("{:z.1%}")
decimals = formatter("{:z.3f}")
precise = formatter("{:z.6g}")
p_value = formatter("{:.2g}")


def rounded(value: float, sign: str = "") -> str:
    """Format a number with three significant digits, or as an integer from 100 to 1e15."""
    digits = ",.0f" if 100 <= abs(value) < 1e15 else ".3g"
    return formatter(f"{{:{sign}z{digits}}}")(value)


def span(low: float, high: float, write: Formatter, between: str = " to ") -> str:
    """Format a range, or one number if both limits are formatted identically."""
    return write(low) if write(low) == write(high) else write(low) + between + write(high)


def with_interval(value: float, low: float, high: float, write: Formatter) -> str:
    """Format a value, followed by its interval unless that is unknown or has no width."""
    limits = span(low, high, write)
    return write(value) if limits in ("", write(value)) else f"{write(value)} ({limits})"


def listed(names: Sequence[str], limit: int = MAX_LISTED_NAMES) -> str:
    """Join names for a sentence, as in "a, b and c". A long list is abbreviated."""
    if len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1} others"]
    comma = "; " if any(", " in name for name in names) else ", "
    return " and ".join(filter(None, [comma.join(names[:-1]), names[-1]]))
