"""Small files that hold nothing but a table of numbers: matrices and label lists."""

import contextlib
import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.tables.delimited import find_encoding


class NumberTable(NamedTuple):
    """The numbers, and the names down their side and along their top, where the file has any."""

    values: np.ndarray
    row_names: Sequence[str] = ()
    column_names: Sequence[str] = ()


def read_numbers(path: Path, *, square: bool = False) -> NumberTable:
    """Reads an .npy file, or delimited text with an optional title, header and row names.

    An empty cell is NaN. With `square`, a header and row names that count 0, 1, 2 … are dropped
    too.
    """
    try:
        if path.suffix.lower() == ".npy":
            return NumberTable(np.load(path, allow_pickle=False))
        raw = path.read_bytes()
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    encoding = "utf-8"
    with contextlib.suppress(InputError):  # the numbers are readable whatever the names are in
        encoding = find_encoding(path)
    text = raw.decode(encoding, errors="replace").rstrip("\x1a")
    if "\0" in text:
        raise InputError(f"{path} is not a text file; save the table as CSV.")
    rows = _split([line for line in text.splitlines() if not re.match(r"#(\s|$)", line)])
    header: list[str] = []
    while rows and _is_heading(rows[0]):
        # A title above the names, or a row of units below them, has fewer different cells.
        header = max(rows.pop(0), header, key=lambda row: len(set(row)))
    if not rows:
        raise InputError(f"{path} holds no table of numbers.")
    row_names = []
    if all(_number(row[0]) is None for row in rows):
        row_names = [row[0] for row in rows]
        rows, header = _without_row_names(rows, header)
    table = np.full((len(rows), max(map(len, rows))), np.nan)
    for index, row in enumerate(rows):
        for column, cell in enumerate(row):
            if (value := _number(cell)) is None:
                raise InputError(f"{path} has {cell!r} in row {index}, where a number should be.")
            table[index, column] = value
    table = table[:, ~np.isnan(table).all(0)]
    table = _without_counters(table) if square else table
    named, width = [name for name in header if name], table.shape[1]
    return NumberTable(table, row_names, named[-width:] if len(named) >= width else ())


def _split(lines: list[str]) -> list[list[str]]:
    lines = [line for line in lines if line.strip(' \t,;|\xa0"')]
    sample = "".join(lines[1:][-20:] or lines)
    # A comma comes last, since beside another delimiter it is a decimal mark.
    delimiter = next((mark for mark in "\t;|," if mark in sample), None)
    if delimiter is None:
        return [[cell.strip('"') for cell in line.split()] for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in reader]


def _without_row_names(
    rows: list[list[str]], header: list[str]
) -> tuple[list[list[str]], list[str]]:
    """Where the header has the rows' names too, the columns are put in the rows' order."""
    names = [row[0] for row in rows]
    if sorted(header[1:]) == sorted(set(names)) and all(len(row) == len(header) for row in rows):
        return [[row[header.index(name, 1)] for name in names] for row in rows], names
    return [row[1:] for row in rows], header


def _is_heading(row: list[str]) -> bool:
    values = [_number(cell) for cell in row if cell]
    return all(value is None for value in values)


def _number(cell: str) -> float | None:
    if not cell:
        return math.nan
    text = cell.replace(",", ".").replace("−", "-").lstrip("'")
    try:
        if fraction := re.fullmatch(r"(\d+)\s*/\s*(\d+)", text):
            return int(fraction[1]) / int(fraction[2])
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except (ValueError, ZeroDivisionError):
        return None


def _without_counters(table: np.ndarray) -> np.ndarray:
    def counts(values: np.ndarray) -> bool:
        return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())

    rows, columns = table.shape
    if rows == columns and np.isnan(table[0, 0]) and counts(table[0, 1:]):
        return table[1:, 1:]
    if rows == columns + 1 and counts(table[0]):
        return table[1:]
    if columns == rows + 1 and counts(table[:, 0]):
        return table[:, 1:]
    return table
