"""report.html and its figures: what every command's page has in common."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from kmbench.errors import InputError
from kmbench.report.blocks import Block, Section
from kmbench.validation import validate_value

# What to write beside the stored result: nothing, the tables, or those and the page.
Export = Literal["tables", "page"] | None


def exported_names(export: Export, tables: Iterable[str], out: str | Path | None) -> list[str]:
    """Return the names of the files that will be exported, as far as they are known in advance."""
    if validate_value(Export, export, "export") is None:
        return []
    if out is None:
        raise InputError("export needs a folder; give it as `out`")
    return [*tables, *(["report.html", "figures/any"] if export == "page" else [])]


def page_files(
    title: str, blocks: Sequence[Block], manifests: Sequence[Mapping[str, Any]]
) -> dict[str, bytes]:
    """Return report.html, which ends with each manifest, and the files of its figures."""
    from kmbench.report.html import as_yaml, html_files

    provenance = []
    for manifest in manifests:
        rest = {key: value for key, value in manifest.items() if key != "config"}
        provenance += [
            as_yaml(f"The config of {manifest['name']}", manifest["config"]),
            as_yaml(f"The data, versions and machine of {manifest['name']}", rest),
        ]
    return html_files(title, [*blocks, Section("Config and provenance", provenance)])
