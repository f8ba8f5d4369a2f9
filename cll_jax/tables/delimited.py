"""Reading CSV and TSV files, whose cells are all text."""

import collections
import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.tables.grid import find_header, grid_source, sample_lines
from cll_jax.tables.source import SAMPLE_ROWS, Options, Source, batches, chunk_rows
from cll_jax.tables.text import blocks, detect_encoding, text_lines

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# Unicode promises that this is no character, so it splits no line of a file of one column.
_NO_DELIMITER = "\uffff"
_LONGEST_CELL = 2**24
_SNIFFED_CHARACTERS = 50_000
_QUOTED = r'"(?:[^"]|"")*+"'
_FILLED = r"[\pL\pN]"
# A true cell hardly ever has this many lines that each look like a row.
_MANY_LINES = 10


class Dialect(NamedTuple):
    """How a file separates its cells. `is_spaced` says that a space follows each delimiter."""

    delimiter: str
    is_spaced: bool = False


def open_delimited(path: Path, expected: Collection[str], options: Options) -> Source:
    """Opens the table of a CSV or TSV file."""
    encoding = options.encoding or detect_encoding(path)
    dialect = detect_dialect(path, encoding, expected)
    lines = functools.partial(split_lines, path, encoding, dialect)
    quick_frames = functools.partial(_regular_frames, path, encoding, dialect)
    source = grid_source(str(path), lines, expected, "string[pyarrow]", quick_frames)
    delimiter = dialect.delimiter
    if delimiter == _NO_DELIMITER:
        # Only a program that separates with semicolons leaves commas without quotes.
        delimiter = ";" if "," in re.sub(_QUOTED, "", _head(path, encoding)) else ","
    notes = [] if encoding.startswith("utf-8") else [encoding]
    notes += [] if dialect.delimiter in (",", _NO_DELIMITER) else [_DELIMITERS[delimiter]]
    return dataclasses.replace(
        source,
        notes=(*notes, *source.notes),
        delimiter=delimiter,
        encoding=encoding,
        estimate_rows=functools.partial(_count_unquoted_rows, path),
    )


def detect_dialect(path: Path, encoding: str, expected: Collection[str] = ()) -> Dialect:
    """Asks clevercsv for the delimiter, among those that split the header."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    head = _head(path, encoding)
    headers = {mark: _header(head, mark, expected) for mark in _DELIMITERS if mark in head}
    candidates = [mark for mark, header in headers.items() if len(header) > 1]
    if not candidates:
        return Dialect(_NO_DELIMITER)
    # What stands inside quotes says nothing about the delimiter, and can mislead.
    outline = re.sub(rf"(?<![^,;\t|\r\n]){_QUOTED}(?![^,;\t|\r\n])", "x", head)
    sample = outline[:_SNIFFED_CHARACTERS].replace("\0", "")
    sniffed = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
    delimiter = (sniffed and sniffed.delimiter) or candidates[0]
    has_spaced_names = all(str(name).startswith(" ") for name in headers[delimiter][1:])
    return Dialect(delimiter, has_spaced_names or f'{delimiter} "' in outline)


def split_lines(
    path: Path, encoding: str, dialect: Dialect, first: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's line number and cells. A quote never swallows rows without a word."""
    unread = itertools.islice(text_lines(path, encoding), first - 1, None)
    put_back = collections.deque[str]()
    row_lines: list[str] = []

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(unread, ""):
            row_lines.append(line)
            yield line.rstrip("\x1a")  # DOS ends a file with this character.

    delimiter, number = dialect.delimiter, first
    while True:
        reader = csv.reader(
            feed(), delimiter=delimiter, skipinitialspace=dialect.is_spaced, strict=True
        )
        try:
            for cells in reader:
                if len(row_lines) > 1:
                    _check_spanning_row(row_lines, len(cells), delimiter, number, path)
                yield number, cells
                number += len(row_lines)
                row_lines.clear()
            return
        except csv.Error:
            yield number, _split_irregular_line(row_lines[0], delimiter, number, path)
            number += 1
            put_back.extendleft(reversed(row_lines[1:]))
            row_lines.clear()


