"""Calling a function with room on Python's stack of frames.

CPython keeps frames in chunks of 16 kB, and returns a chunk to the system as soon as it is empty. A
busy loop that happens to lie at the end of one pays two system calls for each call that it makes.
Importing and compiling nest so deeply that some of their loops always do.
"""

from collections.abc import Callable
from typing import TypeVar

_SLOTS = 2**16  # a frame just over this size gets a chunk of twice the size

Result = TypeVar("Result")


def with_room(function: Callable[[], Result]) -> Result:
    """Return `function()`, whose frames go in the large chunk that this one's opens."""
    return function()


# The frame claims a huge stack of values, which it never uses.
with_room.__code__ = with_room.__code__.replace(co_stacksize=_SLOTS)
