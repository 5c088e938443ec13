"""Time kmbench beside its peers. A whole run rewrites the tables in docs/performance.md."""

import argparse
import os
import platform
import re
import sys
import warnings
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import clustering, commands, fits, peers, reading, scale, seedings
from benchmarks.timing import Outcome, hold

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
HEADER = """| Work | Peer | kmbench, ms | Peer, ms | Speed-up | Cost ratio |
|---|---|--:|--:|--:|--:|"""


def line(outcome: Outcome) -> str:
    if outcome.skipped:
        return f"| {outcome.work} | {outcome.peer} | | skipped: {outcome.skipped} | | |"
    speedup = outcome.theirs / outcome.ours
    ours, theirs, ratio = (
        f"{float(f'{value:.3g}'):,g}"
        for value in (1e3 * outcome.ours, 1e3 * outcome.theirs, speedup)
    )
    cost = "" if outcome.cost_ratio is None else f"{outcome.cost_ratio:.4f}"
    cells = outcome.work, outcome.peer, ours, theirs, f"{ratio}x", cost
    return f"| {' | '.join(cells)} |"


def blas_kernels(owner: str = "") -> set[str]:
    """The kernels that the loaded copies of OpenBLAS run, or those of one package's copy."""
    pools = [pool for pool in threadpool_info() if pool["internal_api"] == "openblas"]
    return {pool["architecture"] for pool in pools if owner in pool["filepath"]}


def machine() -> str:
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"))[0]
    installed = [*map(metadata.distribution, ["numpy", "scipy", "numba", "scikit-learn", "pandas"])]
    installed += sorted(metadata.distributions(path=peers.PATHS), key=lambda each: each.name)
    return (
        f"Measured on {processor}, {os.cpu_count()} cores, {platform.system()}, BLAS kernel "
        f"{', '.join(sorted(blas_kernels()))}, Python {platform.python_version()}, "
        + ", ".join(f"{each.name} {each.version}" for each in installed)
        + "."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of point sets (docs/performance.md)")
    parser.add_argument("--only", default="", help="a pattern for the sections or work to time")
    options = parser.parse_args()
    peers.install()
    sys.path += peers.PATHS
    # faiss has an old OpenBLAS of its own, which runs its slowest kernel on a CPU that is newer.
    for kernel in blas_kernels("numpy"):
        os.environ.setdefault("OPENBLAS_CORETYPE", kernel)
    with suppress(ImportError):
        import_module("faiss")  # now, so that the thread limits reach its own libraries
    warnings.simplefilter("ignore")
    lines = []

    def emit(text: str) -> None:
        print(text, flush=True)
        lines.append(text)

    emit(machine())
    for section in (
        fits.SECTIONS
        + commands.SECTIONS
        + clustering.SECTIONS
        + reading.SECTIONS
        + seedings.SECTIONS
    ):
        heading = f"\n### {section.__doc__}\n\n{HEADER}"
        for contest in section(options.data):
            if re.search(options.only, f"{section.__name__} {contest.work}"):
                with threadpool_limits(contest.threads):
                    emit("\n".join(filter(None, [heading, *map(line, hold(contest))])))
                heading = ""
    heading = "\n### Time, memory and growth\n\n| Measure | Result |\n|---|--:|"
    for measure in scale.MEASURES + clustering.MEASURES:
        if re.search(options.only, measure.__name__):
            for cells in measure(options.data):
                emit("\n".join(filter(None, [heading, f"| {' | '.join(cells)} |"])))
                heading = ""
    if not options.only:
        start, end = "<!-- measured -->", "<!-- /measured -->"
        before, _, after = re.split(f"{start}|{end}", PAGE.read_text("utf-8"))
        PAGE.write_text("\n".join([before + start, *lines, end + after]), "utf-8")


if __name__ == "__main__":
    main()
