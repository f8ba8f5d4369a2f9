"""Small files that hold nothing but a table of numbers: matrices and lists of labels."""

import functools
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.tables.cells import number_readings
from cll_jax.tables.delimited import NO_DELIMITER, detect_dialect, split_lines
from cll_jax.tables.names import tidy
from cll_jax.tables.reading import wording_errors
from cll_jax.tables.text import detect_encoding

Rows = list[list[str]]

_BOOLEANS = ("false", "true")


class NumberTable(NamedTuple):
    """The numbers, and the names down their side and along their top, where the file has any."""

    values: np.ndarray
    row_names: Sequence[str] = ()
    column_names: Sequence[str] = ()


def read_numbers(path: Path, *, square: bool = False) -> NumberTable:
    """Reads an .npy file, or delimited text with an optional title, header and row names.

    An empty cell is NaN, and a table of true and false gives booleans. With `square`, a header and
    row names that count 0, 1, 2 … are dropped.
    """
    with wording_errors(path):
        if path.suffix.lower() == ".npy":
            return NumberTable(np.load(path, allow_pickle=False))
        rows = _read_rows(path)
    if rows and rows[-1][-1].lower() in _BOOLEANS:
        return NumberTable(_booleans(rows, path))
    header: list[str] = []
    while rows and all(_number(cell) is None for cell in rows[0] if cell):
        # A title above the names, or a row of units below them, has fewer different cells.
        header = max(rows.pop(0), header, key=lambda row: len(set(row)))
    if not rows:
        raise InputError(f"{path} holds no table of numbers.")
    row_names = []
    if all(_number(row[0]) is None for row in rows):
        row_names = [row[0] for row in rows]
        rows, header = _without_row_names(rows, header)
    values = np.full((len(rows), max(map(len, rows))), np.nan)
    for index, row in enumerate(rows):
        numbers = list(map(_number, row))
        if None in numbers:
            cell = row[numbers.index(None)]
            raise InputError(f"{path} has {cell!r} in row {index}, where a number should be.")
        values[index, : len(row)] = numbers
    values = values[:, ~np.isnan(values).all(0)]
    values = _without_counters(values) if square else values
    names, width = [name for name in header if name], values.shape[1]
    return NumberTable(values, row_names, names[-width:] if len(names) >= width else ())


def _read_rows(path: Path) -> Rows:
    """Gives the rows that are neither empty nor comments, as NumPy's `savetxt` writes them."""
    encoding = detect_encoding(path)
    dialect = detect_dialect(path, encoding)
    if dialect.delimiter == NO_DELIMITER:  # R writes names in quotes, with spaces between them.
        dialect = dialect._replace(is_quoted=False)
    lines = split_lines(path, encoding, dialect)
    rows = [list(map(tidy, cells)) for _, cells in lines]
    rows = [row for row in rows if any(row) and row != ["#"] and not row[0].startswith("# ")]
    if rows and len(rows[-1]) == 1:
        # The numbers are set apart by spaces, or the rows are too ragged to show a delimiter.
        return [re.split(" ?[,;|] ?| ", ",".join(row).replace('"', "")) for row in rows]
    return rows


def _booleans(rows: Rows, path: Path) -> np.ndarray:
    """Reads a table of true and false, without its title, header and row names."""
    body = list(itertools.dropwhile(lambda row: row[-1].lower() not in _BOOLEANS, rows))
    first = int(all(row[0].lower() not in _BOOLEANS for row in body))
    for index, row in enumerate(body):
        if len(row) != len(body[0]) or any(cell.lower() not in _BOOLEANS for cell in row[first:]):
            raise InputError(f"{path} is a table of true and false, but its row {index} is not.")
    return np.char.lower(np.array(body)[:, first:]) == "true"


def _without_row_names(rows: Rows, header: list[str]) -> tuple[Rows, list[str]]:
    """Drops the first column. If the header has the same names, the columns take their order."""
    names = [row[0] for row in rows]
    if sorted(header[1:]) == sorted(set(names)) and all(len(row) == len(header) for row in rows):
        return [[row[header.index(name, 1)] for name in names] for row in rows], names
    return [row[1:] for row in rows], header


@functools.lru_cache(1024)
def _number(cell: str) -> float | None:
    """Gives NaN for an empty cell and None for a word. No number here has thousands to group."""
    if cell.lower() in ("", "nan"):
        return math.nan
    if fraction := re.fullmatch(r"'?(\d+) ?/ ?(0*[1-9]\d*)", cell):
        return int(fraction[1]) / int(fraction[2])
    with_point, with_comma = number_readings(cell)
    value = with_comma if "," in cell else with_point
    return None if math.isnan(value) else value


def _without_counters(values: np.ndarray) -> np.ndarray:
    """Drops a first row or column that numbers the classes, if that leaves a square."""

    def counts_up(edge: np.ndarray) -> bool:
        return len(edge) > 1 and edge[0] in (0, 1) and bool((np.diff(edge) == 1).all())

    num_rows, num_columns = values.shape
    if num_rows == num_columns and np.isnan(values[0, 0]) and counts_up(values[0, 1:]):
        return values[1:, 1:]
    if num_rows == num_columns + 1 and counts_up(values[0]):
        return values[1:]
    if num_columns == num_rows + 1 and counts_up(values[:, 0]):
        return values[:, 1:]
    return values
