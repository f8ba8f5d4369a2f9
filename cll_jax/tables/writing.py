"""Writing a table a chunk at a time, atomically, so that text stays text in a spreadsheet."""

import csv
import datetime
import decimal
import functools
import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path
from cll_jax.tables.cells import is_number
from cll_jax.tables.delimited import FORMULA_STARTS
from cll_jax.tables.names import COLLECTIONS, as_text
from cll_jax.tables.reading import Table

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767

Writer = Callable[..., None]


def table_format(path: str | os.PathLike[str]) -> Writer:
    """The writer for the path's extension."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(WRITERS)}.")
    return WRITERS[suffix]


def write_table(
    path: str | os.PathLike[str],
    columns: list[str],
    frames: Iterable[pd.DataFrame],
    like: Table,
    own: Collection[str] = (),
) -> None:
    """Writes the frames' rows, with the separator, decimal mark and column types of `like`.

    `own` names the columns that are not those of `like`, even if it has such names.
    """
    write = table_format(path)
    if write is _write_parquet:
        types = like.source.schema or _scanned_types(like)
        write = functools.partial(write, types={n: t for n, t in types.items() if n not in own})
    with atomic_path(path) as temporary:
        write(temporary, columns, frames, like)


def spreadsheet_text(text: str) -> str:
    """With a leading ' if a spreadsheet would run it as a formula, as it does even after spaces."""
    risky = text.lstrip(" ").startswith(FORMULA_STARTS) and not is_number(text)
    return f"'{text}" if risky else text


def _rows(frames: Iterable[pd.DataFrame]) -> Iterator[tuple[Any, ...]]:
    for frame in frames:
        yield from zip(*(cells.tolist() for _, cells in frame.items()), strict=True)


def _is_missing(cell: Any) -> bool:
    return not isinstance(cell, COLLECTIONS) and pd.isna(cell)


def _write_delimited(
    path: Path, columns: list[str], frames: Iterable[pd.DataFrame], like: Table
) -> None:
    delimiter = (
        "\t" if path.suffix.lower() == ".tsv" else ";" if like.style.delimiter == ";" else ","
    )
    mark = "," if like.style.delimiter and like.style.decimal == "," else "."

    def text(cell: Any) -> str:
        written = as_text(cell)
        return written.replace(".", mark) if isinstance(cell, float) else spreadsheet_text(written)

    # Excel takes a file without the mark for Windows-1252, and Excel is where these came from.
    encoding = "utf-8" if like.source.encoding in ("utf-8", None) else "utf-8-sig"
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(text, columns))
        writer.writerows(map(text, row) for row in _rows(frames))


def _write_json_lines(
    path: Path, columns: list[str], frames: Iterable[pd.DataFrame], like: Table
) -> None:
    def plain(cell: Any) -> Any:
        return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else as_text(cell)

    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in _rows(frames):
            cells = (None if _is_missing(cell) else cell for cell in row)
            record = dict(zip(columns, cells, strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=plain) + "\n")


def _write_workbook(
    path: Path, columns: list[str], frames: Iterable[pd.DataFrame], like: Table
) -> None:
    import xlsxwriter

    settings = {"constant_memory": True, "remove_timezone": True}
    # The file is opened here so that a failure is an OSError, and comes before the work.
    with path.open("wb") as file, xlsxwriter.Workbook(file, settings) as book:
        sheet = book.add_worksheet()
        day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
        sheet.freeze_panes(1, 0)

        def put(row: int, column: int, cell: Any) -> None:
            text = as_text(cell)
            if row >= _EXCEL_ROWS or column >= _EXCEL_COLUMNS or len(text) > _EXCEL_CHARACTERS:
                raise InputError(f"Row {row:,} does not fit in an Excel sheet. Write a .csv file.")
            if not text:
                return
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif isinstance(cell, datetime.date) and cell.year > 1900:
                sheet.write_datetime(row, column, cell, moment if " " in text else day)
            elif _is_exact_number(cell, text):
                sheet.write_number(row, column, float(text))
            else:
                sheet.write_string(row, column, text)

        for column, name in enumerate(columns):
            sheet.write_string(0, column, name)
        for row, cells in enumerate(_rows(frames), 1):
            for column, cell in enumerate(cells):
                put(row, column, cell)


def _is_exact_number(cell: Any, text: str) -> bool:
    """Whether a sheet can hold it as a number and lose nothing, unlike 007 or a 19-digit id."""
    if isinstance(cell, float | decimal.Decimal):
        return math.isfinite(cell)
    digits = text.removeprefix("-").replace(".", "", 1)
    plain = digits.isascii() and digits.isdigit() and len(digits) <= 15
    # In text, 1.234 may stand for a thousand and more.
    is_clear = not isinstance(cell, str) or len(text.partition(".")[2]) != 3
    return plain and is_clear and as_text(float(text)) == text


def _write_parquet(
    path: Path, columns: list[str], frames: Iterable[pd.DataFrame], like: Table, types: dict
) -> None:
    import pyarrow
    from pyarrow import parquet

    writer = None
    with path.open("wb") as file:
        try:
            for frame in frames:
                table = pyarrow.table([_array(c, types.get(n)) for n, c in frame.items()], columns)
                writer = writer or parquet.ParquetWriter(file, table.schema)
                writer.write_table(table)
            empty = [(name, types.get(name, pyarrow.string())) for name in columns]
            writer = writer or parquet.ParquetWriter(file, pyarrow.schema(empty))
        finally:
            if writer is not None:
                writer.close()


def _scanned_types(table: Table) -> dict[str, Any]:
    """The Arrow type that holds all of a column's cells; text where they are of mixed kinds."""
    import pyarrow

    types = dict.fromkeys(table.columns, pyarrow.null())
    for frame in table.chunks() if table.source.delimiter is None else ():
        for name, cells in frame.items():
            try:
                found = (types[name], pyarrow.array(cells.tolist(), from_pandas=True).type)
                schemas = [pyarrow.schema([(name, kind)]) for kind in found]
                types[name] = pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
            except (pyarrow.ArrowException, OverflowError):
                types[name] = pyarrow.string()
    return {name: pyarrow.string() if t == pyarrow.null() else t for name, t in types.items()}


def _array(cells: pd.Series, kind: Any) -> Any:
    import pyarrow

    if kind is None:
        kind = pyarrow.float64() if cells.dtype.kind == "f" else pyarrow.string()
    if kind != pyarrow.string():
        return pyarrow.array(cells, kind, from_pandas=True)
    return pyarrow.array([None if _is_missing(c) else as_text(c) for c in cells.tolist()], kind)


WRITERS: dict[str, Writer] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".txt": _write_delimited,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
