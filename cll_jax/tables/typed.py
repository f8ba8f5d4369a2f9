"""The formats whose cells have types: Excel, Parquet and JSON Lines."""

import dataclasses
import functools
import itertools
import json
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import listed
from cll_jax.tables.delimited import find_encoding, text_lines
from cll_jax.tables.names import fold, tidy
from cll_jax.tables.source import (
    SAMPLE_ROWS,
    Line,
    Options,
    Source,
    batches,
    chunk_rows,
    column_names,
    filled_lines,
    find_header,
    grid_source,
)


def open_workbook(path: Path, expected: Collection[str], options: Options) -> Source:
    """The chosen sheet; else the first of those that have the most of the expected columns."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with path.open("rb") as file:
        sheets = CalamineWorkbook.from_filelike(file).sheets_metadata
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if options.sheet is not None:
        names = [sheet.name for sheet in sheets if fold(sheet.name) == fold(options.sheet)]
        if not names:
            present = listed(sheet.name for sheet in sheets)
            raise InputError(f"{path} has no sheet {options.sheet!r}. It has {present}.")

    def merit(sheet: str) -> tuple[int, bool]:
        sample = list(itertools.islice(filled_lines(_sheet_lines(path, sheet)), SAMPLE_ROWS))
        if not sample:
            return -1, False
        start, named = find_header(sample, expected)
        return named, len(sample) > start + 1 and len(sample[start][1]) > 1

    chosen = names[0] if len(names) == 1 else max(names, key=merit)
    source = grid_source(str(path), functools.partial(_sheet_lines, path, chosen), expected, object)
    notes = (f"sheet {chosen!r}",) if len(sheets) > 1 else ()
    return dataclasses.replace(source, notes=notes + source.notes)


def open_parquet(path: Path, expected: Collection[str], options: Options) -> Source:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    # pandas stores the row numbers of a filtered frame under such a name.
    stored = [name for name in schema.names if not name.startswith("__index_level_")]
    columns = column_names(stored, expected, str(path))

    def chunks() -> Iterator[pd.DataFrame]:
        done = 0
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(chunk_rows(len(columns)), columns=stored):
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                frame.columns, frame.index = columns, range(done + 1, done + len(frame) + 1)
                done += len(frame)
                # A dictionary is how the file is packed, and says nothing about the column.
                yield frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))

    types = {name: schema.field(own).type for name, own in zip(columns, stored, strict=True)}
    return Source(columns, chunks, rows, schema=types)


def open_json_lines(path: Path, expected: Collection[str], options: Options) -> Source:
    encoding = options.encoding or find_encoding(path)
    keys: dict[str, Any] = {}
    rows = 0
    # A key may first appear on the last line.
    for _, record in _records(path, encoding):
        keys |= record
        rows += 1
        check_limit("columns", len(keys), str(path))
    if not rows:
        raise InputError(f"{path} is empty.")
    spellings = {fold(key): key for key in reversed(keys)}
    # Keys that differ in case or spacing are one column, unless some record has both.
    if any(len({*map(fold, r)}) < len(r) for _, r in itertools.islice(_records(path, encoding), 9)):
        spellings = {}
    name_of = {key: tidy(spellings.get(fold(key), key)) for key in keys}
    columns = list(dict.fromkeys(name_of.values()))

    def chunks() -> Iterator[pd.DataFrame]:
        for batch in batches(_records(path, encoding), chunk_rows(len(columns))):
            named = [{name_of[key]: cell for key, cell in record.items()} for _, record in batch]
            cells = [[record.get(name) for name in columns] for record in named]
            yield pd.DataFrame(cells, [line for line, _ in batch], columns, object)

    return Source(columns, chunks, rows)


def _sheet_lines(path: Path, sheet: str) -> Iterator[Line]:
    with path.open("rb") as file:
        if path.suffix.lower() not in (".xlsx", ".xlsm"):
            from python_calamine import CalamineWorkbook

            cells = CalamineWorkbook.from_filelike(file).get_sheet_by_name(sheet)
            yield from enumerate(cells.to_python(skip_empty_area=False), 1)
            return
        # Calamine would hold the whole sheet in memory, and these can have a million rows.
        import openpyxl

        with warnings.catch_warnings(action="ignore"):  # about styles that it does not support
            cells = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet]
        if hasattr(cells, "iter_rows"):  # a chart has none
            cells.reset_dimensions()  # some programs write wrong ones
            yield from enumerate(cells.iter_rows(values_only=True), 1)


def _records(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text_lines(path, encoding), 1):
        text = line.strip(" \t\r\n\ufeff\x1a,")
        if text in ("", "[", "]") or text.startswith("```"):
            continue
        try:
            found = json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(
                f"Line {number} of {path} is not JSON ({error.msg}). "
                "JSON Lines has one whole object on each line."
            ) from error
        for record in found if isinstance(found, list) else [found]:
            if not isinstance(record, dict):
                raise InputError(f'Line {number} of {path} is not an object such as {{"a": 1}}.')
            if record:
                yield number, record
