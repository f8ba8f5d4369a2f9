"""What the reader of every format takes and gives."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Self, TypeVar

import pandas as pd
import pyarrow as pa

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax.tables.names import fold, tidy

SAMPLE_ROWS = 100
_CHUNK_CELLS = 200_000
_CHUNK_ROWS = 20_000
_DECIMAL_MARKS = {None: None, ".": ".", ",": ",", "point": ".", "comma": ","}
_DAY_FIRST = {None: None, "dmy": True, "mdy": False}

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user says about a file. An option that is None is worked out from the file.

    With `keeps_empty_rows`, an empty row between others stays, so that the rows keep their places.
    """

    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    keeps_empty_rows: bool = False

    @classmethod
    def parse(
        cls,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> Self:
        """Checks the options as a user spells them, in `read_table` or in flags."""
        if decimal not in _DECIMAL_MARKS:
            raise InputError(f"decimal must be . or , but is {decimal!r}.")
        if date_order not in _DAY_FIRST:
            raise InputError(f"date_order must be dmy or mdy, but is {date_order!r}.")
        return cls(encoding, _DECIMAL_MARKS[decimal], _DAY_FIRST[date_order], sheet)


@dataclasses.dataclass(frozen=True)
class ChunkReader:
    """An opened file.

    Attributes:
        columns: The columns' names, which are distinct.
        chunks: Reads the file from its start, so many rows at a time. A frame's index holds its
            rows' numbers in the file.
        notes: How the file was read, where that is worth saying.
        delimiter: The delimiter, if the file is delimited text.
        encoding: The encoding, if the file is delimited text.
        schema: The Arrow type of each column, if the file states them.
        estimate_rows: Counts the rows without parsing them, and gives 0 where that is impossible.
        column_chunks: Reads all the rows, a few columns at a time, if the format suits that.
    """

    columns: list[str]
    chunks: Callable[[int], Iterator[pd.DataFrame]]
    notes: tuple[str, ...] = ()
    delimiter: str | None = None
    encoding: str | None = None
    schema: dict[str, pa.DataType] | None = None
    estimate_rows: Callable[[], int] = lambda: 0
    column_chunks: Callable[[], Iterator[pd.DataFrame]] | None = None


def chunk_rows(num_columns: int, fewest: int = SAMPLE_ROWS) -> int:
    """How many rows are read at a time, so that a wide table takes no more memory."""
    return min(_CHUNK_ROWS, max(fewest, _CHUNK_CELLS // max(num_columns, 1)))


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yields the items in lists of `size`, of which the last may be shorter."""
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def column_names(header: Sequence[object], expected: Collection[str], file_name: str) -> list[str]:
    """Gives tidy, distinct names. A repeated one is numbered, unless it is one that is expected."""
    check_limit("columns", len(header), file_name)
    expected_names = set(map(fold, expected))
    counts = collections.Counter[str]()
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = stem = tidy(cell) or f"column {position}"
        is_unclear = fold(name) in expected_names and fold(f"{name} (2)") not in expected_names
        if name in names and is_unclear:
            raise InputError(f"{file_name} has more than one column named {name!r}. Rename one.")
        while name in names:
            counts[stem] += 1
            name = f"{stem} ({counts[stem] + 1})"
        names[name] = None
    return list(names)
