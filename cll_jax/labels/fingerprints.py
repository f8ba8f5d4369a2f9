"""Fingerprints of rows, by which an answer finds its row again after the table has changed.

A fingerprint is a letter and four hashes in hex, which a spreadsheet keeps as text: of the names of
some columns, of the row's cells in them, and the same two for the most telling column alone. Cells
are hashed by their values, so that another file format or a spreadsheet changes nothing.
"""

import contextlib
import dataclasses
import functools
import itertools
import operator
import re
import warnings
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cll_jax._base.digests import hash64, scrambled
from cll_jax._base.errors import InputError
from cll_jax.tables import cells as reading
from cll_jax.tables.names import bare, is_packed_picture, tidy

FINGERPRINT = "fingerprint"
ROW_BITS, CELL_BITS, _NAME_BITS = 48, 32, 16
_WRITTEN = re.compile(r"r([0-9a-f]{16})([0-9a-f]{12})([0-9a-f]{4})([0-9a-f]{8})")
# Added columns are found among so many at each end of a table, or anywhere if they are adjacent.
_COLUMNS_AT_AN_END = 26
# A spreadsheet keeps whole numbers exactly below this.
_LARGEST_EXACT = 1e15
_MINUTES_OF_A_CENTURY = 36_525 * 24 * 60
_TRUTH = {"false": 0, "true": 1}


class Fingerprint(NamedTuple):
    """The hashes that one fingerprint holds."""

    names: int
    cells: int
    telling_name: int
    telling_cell: int


def row_fingerprints(table: pd.DataFrame, left_out: Collection[Hashable]) -> np.ndarray | None:
    """The `[n]` fingerprints, or None if no column says anything about the rows.

    Besides `left_out`, that goes for an empty column, which may be filled later, and for one that
    counts the rows, which may be numbered anew.
    """
    total, variety = np.zeros(len(table), np.uint64), {}
    for name in (name for name in table.columns if name not in left_out):
        hashes = cell_hashes(table[name], reading.style_of(table))
        if hashes.any() and not counts_rows(hashes):
            total += _in_column(hashes, name)
            variety[name] = len(pd.unique(hashes))
    if not variety:
        return None
    telling = max(variety, key=variety.__getitem__)
    names = functools.reduce(operator.xor, map(_name_hash, variety))
    rows, cells = cut(total, ROW_BITS), cut(row_hashes(table, [telling]), CELL_BITS)
    form = f"r{names:016x}%012x{_name_hash(telling) % 2**_NAME_BITS:04x}%08x"
    return np.array(
        [form % pair for pair in zip(rows.tolist(), cells.tolist(), strict=True)], object
    )


def read_fingerprint(cell: object) -> Fingerprint | None:
    """The hashes in a sheet's cell, or None if it holds no fingerprint."""
    match = _WRITTEN.fullmatch(tidy(cell).lower())
    return match and Fingerprint(*(int(part, 16) for part in match.groups()))


def columns_of(names: int, columns: Sequence[Hashable]) -> tuple[Hashable, ...] | None:
    """The columns whose names gave this hash, or None if the table has lost one of them.

    The hash is the exclusive or of the names' own. So the added columns are a run between two
    prefixes, or else the solution of linear equations over single bits.
    """
    hashes = list(map(_name_hash, columns))
    prefixes = list(itertools.accumulate(hashes, operator.xor, initial=0))
    added, ends = prefixes[-1] ^ names, {prefix: end for end, prefix in enumerate(prefixes)}
    for start, prefix in enumerate(prefixes):
        if (end := ends.get(prefix ^ added, -1)) >= start:
            return (*columns[:start], *columns[end:])

    basis: list[tuple[int, frozenset[int]]] = []

    def reduced(value: int, members: frozenset[int]) -> tuple[int, frozenset[int]]:
        for other, others in basis:
            if value ^ other < value:
                value, members = value ^ other, members ^ others
        return value, members

    places = range(len(columns))
    for place in sorted({*places[:_COLUMNS_AT_AN_END], *places[-_COLUMNS_AT_AN_END:]}):
        basis.append(reduced(hashes[place], frozenset([place])))
    rest, members = reduced(added, frozenset())
    return None if rest else tuple(columns[place] for place in places if place not in members)


