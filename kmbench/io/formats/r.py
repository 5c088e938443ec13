"""Read R's .rds, .rda and .RData files.

The rdata library parses the file, but its conversion is not used. That conversion loses the names
of vectors and repeated column names, and it reads an object of an unknown class as plain numbers.
"""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata import conversion, parser
from rdata.parser import RObjectType
from scipy import sparse

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.decoding import scan_size
from kmbench.io.formats.variables import convert_numeric_columns, find_variables, from_variables
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import frame_table, matrix_table, to_strings
from kmbench.numerics.matrices import check_cells

MAX_R_BYTES = 2 * 2**30  # decompressed; the parser needs three times this much memory

_COMPRESSION_BY_MAGIC = {b"\x1f\x8b": ".gz", b"BZ": ".bz2", b"\xfd7": ".xz"}
# Classes whose values are plain numbers. The last few add only a unit or a label.
_PLAIN_CLASSES = {"AsIs", "array", "matrix", "table", "xtabs", "ts", "mts", "numeric", "integer"}
_PLAIN_CLASSES |= {"double", "difftime", "units", "labelled", "haven_labelled", "vctrs_vctr"}


def _expand_sequence(kind: bytes, state: Any) -> Any:
    """Expand a sequence such as 1:1e9, which R saves compactly, after checking its length."""
    check_cells(int(state.value[0]))
    return parser.DEFAULT_ALTREP_MAP[kind](state)


_EXPANDERS = dict(parser.DEFAULT_ALTREP_MAP) | {
    kind: partial(_expand_sequence, kind) for kind in (b"compact_intseq", b"compact_realseq")
}


def read_r(path: Path, options: FileOptions) -> RawTable:
    with path.open("rb") as file:
        scan_size(path, _COMPRESSION_BY_MAGIC.get(file.read(2), ""), MAX_R_BYTES)
    data = parser.parse_file(path, altrep_constructor_dict=_EXPANDERS)
    converter = _Converter(data.extra.encoding or "utf-8")
    saved = converter(data.object)  # an .rda file gives its objects by name
    if not isinstance(saved, Mapping):
        saved = {path.stem: saved}
    elif options.table is None and isinstance(saved.get(path.stem), Mapping):
        saved = saved[path.stem]  # by convention, the main object is named after the file
    variables = dict(find_variables(saved))
    if converter.unsupported_class and not any(each.is_matrix for each in variables.values()):
        raise InputError(
            f"R objects of class {converter.unsupported_class} are not supported; extract the "
            "matrix with as.matrix(x), exprs(x), assay(x) or GetAssayData(x), and save that"
        )
    return from_variables(variables, options)


class _Converter:
    """Converts an R object to a Series, a DataFrame, a RawTable (a matrix) or a dict (a list)."""

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding
        self.unsupported_class = ""  # the last S4 class that was skipped, which is the outermost

    def __call__(self, node: Any) -> Any:
        match node.info.type:
            case RObjectType.REF:
                return self(node.referenced_object)
            case RObjectType.SYM:
                return self(node.value)
            case RObjectType.CHAR:
                return conversion.convert_char(node, default_encoding=self.encoding)
            case RObjectType.LIST:
                return conversion.convert_list(node, self)
            case RObjectType.STR:
                strings = np.array([self(each) for each in node.value], object)
                return _array(strings, self._attributes(node))
            case RObjectType.LGL | RObjectType.INT | RObjectType.REAL | RObjectType.CPLX:
                return _array(node.value, self._attributes(node))
            case RObjectType.VEC:
                return _list([self(each) for each in node.value], self._attributes(node))
            case RObjectType.S4:
                return self._s4(self._attributes(node))
        return None  # NULL, functions, environments and the like

    def _attributes(self, node: Any) -> Mapping[str, Any]:
        return conversion.convert_attrs(node, self)

    def _s4(self, slots: Mapping[str, Any]) -> RawTable | None:
        """Convert a general double, logical or pattern matrix of the R package Matrix."""
        if not re.fullmatch("[dln]g[CRTe]Matrix", kind := slots["class"].iloc[0]):
            self.unsupported_class = kind
            return None
        shape = tuple(slots["Dim"])
        i, j, starts = (np.asarray(slots.get(name, ())) for name in "ijp")
        values = np.ones(max(i.size, j.size))
        if "x" in slots:
            values = slots["x"].to_numpy(float, na_value=np.nan)
        match kind[2]:
            case "C":
                matrix = sparse.csc_array((values, i, starts), shape)
                matrix.check_format()
            case "R":
                matrix = sparse.csr_array((values, j, starts), shape)
                matrix.check_format()
            case "T":
                matrix = sparse.coo_array((values, (i, j)), shape)
            case _:
                matrix = values.reshape(shape, order="F")
        row_ids, header = _dimnames(slots["Dimnames"])
        return matrix_table(matrix, header=header, row_ids=row_ids)


