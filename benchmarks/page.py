"""Format timings as Markdown tables, and replace sections of docs/performance.md."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from statistics import fmean, median

from benchmarks.timing import Job, Timings, measure

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
START, END = "<!-- measured -->", "<!-- /measured -->"


def timing_table(jobs: Iterable[Job]) -> Iterator[str]:
    """Measure the jobs one after another, and yield the lines of their table."""
    yield "| Job | kmbench, s | Peer | Peer, s | Speed-up | Cost ratio |"
    yield "|---|--:|---|--:|--:|--:|"
    for job in jobs:
        timings = measure(job)
        for title in job.kmbench:
            ours = timings[title]
            comparisons = [[peer, *_comparison(ours, timings.get(peer))] for peer in job.peers]
            for cells in comparisons or [["", "", "", ""]]:
                yield f"| {' | '.join([title, _time(ours), *cells])} |"


def _comparison(ours: Timings, peer: Timings | None) -> list[str]:
    """Return the cells for the peer's time, the speed-up and the cost ratio."""
    if peer is None:
        return ["not installed", "", ""]
    speed_up = median(peer.seconds) / median(ours.seconds)
    cost_ratio = f"{fmean(ours.costs) / fmean(peer.costs):.4f}" if ours.costs else ""
    return [_time(peer), f"{speed_up:.3g}x", cost_ratio]


def _time(timings: Timings) -> str:
    """Return the median time, with half the range of the rounds as a percentage of it."""
    seconds = timings.seconds
    if len(seconds) == 1:
        return f"{seconds[0]:.3g} (one run)"
    spread = (max(seconds) - min(seconds)) / 2 / median(seconds)
    return f"{median(seconds):.3g} ±{spread:.0%}"


def replace_sections(
    text: str, new_sections: Mapping[str, str], titles: Iterable[str], preamble: str
) -> str:
    """Return the page with the bodies of `new_sections`, which are keyed by title, written in.

    The result has the sections named in `titles`, in that order, after `preamble`. A section that
    was not measured again keeps its text."""
    before, measured, after = re.split(f"{START}|{END}", text)
    _, *parts = re.split(r"^### (.*)$", measured, flags=re.MULTILINE)
    bodies = {**dict(zip(parts[::2], parts[1::2], strict=True)), **new_sections}
    sections = [f"### {title}\n\n{bodies[title].strip()}" for title in titles if title in bodies]
    return "\n".join([before + START, "\n\n".join([preamble, *sections]), END + after])
