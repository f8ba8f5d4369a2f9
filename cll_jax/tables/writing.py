"""Writing a table a chunk at a time, atomically, so that text stays text in a spreadsheet."""

import datetime
import decimal
import functools
import io
import itertools
import json
import math
import os
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path, scratch_folder
from cll_jax.tables.cells import is_number
from cll_jax.tables.names import COLLECTIONS, FORMULA_START, as_text
from cll_jax.tables.reading import Table

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_EXCEL_DIGITS = 15

Frames = Iterable[pd.DataFrame]
Writer = Callable[..., None]


def table_format(path: str | os.PathLike[str]) -> Writer:
    """Gives the writer for the path's extension, and refuses an unknown one."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(WRITERS)}.")
    return WRITERS[suffix]


def write_table(
    path: str | os.PathLike[str],
    columns: list[str],
    frames: Frames,
    like: Table,
    own: Collection[str] = (),
) -> None:
    """Writes the frames' rows to one file. If that fails, an older file stays as it was.

    Args:
        path: The file, whose extension picks the format.
        columns: The names of the frames' columns.
        frames: The rows, in chunks.
        like: The table whose delimiter, decimal mark and column types are kept.
        own: The columns that do not come from `like`, even if it has such names.
    """
    write = table_format(path)
    if write is _write_parquet:
        types = like.source.schema or _scanned_types(like)
        kept_types = {name: kind for name, kind in types.items() if name not in own}
        write = functools.partial(write, types=kept_types)
    with atomic_path(path) as temporary:
        write(temporary, columns, frames, like)


def spreadsheet_text(text: str) -> str:
    """Puts a ' before text that a spreadsheet would run as a formula."""
    return f"'{text}" if FORMULA_START.match(text) and not is_number(text) else text


def _rows(frames: Frames) -> Iterator[tuple[object, ...]]:
    for frame in frames:
        yield from zip(*(cells.tolist() for _, cells in frame.items()), strict=True)


def _is_missing(cell: object) -> bool:
    return not isinstance(cell, COLLECTIONS) and pd.isna(cell)


def _text_array(cells: pd.Series, decimal_mark: str = ".") -> pa.Array:
    """Gives the cells as Arrow strings, with null for a missing one."""
    if isinstance(cells.dtype, pd.StringDtype) or cells.dtype.kind in "iuf":
        texts = pa.chunked_array(pa.array(cells, from_pandas=True)).cast(pa.string())
        has_commas = cells.dtype.kind == "f" and decimal_mark == ","
        return (pc.replace_substring(texts, ".", ",") if has_commas else texts).combine_chunks()

    def text(cell: object) -> str:
        return as_text(cell).replace(".", decimal_mark if isinstance(cell, float) else ".")

    return pa.array([None if _is_missing(c) else text(c) for c in cells.tolist()], pa.string())


def _write_delimited(path: Path, columns: list[str], frames: Frames, like: Table) -> None:
    """Writes what `csv.writer` would, by joining whole columns in Arrow.

    That is three times as fast. Arrow's own writer would put quotes around every cell.
    """
    delimiter = ";" if like.style.delimiter == ";" else ","
    delimiter = "\t" if path.suffix.lower() == ".tsv" else delimiter
    decimal_mark = "," if like.style.delimiter and like.style.decimal == "," else "."

    def lines(frame: pd.DataFrame) -> str:
        texts = (_text_array(cells, decimal_mark).fill_null("") for _, cells in frame.items())
        fields = [_csv_fields(column, delimiter) for column in texts]
        rows = pc.binary_join_element_wise(*fields, delimiter).to_pylist()
        return "".join((row or '""') + "\r\n" for row in rows)

    # Without the byte-order mark Excel assumes Windows-1252, and such inputs come from Excel.
    encoding = "utf-8" if like.source.encoding in ("utf-8", None) else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        file.write(lines(pd.DataFrame([columns], dtype=object)))
        file.writelines(map(lines, frames))


def _csv_fields(texts: pa.Array, delimiter: str) -> pa.Array:
    """Guards the cells that look like formulas, and quotes those that need it."""
    # One search of the whole column is enough for plain numbers, which most columns are.
    whole_column = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\0")
    number = rf"(-?\d+([{'.' if delimiter == ',' else '.,'}]\d+)?(e-?\d\d?)?)?"
    if pc.match_substring_regex(whole_column, rf"^{number}(\x00{number})*$").true_count:
        return texts
    maybe_formula = pc.match_substring_regex(texts, f"^{FORMULA_START.pattern}")
    if maybe_formula.true_count:
        guarded = list(map(spreadsheet_text, texts.filter(maybe_formula).to_pylist()))
        texts = pc.replace_with_mask(texts, maybe_formula, pa.array(guarded))
    needs_quotes = pc.match_substring_regex(texts, f'["\r\n{delimiter}]')
    if needs_quotes.true_count:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(needs_quotes, quoted, texts)
    return texts


