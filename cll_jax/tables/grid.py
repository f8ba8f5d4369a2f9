"""Finding the table among a grid's titles, units and totals, and reading workbooks' grids."""

import collections
import dataclasses
import functools
import itertools
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_table_size
from cll_jax._base.notices import counted, listed, warn
from cll_jax.tables.cells import is_gap, is_number, split_unit
from cll_jax.tables.names import bare, fold
from cll_jax.tables.source import SAMPLE_ROWS, ChunkReader, Options, batches, column_names

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}
# A row of units is recognised by the numbers in this many rows below it.
_ROWS_BELOW_UNITS = 10

# A row's number as the user's editor shows it, and its cells.
Line = tuple[int, Sequence[object]]
# Reads a grid's lines, from the one with the given number on.
LineReader = Callable[[int], Iterator[Line]]
# From a line's number, the columns' names and a chunk's size, reads rows quickly for as long as
# none needs care.
QuickReader = Callable[[int, list[str], int], Iterator[pd.DataFrame]]

# A workbook stores every number as a float64, which holds whole numbers exactly up to here.
_LARGEST_EXACT = 2**53
# The head of a sheet's XML gives its last cell, and a filled cell takes at least so many bytes.
_LAST_CELL, _CELL_BYTES = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"'), 15


def is_filled(cell: object) -> bool:
    """Whether the cell holds more than white space."""
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def filled_lines(lines: Iterable[Line]) -> Iterator[Line]:
    """Yields the lines that have a filled cell."""
    return (line for line in lines if any(map(is_filled, line[1])))


def sample_lines(lines: Iterable[Line]) -> list[Line]:
    """The first filled lines, from which the layout of a grid is judged."""
    return list(itertools.islice(filled_lines(lines), SAMPLE_ROWS))


def find_header(sample: list[Line], expected: Collection[str]) -> tuple[int, int]:
    """Gives the header's position in the sample, and how many expected names it has.

    The header is the row with the most expected names, and among those the first that is about as
    wide as the rows below. A title is narrower.
    """
    names = set(map(bare, expected))
    matches = [len(names.intersection(map(bare, cells))) if names else 0 for _, cells in sample]
    # A written-out index has no name, so an empty first cell counts as filled.
    widths = [sum(map(is_filled, cells[1:])) + 1 for _, cells in sample]
    usual_width = collections.Counter(widths[len(widths) // 2 :]).most_common(1)[0][0]

    def merit(position: int) -> tuple[int, bool, bool, int]:
        width = widths[position]
        return matches[position], 2 * width > usual_width, width >= usual_width, -position

    best = max(range(len(sample)), key=merit)
    if not matches[best] and any(map(is_number, sample[best][1])):
        # That row is data, under a header in which some names are missing.
        best = next(position for position, width in enumerate(widths) if 2 * width > usual_width)
    return best, matches[best]


def grid_source(
    file_name: str,
    lines: LineReader,
    expected: Collection[str],
    dtype: str,
    keeps_empty_rows: bool = False,
    quick_frames: QuickReader | None = None,
) -> ChunkReader:
    """Opens the table in a grid, whose cells get the type `dtype`."""
    sample = sample_lines(lines(1))
    if not sample:
        raise InputError(f"{file_name} is empty.")
    position, matches = find_header(sample, expected)
    header_line, header = sample[position]
    if position and not matches:
        warn(f"The header of {file_name} is taken from line {header_line}, below a title.")
    used = [i for _, cells in sample[position:] for i, cell in enumerate(cells) if is_filled(cell)]
    start, stop = min(used), min(max(used) + 1, len(header))
    columns = column_names(header[start:stop], expected, file_name)

    last_heading = header_line
    if _starts_with_units([cells for _, cells in sample[position + 1 :]]):
        last_heading = sample[position + 1][0]
        warn(f"Line {last_heading} of {file_name} is a row of units, and is left out.")

    first_line = next((number for number, _ in lines(1) if number > last_heading), None)

    def cut_to_columns(number: int, cells: Sequence[object]) -> Sequence[object]:
        if start == 0 and len(cells) == stop:
            return cells
        if any(map(is_filled, cells[stop:])) or any(map(is_filled, cells[:start])):
            raise InputError(
                f"Line {number} of {file_name} has a cell outside the {len(columns)} columns that "
                f"line {header_line} names. A cell that holds the separator needs quotes around it."
            )
        kept = cells[start:stop]
        return [*kept, *[None] * (len(columns) - len(kept))]

    def chunks(size: int) -> Iterator[pd.DataFrame]:
        if first_line is None:
            return
        next_line = first_line
        if quick_frames and len(columns) == len(header):
            for frame in quick_frames(first_line, columns, size):
                next_line += len(frame)
                yield frame
        rest = _data_lines(
            lines(next_line), lines(first_line), len(columns), file_name, keeps_empty_rows
        )
        for batch in batches(rest, size):
            rows = list(itertools.starmap(cut_to_columns, batch))
            yield pd.DataFrame(rows, [number for number, _ in batch], columns, dtype)

    return ChunkReader(columns, chunks, (f"header on line {header_line}",) if position else ())


def _starts_with_units(rows: list[Sequence[object]]) -> bool:
    """Whether the first row has nothing but words, each above a column of numbers."""
    if len(rows) < 3:
        return False
    columns = itertools.zip_longest(*rows[: 1 + _ROWS_BELOW_UNITS])
    topped = [column for column in columns if not is_gap(column[0])]
    return bool(topped) and all(
        not (is_number(top) or split_unit(top)[1])
        and sum(map(is_number, below)) > 1
        and all(is_number(cell) or is_gap(cell) for cell in below)
        for top, *below in topped
    )


def _data_lines(
    lines: Iterator[Line], body: Iterator[Line], width: int, file_name: str, keeps_empty: bool
) -> Iterator[Line]:
    """Yields the lines without empty rows and a closing rule or row of totals, and warns of each.

    `body` has all the table's rows, and is read only if the last one looks like totals.
    """
    last, num_empty = None, 0
    empty: list[Line] = []
    for line in lines:
        if any(map(is_filled, line[1])):
            yield from filter(None, [last, *empty])
            last, empty = line, []
        # A blank line has no cells, and is a row only of a table that has one column.
        elif keeps_empty and (line[1] or width == 1):
            empty.append(line)
        elif line[1]:
            num_empty += 1
    if num_empty:
        warn(f"Left out {counted(num_empty, 'empty row')} of {file_name}.")
    if last and _is_totals(last, body):
        warn(f"Line {last[0]} of {file_name} is a row of totals, and is left out.")
    elif last and width > 1 and _is_rule(last[1]):
        warn(f"Line {last[0]} of {file_name} is {last[1][0]!r} and no row, and is left out.")
    elif last:
        yield last
        yield from (line for line in empty if line[1])


def _is_rule(cells: Sequence[object]) -> bool:
    """Whether the line has no delimiter, letter or digit, like the ``` under a pasted table."""
    return len(cells) == 1 and not any(map(str.isalnum, str(cells[0])))


def _is_totals(last: Line, body: Iterator[Line]) -> bool:
    """Whether the last line is "Total" and numbers, and no other line starts with such a word."""
    _, *sums = filter(is_filled, last[1])
    if not (sums and _starts_with_total(last) and all(map(is_number, sums))):
        return False
    return sum(map(_starts_with_total, filled_lines(body))) == 1


def _starts_with_total(line: Line) -> bool:
    first = next(filter(is_filled, line[1]))
    return isinstance(first, str) and first.strip(" :").lower() in _TOTALS


def open_workbook(path: Path, expected: Collection[str], options: Options) -> ChunkReader:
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
