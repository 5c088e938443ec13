"""Read GenePattern's GCT format, versions 1.2 and 1.3."""

from dataclasses import replace

import numpy as np

from kmbench.errors import InputError
from kmbench.io.infer.layout import expression_table
from kmbench.io.table import RawTable
from kmbench.io.text_cells import TextCells

MISSING_MARKERS = ("-666", "-666.0", "na")  # in the metadata of GCT 1.3


def read_gct(cells: TextCells, rows: np.ndarray) -> RawTable:
    """Return the table of a GCT file, given its cells and the positions of its non-empty rows."""
    second_line = " ".join(cells.text(rows[1:2], np.arange(4))[0])
    sizes = [int(size) for size in second_line.split() if size.isdecimal()]
    if len(sizes) not in (2, 4):
        raise InputError("the second line of a GCT file must give the numbers of rows and samples")
    genes, samples, gene_fields, sample_fields = [*sizes, 1, 0] if len(sizes) == 2 else sizes
    annotations = range(1, 1 + min(gene_fields, cells.widths.max()))
    table = expression_table(cells, rows[2], rows[3 + sample_fields :], 0, annotations)
    found = len(table.rows), len(table.columns) - 1 - gene_fields
    if found != (genes, samples):
        raise InputError(
            f"the GCT file declares {genes} rows and {samples} samples, but has {found[0]} rows "
            f"and {found[1]} samples"
        )
    lines = cells.text(rows[3 : 3 + sample_fields], table.columns)
    lines[np.isin(lines, MISSING_MARKERS)] = ""
    return replace(table, column_metadata={line[0]: line.tolist() for line in lines})
