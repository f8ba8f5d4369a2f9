"""Finding the row that a line of a sheet is about.

A real id decides, so a corrected cell keeps its answers. A position never does, where the line has
a fingerprint or shows some of the row's cells.
"""

import collections
import decimal
import functools
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, warn
from cll_jax.labels import fingerprints
from cll_jax.labels.statements import Place
from cll_jax.tables.cells import set_style, style_of
from cll_jax.tables.names import Header, as_text, exact, fold

NO_ROW = -1
GIVE_ID_COLUMN = "Give the id column that the sheet was made with (id_column=, or --id_column)."
_NUMBER = re.compile(r"\d+([.,]\d+)?(e[+-]?\d{1,3})?")
# A spreadsheet keeps 15 digits of a number, and writes 6 if it has 12 or more.
_KEPT_DIGITS, _WRITTEN_DIGITS, _LONG = 15, 6, 10**11
_MOST_SHOWN_COLUMNS = 20


def find_id_column(header: Header, id_column: Hashable | None) -> Hashable | None:
    """The column that the user names; else one named `id`, if there is one."""
    return header.find("id") if id_column is None else header.require([id_column])[0]


def sheet_id_name(header: Header, id_column: Hashable | None) -> Hashable:
    """The name of a sheet's ids: that of the data's id column if it has one such, or else `id`."""
    return "id" if id_column is None or header.find(id_column) is None else id_column


def row_ids(table: pd.DataFrame, id_column: Hashable | None, rows_before: int = 0) -> np.ndarray:
    """The id column's cells; without one, "row-1" and so on, which no real id is mistaken for."""
    if id_column is not None:
        return table[id_column].to_numpy(object)
    numbers = np.arange(rows_before + 1, rows_before + len(table) + 1)
    return np.char.add("row-", numbers.astype(str)).astype(object)


def id_keys(ids: np.ndarray) -> pd.Index:
    """The ids in the form in which they are compared, since a spreadsheet may write 7 as 7.0."""
    return pd.Index(list(map(exact, ids)), dtype=object)


def check_present(keys: pd.Index, table: pd.DataFrame) -> None:
    """Refuses a row without an id."""
    if "" in keys:
        raise InputError(f"There is no id in {style_of(table).place(table.index[keys == ''][0])}.")


def check_distinct(ids: np.ndarray, table: pd.DataFrame) -> None:
    """Refuses a row without an id, and an id that two rows share."""
    keys, style = id_keys(ids), style_of(table)
    check_present(keys, table)
    if keys.has_duplicates:
        repeat = int(keys.duplicated().argmax())
        first, second = table.index[keys == keys[repeat]][:2]
        raise InputError(
            f"The id {as_text(ids[repeat])!r} is in both {style.row_name(first)} and "
            f"{style.place(second)}. Give an id column that names each row once (id_column=, or "
            "--id_column)."
        )


class _Cells(NamedTuple):
    """What a line says of its row's cells: so many bits of their hash in these columns."""

    columns: tuple[Hashable, ...]
    bits: int
    hash: int

    @property
    def are_all(self) -> bool:
        return self.bits == fingerprints.ROW_BITS


