"""Reading Excel and OpenDocument workbooks."""

import dataclasses
import functools
import itertools
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_table_size
from cll_jax._base.notices import listed
from cll_jax.tables.grid import Line, find_header, grid_source, sample_lines
from cll_jax.tables.names import fold
from cll_jax.tables.source import Options, Source

# A workbook stores every number as a float64, which holds whole numbers exactly up to here.
_LARGEST_EXACT = 2**53
# The head of a sheet's XML gives its last cell, and a filled cell takes at least so many bytes.
_LAST_CELL, _CELL_BYTES = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"'), 15


def open_workbook(path: Path, expected: Collection[str], options: Options) -> Source:
    """Opens the chosen sheet, or else the first of those with the most of the expected columns."""
    if options.sheet is None and zipfile.is_zipfile(path):
        _check_stated_size(path)
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if options.sheet is None:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [name for name in book.sheet_names if fold(name) == fold(options.sheet)]
    if not names:
        raise InputError(
            f"{path} has no sheet {options.sheet!r}. It has {listed(book.sheet_names)}."
        )

    def merit(sheet: CalamineSheet) -> tuple[int, bool]:
        sample = sample_lines(_sheet_lines(sheet))
        if not sample:
            return -1, False
        position, matches = find_header(sample, expected)
        is_table = len(sample) > position + 1 and len(sample[position][1]) > 1
        return matches, is_table

    sheet = max(map(book.get_sheet_by_name, names), key=merit)
    lines = functools.partial(_sheet_lines, sheet)
    source = grid_source(str(path), lines, expected, "object", options.keeps_empty_rows)
    notes = (f"sheet {sheet.name!r}",) if len(book.sheet_names) > 1 else ()
    return dataclasses.replace(source, notes=notes + source.notes)


def _check_stated_size(path: Path) -> None:
    """Refuses too large a sheet before it is read, since a sheet can only be read whole."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if re.fullmatch(r"xl/worksheets/\w+\.xml", member.filename):
                with archive.open(member) as file:
                    match = _LAST_CELL.search(file.read(4096))
                if match:
                    columns = functools.reduce(lambda n, letter: 26 * n + letter - 64, match[1], 0)
                    # Formatting alone can stretch the stated size, but it fills no cells.
                    rows = min(int(match[2]) - 1, member.file_size // (_CELL_BYTES * columns))
                    check_table_size(rows, columns, str(path))


def _sheet_lines(sheet: CalamineSheet, first: int = 1) -> Iterator[Line]:
    if sheet.start is not None:  # An empty sheet or a chart has no rows.
        for number, row in itertools.islice(enumerate(sheet.iter_rows(), 1), first - 1, None):
            yield number, list(map(_cell_value, row))


def _cell_value(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _LARGEST_EXACT:
        return int(cell)
    return None if cell == "" else cell
