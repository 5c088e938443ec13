"""Time kmbench against its peers. A complete run rewrites the tables in docs/performance.md."""

import argparse
import os
import platform
import re
import sys
import warnings
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import commands, fits, optima, page, peers, seedings

# Each function yields the jobs of one section. `--only` matches the function's name.
SECTIONS = {
    "`KMeans.fit` on overlapping clusters": fits.overlap,
    "`KMeans.fit` on very wide data": fits.wide,
    "`KMeans.fit` to convergence, seeding included": fits.convergence,
    "`KMeans.fit` with sample weights": fits.weighted,
    "`KMeans.fit` on sparse TF-IDF data": fits.text,
    "`KMeans.predict`": fits.predict,
    "`KMeans.score`": fits.score,
    "`KMeans.transform`": fits.transform,
    "Many starts on a small data set": fits.restarts,
    "Other methods": fits.methods,
    "Seedings": seedings.seedings,
    "The first fit in a new environment": commands.first_fit,
    "`kmbench run`": commands.run,
    "`kmbench run` on a large array": commands.run_large,
    "`kmbench compare`": commands.compare,
    "`kmbench cluster`": commands.cluster,
    "Loading a large table": commands.loading,
}
LIBRARIES = "numpy", "scipy", "numba", "scikit-learn", "pandas"


def blas_kernels(package: str = "") -> set[str]:
    """Return the kernels that the loaded copies of OpenBLAS use, or that one package's uses."""
    pools = [pool for pool in threadpool_info() if pool["internal_api"] == "openblas"]
    return {pool["architecture"] for pool in pools if package in pool["filepath"]}


def load_peers() -> None:
    peers.install()
    sys.path += peers.PATHS
    # faiss bundles an old OpenBLAS, which falls back to its slowest kernel on a newer processor.
    for kernel in blas_kernels("numpy"):
        os.environ.setdefault("OPENBLAS_CORETYPE", kernel)
    # A thread limit reaches only the libraries that are already loaded.
    with suppress(ImportError):
        import_module("faiss")


def describe_machine() -> str:
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"))[0]
    return (
        f"Measured on {processor}, {os.cpu_count()} cores, {platform.system()}, "
        f"BLAS kernel {', '.join(sorted(blas_kernels()))}."
    )


def describe_versions() -> str:
    installed = [metadata.distribution(name) for name in LIBRARIES]
    installed += sorted(metadata.distributions(path=peers.PATHS), key=lambda each: each.name)
    packages = ", ".join(f"{each.name} {each.version}" for each in installed)
    return f"The latest run used Python {platform.python_version()}, {packages}."


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", help="run the sections whose name matches")
    parser.add_argument(
        "--write", action="store_true", help="with --only, replace those sections of the page"
    )
    parser.add_argument(
        "--data", type=Path, metavar="FOLDER", help="add the section `optima`, on these point sets"
    )
    options = parser.parse_args()

    # The tables are generators, so nothing is measured until their lines are read.
    tables = {(jobs.__name__, title): page.timing_table(jobs()) for title, jobs in SECTIONS.items()}
    if options.data:
        tables["optima", optima.TITLE] = optima.table(options.data)
    selected = [(name, title) for name, title in tables if re.search(options.only or "", name)]
    if not selected:
        parser.error(f"--only matches none of {', '.join(name for name, _ in tables)}")

    load_peers()
    warnings.simplefilter("ignore")
    for name, title in selected:
        print(f"\n### {title}\n")
        lines = []
        for line in tables[name, title]:
            print(line, flush=True)
            lines.append(line)
        if options.write or not options.only:
            section = {title: "\n".join([*lines, "", describe_machine()])}
            text = page.PAGE.read_text("utf-8")
            titles = [*SECTIONS, optima.TITLE]
            text = page.replace_sections(text, section, titles, describe_versions())
            page.PAGE.write_text(text, "utf-8")
    print(f"\n{describe_machine()}\n{describe_versions()}")


if __name__ == "__main__":
    main()