def _array(values: np.ndarray, attributes: Mapping[str, Any]) -> pd.Series | RawTable | None:
    """Convert a vector or matrix to the type that its R class declares."""
    classes = set(attributes.get("class", ())) - _PLAIN_CLASSES
    if "factor" in classes:
        values = np.array([None, *attributes["levels"]], object)[np.ma.filled(values, 0)]
    elif "integer64" in classes:  # the doubles hold the bits of integers, and the minimum means NA
        values = np.ma.masked_equal(values.view(np.int64), np.iinfo(np.int64).min)
    elif classes & {"Date", "POSIXct"}:
        unit = "D" if "Date" in classes else "s"
        times = np.ma.filled(values.astype(float), np.nan).astype(f"datetime64[{unit}]")
        values = np.where(np.isnat(times), "", times.astype(str)).astype(object)
    elif classes and values.dtype != object:
        values = np.full(len(values), None)  # an unknown class must not be read as numbers
    shape = tuple(attributes.get("dim", ()))
    if len(shape) > 2:
        return None
    if len(shape) == 2:
        if np.ma.is_masked(values):
            values = np.ma.filled(values.astype(float), np.nan)
        matrix = np.asarray(values).reshape(shape, order="F")
        row_ids, header = _dimnames(attributes.get("dimnames"))
        if matrix.dtype == object:
            return frame_table(convert_numeric_columns(pd.DataFrame(matrix, row_ids, header)))
        return matrix_table(matrix, header=header, row_ids=row_ids)
    names = attributes.get("names")
    vector = pd.Series(np.asarray(values), None if names is None else to_strings(names))
    if np.ma.is_masked(values):
        vector = vector.convert_dtypes().mask(np.ma.getmaskarray(values))
    return vector


def _list(items: list[Any], attributes: Mapping[str, Any]) -> pd.DataFrame | dict[str, Any]:
    given = to_strings(attributes["names"]) if "names" in attributes else [""] * len(items)
    if "data.frame" not in set(attributes.get("class", ())):
        names = [
            name if name and given.count(name) == 1 else f"{name}[[{number}]]"
            for number, name in enumerate(given, 1)
        ]
        return dict(zip(names, items, strict=True))
    row_names = attributes["row.names"]
    is_automatic = row_names.isna().any()  # stored as NA and the number of rows
    count = abs(row_names.iloc[1]) if is_automatic else len(row_names)
    columns = []
    for name, item in zip(given, items, strict=True):
        # A column that is itself a matrix.
        if isinstance(item, RawTable) and not item.is_text.any():
            block = pd.DataFrame(item.numbers(slice(None), slice(None)), columns=item.header)
            columns.append(block.add_prefix(f"{name}."))
        else:
            cells = item.array if isinstance(item, pd.Series) else [None] * count
            columns.append(pd.Series(cells, name=name))
    frame = pd.concat(columns, axis=1) if columns else pd.DataFrame(index=range(count))
    is_row_numbers = is_automatic or row_names.tolist() == list(range(1, count + 1))
    return frame if is_row_numbers else frame.set_axis(to_strings(row_names))


def _dimnames(names: Mapping[str, Any] | None) -> list[list[str] | None]:
    """Return the row names and the column names of a matrix."""
    if not names:
        return [None, None]
    return [None if axis is None else to_strings(axis) for axis in names.values()]
