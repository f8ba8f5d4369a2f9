"""Reading Parquet files."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from cll_jax._base.notices import warn
from cll_jax.tables.source import ChunkReader, Options, batches, column_names

# An open column keeps a page and a dictionary, which in a wide file are several times its cells.
_COLUMNS_AT_ONCE = 8


def open_parquet(path: Path, expected: Collection[str], options: Options) -> ChunkReader:
    """Opens a Parquet file, whose columns keep their types."""
    # Converting a period makes pandas register its types, without which 2020-01 is read as 600.
    pa.array(pd.array([], "period[D]"))
    with parquet.ParquetFile(path) as file:
        schema, num_rows = file.schema_arrow, file.metadata.num_rows
    # pandas stores an index without a name, usually a filtered frame's row numbers, in this way.
    index_fields = [field for field in schema if field.name.startswith("__index_level_")]
    if not all(pa.types.is_integer(field.type) for field in index_fields):
        warn(f"The unnamed index of {path} is left out. Give it a name to read it as a column.")
    positions = [index for index, field in enumerate(schema) if field not in index_fields]
    fields = [schema[index] for index in positions]
    stored_names = [field.name for field in fields]
    # pandas keeps a named index of consecutive numbers only in the metadata.
    indices = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        index["name"]: values
        for index in indices
        if isinstance(index, dict) and index["name"] not in (None, *stored_names)
        if len(values := range(index["start"], index["stop"], index["step"])) == num_rows
    }
    columns = column_names([*stored_names, *ranges], expected, str(path))
    stored_columns, counted_columns = columns[: len(fields)], columns[len(fields) :]

    def with_ranges(frame: pd.DataFrame) -> pd.DataFrame:
        for name, values in zip(counted_columns, ranges.values(), strict=True):
            frame[name] = values.start + values.step * (frame.index - 1)
        return frame

    def chunks(size: int) -> Iterator[pd.DataFrame]:
        first_row = 1
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(size):
                yield with_ranges(_as_frame(batch.select(positions), stored_columns, first_row))
                first_row += len(batch)

    def column_chunks() -> Iterator[pd.DataFrame]:
        with parquet.ParquetFile(path, pre_buffer=False) as file:
            for part in batches(range(len(fields)), _COLUMNS_AT_ONCE):
                table = file.read([stored_names[index] for index in part])
                yield _as_frame(table, [columns[index] for index in part], first_row=1)
        if ranges:
            yield with_ranges(pd.DataFrame(index=range(1, num_rows + 1)))

    # Arrow picks columns by name, so it cannot pick one of two that have the same.
    by_column = column_chunks if len(set(schema.names)) == len(schema) else None
    types = {name: field.type for name, field in zip(stored_columns, fields, strict=True)}
    types |= dict.fromkeys(counted_columns, pa.int64())
    return ChunkReader(
        columns, chunks, schema=types, estimate_rows=lambda: num_rows, column_chunks=by_column
    )


def _as_frame(cells: pa.RecordBatch | pa.Table, names: list[str], first_row: int) -> pd.DataFrame:
    frame = cells.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    frame.columns, frame.index = names, range(first_row, first_row + len(frame))
    # A dictionary is how the file is packed, and says nothing about the column.
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))
