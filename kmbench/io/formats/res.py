"""Read GenePattern's RES format, in which a column of detection calls follows each sample."""

from dataclasses import replace

import numpy as np

from kmbench.errors import InputError
from kmbench.io.infer.layout import expression_table
from kmbench.io.table import RawTable
from kmbench.io.text_cells import TextCells


def read_res(cells: TextCells, rows: np.ndarray) -> RawTable | None:
    """Return the table of a RES file, or None if it lacks the line with the number of rows."""
    # The line of sample descriptions may be empty, so the row count may be on either of two lines.
    for i in (1, 2):
        count = cells.text(rows[[i]], np.arange(1))[0, 0]
        if cells.n_filled[rows[i]] == 1 and count.isdecimal():
            body = rows[i + 1 :]
            if len(body) != int(count):
                raise InputError(f"the RES file declares {count} rows, but holds {len(body)}")
            table = expression_table(cells, rows[0], body, 1, [0, *range(3, cells.widths.max(), 2)])
            return replace(table, header=[name or "call" for name in table.header or []])
    return None
