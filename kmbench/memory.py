"""How much memory this process can still allocate."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from kmbench.errors import InputError

_CGROUP = Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the folder, the file that holds the limit, and
# the entry of memory.stat that counts the memory which cannot be reclaimed.
_CGROUP_FILES = ("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")


def available_memory() -> int:
    """Return the bytes available within the limits of the machine, the container and `ulimit`."""
    amounts = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for resource, amount in (psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                amounts.append(limit - amount)
        for folder, limit_file, entry in _CGROUP_FILES:
            with suppress(OSError, ValueError):  # there is no such group, or its limit is "max"
                limit = int((_CGROUP / folder / limit_file).read_bytes())
                words = (_CGROUP / folder / "memory.stat").read_bytes().decode().split()
                amounts.append(limit - int(words[words.index(entry) + 1]))
    return max(min(amounts), 0)


def require_available(size: float, what: str, remedy: str) -> None:
    """Raise InputError unless `size` bytes of memory are available for `what`."""
    if size > (available := available_memory()):
        raise InputError(
            f"{what} needs about {format_size(size)} of memory, but only "
            f"{format_size(available)} is available; {remedy}"
        )


def format_size(size: float) -> str:
    """Return a number of bytes in megabytes or gigabytes."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