def _write_json_lines(path: Path, columns: list[str], frames: Frames, like: Table) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in _rows(frames):
            record = dict(zip(columns, map(_json_value, row), strict=True))
            file.write(json.dumps(record, ensure_ascii=False, allow_nan=False) + "\n")


def _json_value(cell: object) -> object:
    """Gives the cell as a JSON value. What JSON lacks, such as a date or infinity, becomes text."""
    if isinstance(cell, str | int) or (isinstance(cell, float) and math.isfinite(cell)):
        return cell
    if isinstance(cell, dict):
        return {key: _json_value(item) for key, item in cell.items()}
    if isinstance(cell, COLLECTIONS):
        return list(map(_json_value, cell))
    if isinstance(cell, np.number | np.bool_):
        return _json_value(cell.item())
    return None if pd.isna(cell) else as_text(cell)


def _write_workbook(path: Path, columns: list[str], frames: Frames, like: Table) -> None:
    import xlsxwriter

    # xlsxwriter cannot clean up after a full disk, so it zips into memory, and keeps the rows
    # until then in a folder that is removed here.
    zipped = io.BytesIO()
    with scratch_folder(path.parent) as folder:
        settings = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(zipped, settings | {"tmpdir": folder})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        day_format = book.add_format({"num_format": "yyyy-mm-dd"})
        time_format = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

        def write_cell(row: int, column: int, cell: object) -> None:
            text = as_text(cell)
            if row >= _EXCEL_ROWS or column >= _EXCEL_COLUMNS or len(text) > _EXCEL_CHARACTERS:
                raise InputError(f"Row {row:,} does not fit in an Excel sheet. Write a .csv file.")
            if not text:
                return
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif isinstance(cell, datetime.date) and cell.year > 1900:
                sheet.write_datetime(row, column, cell, time_format if " " in text else day_format)
            elif row > 0 and _is_exact_number(cell, text):
                sheet.write_number(row, column, float(text))
            elif text.startswith("<r>"):  # In one piece, xlsxwriter would take this for markup.
                sheet.write_rich_string(row, column, "<", "r", text[2:])
            else:
                sheet.write_string(row, column, text)

        for row, cells in enumerate(itertools.chain([columns], _rows(frames))):
            for column, cell in enumerate(cells):
                write_cell(row, column, cell)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            disk_error = error.args[0]
            # The half-written archive must close before its buffer, or Python prints a traceback.
            traceback.clear_frames(disk_error.__traceback__)
            raise disk_error from None
    path.write_bytes(zipped.getbuffer())


def _is_exact_number(cell: object, text: str) -> bool:
    """Whether a sheet can hold it as a number and lose nothing, unlike 007 or a 19-digit id."""
    if isinstance(cell, float | decimal.Decimal):
        return math.isfinite(cell)
    digits = text.removeprefix("-").replace(".", "", 1)
    is_plain = digits.isascii() and digits.isdigit() and len(digits) <= _EXCEL_DIGITS
    may_be_thousands = isinstance(cell, str) and len(text.partition(".")[2]) == 3
    return is_plain and not may_be_thousands and as_text(float(text)) == text


def _write_parquet(
    path: Path, columns: list[str], frames: Frames, like: Table, types: dict[str, pa.DataType]
) -> None:
    tables = (
        pa.table([_typed_array(cells, types.get(name)) for name, cells in frame.items()], columns)
        for frame in frames
    )
    empty = pa.schema([(name, types.get(name, pa.string())) for name in columns]).empty_table()
    first = next(tables, empty)
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _typed_array(cells: pd.Series, kind: pa.DataType | None) -> pa.Array:
    if kind is None:
        kind = pa.float64() if cells.dtype.kind == "f" else pa.string()
    return _text_array(cells) if kind == pa.string() else pa.array(cells, kind, from_pandas=True)


def _scanned_types(table: Table) -> dict[str, pa.DataType]:
    """Finds the Arrow type that holds all of a column's cells, which is text if they are mixed."""
    if table.source.delimiter:
        return dict.fromkeys(table.columns, pa.string())
    types = dict.fromkeys(table.columns, pa.null())
    for frame in table.chunks():
        for name, cells in frame.items():
            try:
                kinds = (types[name], pa.array(cells.tolist(), from_pandas=True).type)
                schemas = [pa.schema([(name, kind)]) for kind in kinds]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            except (pa.ArrowException, OverflowError, UnicodeError):
                types[name] = pa.string()
    return {name: pa.string() if kind == pa.null() else kind for name, kind in types.items()}


WRITERS: dict[str, Writer] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".txt": _write_delimited,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