def _regular_frames(
    path: Path, encoding: str, dialect: Dialect, first: int, columns: list[str]
) -> Iterator[pd.DataFrame]:
    """Parses chunks with Arrow for as long as every line is one whole, filled row.

    Arrow is eight times as fast as `split_lines`, but it knows no line numbers and passes over
    stray quotes. The last chunk, which may end in totals, is left to `split_lines` too.
    """
    if dialect.is_spaced or dialect.delimiter == _NO_DELIMITER:
        return
    cell = rf'([^"\r\n\x{{feff}}{dialect.delimiter}]*|"([^"\r\n]|"")*")'
    whole_row = rf"^{cell}([{dialect.delimiter}]{cell})*[\r\n]*$"
    unread = itertools.islice(text_lines(path, encoding), first - 1, None)
    for chunk, next_chunk in itertools.pairwise(batches(unread, chunk_rows(len(columns)))):
        lines = pa.array([*chunk, next_chunk[0]], pa.large_string())
        if any(pc.match_substring_regex(lines, rule).false_count for rule in (whole_row, _FILLED)):
            return
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer("".join(chunk).encode()),
                pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=dialect.delimiter),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
            )
        except pa.ArrowInvalid:  # Some row has too few cells, or too many.
            return
        frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"), use_threads=False)
        yield frame.set_axis(range(first, first + len(chunk)))
        first += len(chunk)


def _head(path: Path, encoding: str) -> str:
    return "".join(itertools.islice(filter(str.strip, text_lines(path, encoding)), SAMPLE_ROWS))


def _header(head: str, delimiter: str, expected: Collection[str]) -> list[object]:
    """The header that the delimiter gives, or nothing if the rows below it do not fit."""
    rows = csv.reader(re.findall(r"[^\r\n]+[\r\n]*", head), delimiter=delimiter)
    sample = sample_lines(enumerate(rows))
    if not sample:
        return []
    position, matches = find_header(sample, expected)
    header, *body = (cells for _, cells in sample[position:])
    fitting = sum(len(cells) == len(header) for cells in body)
    return list(header) if position == 0 or matches or 2 * fitting > len(body) else []


def _split_irregular_line(line: str, delimiter: str, number: int, path: Path) -> list[str]:
    """Splits a line that no CSV writer would write. Quotes that enclose no whole cell are text."""
    # Most TSV files are written without quoting, so only there is a lone quote ordinary.
    if delimiter not in ("\t", _NO_DELIMITER) and line.count('"') % 2:
        raise InputError(
            f'Line {number} of {path} opens a quote (") that is never closed at the end of a cell.'
        )
    mark = re.escape(delimiter)
    cells = re.findall(rf"(?: *({_QUOTED}) *|([^{mark}]*)){mark}", line.rstrip("\r\n") + delimiter)
    return [quoted[1:-1].replace('""', '"') if quoted else plain for quoted, plain in cells]


def _check_spanning_row(
    lines: list[str], num_cells: int, delimiter: str, number: int, path: Path
) -> None:
    """Two stray quotes make one valid cell of the rows between them, so such a cell is reported."""
    is_tsv, is_long = delimiter == "\t", len(lines) >= _MANY_LINES
    if num_cells == 1 or not (is_tsv or is_long):
        return
    if any(line.count(delimiter) != num_cells - 1 or line[0] == delimiter for line in lines):
        return
    message = (
        f'The quotes (") on line {number} and line {number + len(lines) - 1} of {path} make one '
        f"cell of what looks like {len(lines):,} rows. If they are text, remove or double them."
    )
    if is_tsv and is_long:
        raise InputError(message)
    warn(message)


def _count_unquoted_rows(path: Path) -> int:
    """Counts lines until a quote appears, after which a line end may be inside a cell."""
    unquoted = itertools.takewhile(lambda block: b'"' not in block, blocks(path))
    return sum(block.count(b"\n") for block in unquoted) - 1
