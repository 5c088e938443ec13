"""Read MATLAB's .mat files, up to version 7."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.variables import USUAL_NAMES, Variable, find_variables, from_variables
from kmbench.io.lookup import find_name
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import check_size


def read_matlab(path: Path, options: FileOptions) -> RawTable:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == 2:
        raise InputError("MATLAB's 7.3 format is not supported; save the file again with -v7")

    def load(name: str, shape: tuple[int, ...], kind: str) -> Any:
        check_size(shape, stored=0 if kind == "sparse" else None)
        return matlab.loadmat(path, variable_names=[name], simplify_cells=True)[name]

    listed = matlab.whosmat(path)
    variables = {
        name: Variable(shape, partial(load, name, shape, kind))
        for name, shape, kind in listed
        if kind != "struct" and np.prod(shape) > 1
    }
    # A struct's size is unknown until it is read, so read structs only if no matrix was found.
    wanted = [options.table] if options.table else USUAL_NAMES
    if all(find_name(name, list(variables)) is None for name in wanted):
        structs = {
            name: load(name, shape, kind) for name, shape, kind in listed if kind == "struct"
        }
        variables |= find_variables(structs)
    return from_variables(variables, options)