def telling_column(name: int, columns: Sequence[Hashable]) -> tuple[Hashable] | None:
    """The one column that has this `telling_name`."""
    return next(((each,) for each in columns if _name_hash(each) % 2**_NAME_BITS == name), None)


def row_hashes(table: pd.DataFrame, columns: Sequence[Hashable]) -> np.ndarray:
    """`[n]` hashes of the cells in these columns, whatever their order."""
    style = reading.style_of(table)
    parts = (_in_column(cell_hashes(table[name], style), name) for name in columns)
    return sum(parts, np.zeros(len(table), np.uint64))


def cut(hashes: np.ndarray, bits: int) -> np.ndarray:
    """As much of the hashes as a fingerprint holds."""
    return hashes >> np.uint64(64 - bits)


def counts_rows(hashes: np.ndarray) -> bool:
    """Whether the cells with these `cell_hashes` count the rows in order, from 0 or from 1."""
    count = _number_hashes(np.arange(len(hashes) + 1.0))
    return len(hashes) > 2 and any(np.array_equal(hashes, c) for c in (count[:-1], count[1:]))


def cell_hashes(cells: pd.Series, style: reading.Style) -> np.ndarray:
    """`[n]` hashes that are equal for equal values, however those are written. A gap's is 0."""
    if cells.dtype.kind in "biuf":
        return _number_hashes(cells.to_numpy(np.float64, na_value=np.nan))
    if cells.dtype == object and cells.map(is_packed_picture).any():
        contents = ((is_packed_picture(cell) and cell["bytes"]) or tidy(cell) for cell in cells)
        return np.fromiter(map(hash64, contents), np.uint64)
    if cells.dtype.kind == "O" and (plain := reading.plain_numbers(cells, style)) is not None:
        return _number_hashes(plain)
    codes, values = reading.distinct(cells)
    texts = pd.Series(map(tidy, values), dtype=object)
    readings = np.array([reading.number_readings(value) for value in values])
    mark = style.decimal or reading.decimal_mark(readings)
    preferred, other = readings.T[:: -1 if mark == "," else 1]
    truths = texts.str.lower().map(_TRUTH).to_numpy(float)
    numbers = np.select([~np.isnan(preferred), ~np.isnan(other)], [preferred, other], truths)
    is_date = texts.map(reading.is_date).to_numpy(bool) & np.isnan(numbers)
    if is_date.any():
        numbers[is_date] = _minutes(texts[is_date], style)
    hashes = _number_hashes(numbers)
    is_text = ~np.isfinite(numbers) & ~texts.map(reading.is_gap).to_numpy(bool)
    hashes[is_text] = np.fromiter(map(hash64, texts[is_text]), np.uint64)
    return hashes[codes]


def _number_hashes(numbers: np.ndarray) -> np.ndarray:
    """Fractions count to the precision of float32, which is the least that a file keeps."""
    with np.errstate(over="ignore"):
        is_exact = (numbers == np.round(numbers)) & (np.abs(numbers) < _LARGEST_EXACT)
        kept = np.where(is_exact, numbers, numbers.astype(np.float32)) + 0.0  # This makes −0 a 0.
    return np.where(np.isfinite(numbers), scrambled(kept.view(np.uint64)), np.uint64(0))


def _minutes(dates: pd.Series, style: reading.Style) -> np.ndarray:
    """Dates without the century and the seconds, both of which a spreadsheet may drop."""
    style = dataclasses.replace(style, day_first=bool(style.day_first))
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(InputError):
        seconds = np.round(reading.read_dates(dates, style)[0] * 24 * 3600)
        return seconds // 60 % _MINUTES_OF_A_CENTURY
    return np.full(len(dates), np.nan)


def _in_column(hashes: np.ndarray, name: Hashable) -> np.ndarray:
    return scrambled(hashes ^ np.uint64(_name_hash(name)))


def _name_hash(name: Hashable) -> int:
    return hash64(bare(name))
