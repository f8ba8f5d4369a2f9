"""What every format's reader gives, and finding the table in a grid of cells."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import warn
from cll_jax.tables.cells import is_gap, is_number, split_unit
from cll_jax.tables.names import bare, fold, tidy

SAMPLE_ROWS = 100
_CHUNK_CELLS = 200_000
_CHUNK_ROWS = 20_000
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}
_DECIMAL_MARKS = {None: None, ".": ".", ",": ",", "point": ".", "comma": ","}
_DAY_FIRST = {None: None, "dmy": True, "mdy": False}

# A row's number as the user's editor shows it, and its cells.
Line = tuple[int, Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user says about a file. None leaves it to be worked out."""

    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None

    @classmethod
    def parse(
        cls,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> "Options":
        """Checks the options as a user spells them, in `read_table` or in flags."""
        if decimal not in _DECIMAL_MARKS:
            raise InputError(f"decimal must be . or , but is {decimal!r}.")
        if date_order not in _DAY_FIRST:
            raise InputError(f"date_order must be dmy or mdy, but is {date_order!r}.")
        return cls(encoding, _DECIMAL_MARKS[decimal], _DAY_FIRST[date_order], sheet)


@dataclasses.dataclass(frozen=True)
class Source:
    """An opened file.

    Attributes:
        chunks: reads it from the start; a frame's index holds the rows' numbers in the file.
        rows: about how many it has, if that is known without parsing it.
        notes: how it was read, where that is worth saying.
        schema: Arrow's types for the columns, if the file states them.
    """

    columns: list[str]
    chunks: Callable[[], Iterator[pd.DataFrame]]
    rows: int = 0
    notes: tuple[str, ...] = ()
    delimiter: str | None = None
    encoding: str | None = None
    schema: Any = None


def chunk_rows(columns: int) -> int:
    return min(_CHUNK_ROWS, max(SAMPLE_ROWS, _CHUNK_CELLS // max(columns, 1)))


def batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def filled_lines(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(is_filled, line[1])))


def find_header(sample: list[Line], expected: Collection[str]) -> tuple[int, int]:
    """The header's position among the first rows, and how many expected names it has."""
    wanted = set(map(bare, expected))
    named = [len(wanted.intersection(map(bare, cells))) if wanted else 0 for _, cells in sample]
    # A written-out index has no name, so an empty first cell counts as filled.
    widths = [sum(map(is_filled, cells[1:])) + 1 for _, cells in sample]
    usual = collections.Counter(widths[len(widths) // 2 :]).most_common(1)[0][0]

    def merit(position: int) -> tuple[int, bool, bool, int]:
        width = widths[position]
        return named[position], 2 * width > usual, width >= usual, -position

    best = max(range(len(sample)), key=merit)
    if not named[best] and any(map(is_number, sample[best][1])):
        # That is data, under a header with some names missing.
        best = next(position for position, width in enumerate(widths) if 2 * width > usual)
    return best, named[best]


def column_names(cells: Sequence[Any], expected: Collection[str], name: str) -> list[str]:
    """Tidy and distinct names; a repeated one is numbered, unless the caller must pick it."""
    check_limit("columns", len(cells), name)
    wanted, seen = set(map(fold, expected)), collections.Counter[str]()
    names = []
    for position, cell in enumerate(cells, 1):
        text = tidy(cell) or f"column {position}"
        seen[text] += 1
        names.append(text if seen[text] == 1 else f"{text} ({seen[text]})")
        if fold(text) in wanted and fold(names[-1]) not in wanted:
            raise InputError(f"{name} has more than one column named {text!r}. Rename one.")
    return names


def grid_source(
    name: str, lines: Callable[[], Iterator[Line]], expected: Collection[str], dtype: Any
) -> Source:
    """The table in a grid, without its titles, units, empty rows and totals."""
    sample = list(itertools.islice(filled_lines(lines()), SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{name} is empty.")
    start, _ = find_header(sample, expected)
    number, header = sample[start]
    used = [i for _, cells in sample[start:] for i, cell in enumerate(cells) if is_filled(cell)]
    first, stop = min(used), min(max(used) + 1, len(header))
    columns = column_names(header[first:stop], expected, name)

    notes = [f"header on line {number}"] if start else []
    if _holds_units([cells for _, cells in sample[start + 1 : start + 12]]):
        start += 1
        notes.append(f"line {sample[start][0]} skipped as units")

    def fitted(line: int, cells: Sequence[Any]) -> list[Any]:
        if any(map(is_filled, cells[stop:])) or any(map(is_filled, cells[:first])):
            raise InputError(
                f"Line {line} of {name} has a cell outside the {len(columns)} columns that line "
                f"{number} names. A cell that holds the separator needs quotes around it."
            )
        kept = list(cells[first:stop])
        return kept + [None] * (len(columns) - len(kept))

    def chunks() -> Iterator[pd.DataFrame]:
        body = _without_totals(itertools.islice(filled_lines(lines()), start + 1, None), name)
        for batch in batches(body, chunk_rows(len(columns))):
            rows = [fitted(*line) for line in batch]
            yield pd.DataFrame(rows, [line for line, _ in batch], columns, dtype)

    return Source(columns, chunks, notes=tuple(notes))


def _holds_units(rows: list[Sequence[Any]]) -> bool:
    """Whether the first row has nothing but words, each above a column of numbers."""
    if len(rows) < 3:
        return False
    columns = [column for column in itertools.zip_longest(*rows) if not is_gap(column[0])]
    return bool(columns) and all(
        not (is_number(top) or split_unit(top)[1])
        and any(map(is_number, below))
        and all(is_number(cell) or is_gap(cell) for cell in below)
        for top, *below in columns
    )


def _without_totals(lines: Iterator[Line], name: str) -> Iterator[Line]:
    """Drops a last row of numbers that starts with "Total", unless other rows start so too."""
    last, ordinary = next(lines, None), False
    for line in lines:
        assert last is not None
        ordinary = ordinary or _starts_with_total(last[1])
        yield last
        last = line
    if last is None:
        return
    _, *rest = filter(is_filled, last[1])
    if not ordinary and _starts_with_total(last[1]) and all(map(is_number, rest)):
        warn(f"Line {last[0]} of {name} is a row of totals, and is left out.")
    else:
        yield last


def _starts_with_total(cells: Sequence[Any]) -> bool:
    first = next(filter(is_filled, cells))
    return isinstance(first, str) and first.strip(" :").lower() in _TOTALS
