"""report.html and the files of its figures, for every command that writes a page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import yaml

from kmbench.errors import InputError
from kmbench.report.blocks import Block, Code, LazyFigure, Section, walk
from kmbench.report.figures.rendering import render_all
from kmbench.store.default_folder import Output
from kmbench.validation import validate_value

# What to write beside the stored result: nothing, the tables, or the tables and the page.
Export = Literal["tables", "page"] | None


def exported_names(export: Export, tables: Iterable[str], out: Output | None) -> list[str]:
    """Return the names of the files that will be exported, as far as they are known in advance."""
    if validate_value(Export, export, "export") is None:
        return []
    if out is None:
        raise InputError("export needs a folder; give it as `out`")
    return [*tables, *(["report.html", "figures/any"] if export == "page" else [])]


def page_files(
    title: str, blocks: Sequence[Block], manifests: Sequence[Mapping[str, Any]], jobs: int | None
) -> dict[str, bytes]:
    """Draw the figures, and return their files and report.html, which ends with the manifests."""
    from kmbench.report.writers.html import html

    figures = [block for block, _ in walk(blocks) if isinstance(block, LazyFigure)]
    rendered = render_all(figures, jobs)
    provenance = Section("Config and provenance", list(map(_provenance, manifests)), folded=True)
    svgs = {name: formats["svg"] for name, formats in rendered.items()}
    files = {"report.html": html(title, [*blocks, provenance], svgs).encode()}
    for name, formats in rendered.items():
        files |= {f"figures/{name}.{suffix}": content for suffix, content in formats.items()}
    return files


def _provenance(manifest: Mapping[str, Any]) -> Section:
    """Return a result's config, followed by its data, versions and machine."""
    metadata = {key: value for key, value in manifest.items() if key != "config"}
    texts = [
        yaml.safe_dump(dict(each), sort_keys=False, allow_unicode=True, default_flow_style=None)
        for each in (manifest["config"], metadata)
    ]
    return Section(manifest["name"], list(map(Code, texts)))
