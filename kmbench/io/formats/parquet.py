"""Read Parquet files."""

from pathlib import Path

import pyarrow as pa

from kmbench.io.file_options import FileOptions
from kmbench.io.formats.decoding import check_decompressed_size
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import frame_table
from kmbench.numerics.matrices import check_cells


def read_parquet(path: Path, options: FileOptions) -> RawTable:
    """Return the table of a Parquet file, without its nested columns."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    check_cells(metadata.num_rows * metadata.num_columns)
    check_decompressed_size(
        sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    )
    schema = metadata.schema.to_arrow_schema()
    nested = [field.name for field in schema if pa.types.is_nested(field.type)]
    flat = [name for name in schema.names if name not in nested]
    # Dictionary encoding stores each repeated string only once.
    with parquet.ParquetFile(path, read_dictionary=flat) as file:
        columns = file.read(flat, use_threads=False)
    frame = columns.to_pandas(use_threads=False)
    decimals = [field.name for field in schema if pa.types.is_decimal(field.type)]
    # Arrow restores categorical columns of strings, but not those of numbers.
    saved = (schema.pandas_metadata or {}).get("columns", [])
    types = {each["name"]: "category" for each in saved if each["pandas_type"] == "categorical"}
    types |= dict.fromkeys(decimals, "float")
    frame = frame.astype({name: kind for name, kind in types.items() if name in frame})
    return frame_table(frame).with_note("nested columns skipped", nested)