class _Hashes:
    """A hash of each row."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self._order = values, np.argsort(values, kind="stable")
        self._sorted = values[self._order]

    def rows(self, wanted: int) -> np.ndarray:
        search = functools.partial(self._sorted.searchsorted, np.uint64(wanted))
        return self._order[search("left") : search("right")]

    def __contains__(self, wanted: int) -> bool:
        return len(self.rows(wanted)) > 0


class RowIndex:
    """A table's rows, by their ids and by their cells.

    Args:
        chunks: Reads the table from its start. Only the ids and some hashes are kept.
        columns: Its columns. An array has none.
        id_column: The one that holds ids, if any does.
        by_position: Whether an id may also be a position from 0, as suits an array.
    """

    def __init__(
        self,
        chunks: Callable[[], Iterable[pd.DataFrame]],
        columns: Iterable[Hashable],
        id_column: Hashable | None,
        by_position: bool = False,
    ) -> None:
        self._chunks, self._columns, self.id_column = chunks, list(columns), id_column
        self._by_position = by_position
        self._hashes: dict[tuple[tuple[Hashable, ...], int], _Hashes] = {}

    @classmethod
    def of(
        cls, table: pd.DataFrame, id_column: Hashable | None, by_position: bool = False
    ) -> "RowIndex":
        """The index of a table that is in memory."""
        return cls(functools.partial(iter, [table]), table.columns, id_column, by_position)

    @functools.cached_property
    def ids(self) -> np.ndarray:
        """The `[n]` results of `row_ids`."""
        parts, rows = [np.empty(0, object)], 0
        for chunk in self._chunks():
            parts.append(row_ids(chunk, self.id_column, rows))
            rows += len(chunk)
        return np.concatenate(parts)

    @functools.cached_property
    def first(self) -> np.ndarray:
        """For each row, the first that has its id. That is the one which `locate` gives."""
        codes, _ = self._keys
        return self._first_of_key[codes]

    def locate(
        self, sheet: pd.DataFrame, ids: np.ndarray, own: Collection[Hashable], place: Place
    ) -> tuple[np.ndarray, bool]:
        """Each line's row or `NO_ROW`, and whether cells confirm any. `own` columns copy none."""
        named = self._named(id_keys(ids))
        needs_cells = self.id_column is None or any(len(rows) > 1 for rows in named)
        cells = self._cells(sheet, own, needs_cells)
        agreeing = [
            [row for row in rows if self._hashed(each).values[row] == each.hash] if each else []
            for rows, each in zip(named, cells, strict=True)
        ]
        astray = [each for each, rows in zip(cells, agreeing, strict=True) if each and not rows]
        moved = sum(each.hash in self._hashed(each) for each in astray)
        if self.id_column is None or self._is_renumbered(moved, len(astray), len(sheet)):
            rows = self._by_cells(ids, named, cells, agreeing, is_reordered=moved > 1)
            return rows, any(each and each.are_all for each in cells)

        rows = np.full(len(sheet), NO_ROW)
        for line, options in enumerate(map(lambda a, b: a or b, agreeing, named)):
            if len(options) > 1 and not (agreeing[line] and cells[line].are_all):  # type: ignore[union-attr]
                first, second = (as_text(self.ids[row]) for row in options[:2])
                raise InputError(
                    f"The id {as_text(ids[line])!r} in {place(line)} could be {first!r} or "
                    f"{second!r}. A spreadsheet rounds long numbers and drops leading zeros, so "
                    "put the ids back as text."
                )
            rows[line] = next(iter(options), NO_ROW)
        changed = sum(
            bool(c and n and not a) for c, n, a in zip(cells, named, agreeing, strict=True)
        )
        if 2 * changed > len(sheet) > 1:
            warn(
                f"The rows of {counted(changed, 'line')} of "
                f"{style_of(sheet).source or 'the sheet'} have other cells than when they were "
                "asked about. Their ids decide."
            )
        return rows, any(agreeing)

    def _is_renumbered(self, moved: int, astray: int, lines: int) -> bool:
        """Whether the ids are no longer those of the sheet, since the cells stand at other ids."""
        if not moved or 2 * moved > lines:
            return moved > 1
        hashes = fingerprints.cell_hashes(pd.Series(self.ids), style_of(pd.DataFrame()))
        return 2 * moved > astray and fingerprints.counts_rows(hashes)

    def _by_cells(
        self,
        ids: np.ndarray,
        named: list[list[int]],
        cells: list[_Cells | None],
        agreeing: list[list[int]],
        is_reordered: bool,
    ) -> np.ndarray:
        """Rows that are equal in all their cells are shared out among the ids that they had."""
        rows = np.full(len(ids), NO_ROW)
        for line, each in enumerate(cells):
            if not is_reordered or (each and each.are_all):
                rows[line] = next(iter(agreeing[line] if each else named[line]), NO_ROW)
        taken, given = set(rows.tolist()), {}

        @functools.cache
        def equals(each: _Cells) -> collections.deque[int]:
            found = self._hashed(each).rows(each.hash).tolist() or [NO_ROW]
            is_telling = each.are_all or len(found) == 1
            return collections.deque(
                sorted(found, key=taken.__contains__) if is_telling else [NO_ROW]
            )

        for line in np.flatnonzero(rows == NO_ROW).tolist():
            if each := cells[line]:
                if (key := (each, exact(ids[line]))) not in given:
                    given[key] = equals(each)[0]
                    equals(each).rotate(-1)
                rows[line] = given[key]
        return np.where(rows == NO_ROW, NO_ROW, self.first[rows])

    def _cells(
        self, sheet: pd.DataFrame, own: Collection[Hashable], needs_cells: bool
    ) -> list[_Cells | None]:
        """The best evidence of each line: its whole fingerprint, or else a part of its row."""
        column = Header(sheet.columns).find(fingerprints.FINGERPRINT) if self._columns else None
        written = [None] * len(sheet) if column is None else sheet[column]
        read = list(map(fingerprints.read_fingerprint, written))
        kinds = {(each.names, each.telling_name) for each in read if each}
        whole = {names: fingerprints.columns_of(names, self._columns) for names, _ in kinds}
        telling = {name: fingerprints.telling_column(name, self._columns) for _, name in kinds}
        cells = [
            _Cells(columns, fingerprints.ROW_BITS, each.cells)
            if each and (columns := whole[each.names])
            else None
            for each in read
        ]
        is_found = [bool(each and each.hash in self._hashed(each)) for each in cells]
        if not needs_cells or all(is_found):
            return cells
        parts = [
            _Cells(columns, fingerprints.CELL_BITS, each.telling_cell)
            if each and (columns := telling[each.telling_name])
            else None
            for each in read
        ]
        # If a column has been rewritten, most rows are found by their telling cells alone.
        alone = [bool(p and len(self._hashed(p).rows(p.hash)) == 1) for p in parts]
        is_rewritten = 2 * np.sum(np.greater(alone, is_found)) > len(sheet)
        shown = self._shown(sheet, own)
        for line, each in enumerate(read):
            if is_found[line] or (cells[line] and not is_rewritten):
                continue
            if parts[line]:
                cells[line] = parts[line]
            elif each and not shown[line] and self.id_column is None:
                raise InputError(
                    f"{style_of(sheet).source or 'The sheet'} was made for a table with other "
                    "columns, so its rows cannot be found. Put back any that was removed or "
                    "renamed."
                )
            else:
                cells[line] = shown[line]
        return cells

    def _shown(self, sheet: pd.DataFrame, own: Collection[Hashable]) -> Sequence[_Cells | None]:
        """The cells that the sheet copies. A column of its own may have the same name by chance."""
        header, shown = Header(self._columns), pd.DataFrame(index=sheet.index)
        set_style(shown, style_of(sheet))
        for name in [name for name in sheet.columns if name not in own][:_MOST_SHOWN_COLUMNS]:
            if (column := header.find(name)) is not None:
                shown[column] = sheet[name]
                hashes = fingerprints.row_hashes(shown, [column])
                if (
                    np.isin(hashes, self._hashed(_Cells((column,), 64, 0)).values).sum()
                    <= len(sheet) / 2
                ):
                    del shown[column]
        columns = tuple(shown.columns)
        hashes = fingerprints.row_hashes(shown, columns).tolist()
        return [_Cells(columns, 64, each) if columns else None for each in hashes]

    def _hashed(self, cells: _Cells) -> _Hashes:
        """All the rows' hashes of this kind."""
        if (key := (cells.columns, cells.bits)) not in self._hashes:
            parts = [fingerprints.row_hashes(chunk, cells.columns) for chunk in self._chunks()]
            self._hashes[key] = _Hashes(fingerprints.cut(np.concatenate(parts), cells.bits))
        return self._hashes[key]

    @functools.cached_property
    def _keys(self) -> tuple[np.ndarray, pd.Index]:
        return id_keys(self.ids).factorize()

    @functools.cached_property
    def _first_of_key(self) -> np.ndarray:
        return np.unique(self._keys[0], return_index=True)[1]

    def _named(self, keys: pd.Index) -> list[list[int]]:
        """For each id, the row that has it, or else those whose ids it may be a spelling of."""
        if self._by_position:
            keys = keys.map(lambda key: f"row-{int(key) + 1}" if key.isdecimal() else key)
        long = [key for key in keys if key.isdecimal() and len(key) > _KEPT_DIGITS]
        # An id that was rounded may have become another row's.
        rounded = set() if any(int(key[_KEPT_DIGITS:]) for key in long) else set(long)
        return [
            self._by_spelling.get(_as_number(key), [])
            if code < 0 or key in rounded
            else [int(self._first_of_key[code])]
            for key, code in zip(keys, self._keys[1].get_indexer(keys).tolist(), strict=True)
        ]

    @functools.cached_property
    def _by_spelling(self) -> dict[object, list[int]]:
        """The rows under each form that their ids may take when typed, or in a spreadsheet."""
        rows: dict[object, list[int]] = collections.defaultdict(list)
        for key, row in zip(self._keys[1], self._first_of_key.tolist(), strict=True):
            forms = {number := _as_number(key)}
            if isinstance(number, decimal.Decimal) and number >= _LONG:
                forms |= {
                    decimal.Context(digits, rounding).create_decimal(number)
                    for digits in (_KEPT_DIGITS, _WRITTEN_DIGITS)
                    for rounding in (decimal.ROUND_DOWN, decimal.ROUND_HALF_UP)
                }
            for form in forms:
                rows[form].append(row)
        return dict(rows)


def _as_number(key: str) -> str | decimal.Decimal:
    text = fold(key)
    return decimal.Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text
