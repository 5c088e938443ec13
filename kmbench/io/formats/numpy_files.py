"""Read NumPy's .npy and .npz files, and SciPy's sparse .npz files. Nothing is unpickled."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.decoding import check_decompressed_size
from kmbench.io.formats.variables import Variable, as_table, from_variables
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import check_size, matrix_table


def read_npy(path: Path, options: FileOptions) -> RawTable:
    # A read-only mapping counts towards no limit on the memory that a process may allocate.
    return as_table(np.load(path, mmap_mode="r", allow_pickle=False))


def read_npz(path: Path, options: FileOptions) -> RawTable:
    with np.load(path, allow_pickle=False) as arrays:
        headers = {name: _npy_header(arrays.zip, name) for name in arrays}
        shapes = {name: header[0] for name, header in headers.items()}
        if {"format", "shape", "data"} <= shapes.keys():
            from scipy.sparse import load_npz

            check_size(arrays["shape"].tolist(), stored=shapes["data"][0])
            return matrix_table(load_npz(path))

        def load(name: str) -> np.ndarray:
            if headers[name][2].hasobject:
                raise InputError(
                    f"the array {name} holds pickled objects, which kmbench never loads; convert "
                    "it with .astype(str) or .astype(float) before saving"
                )
            check_size(shapes[name])
            check_decompressed_size(arrays.zip.getinfo(f"{name}.npy").file_size)
            return arrays[name]

        variables = {name: Variable(shape, partial(load, name)) for name, shape in shapes.items()}
        return from_variables(variables, options)


def _npy_header(archive: Any, name: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return an array's shape, Fortran-order flag and dtype, without reading its values."""
    with archive.open(f"{name}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)
