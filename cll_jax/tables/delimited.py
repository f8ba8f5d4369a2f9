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

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cll_jax._base.errors import InputError
from cll_jax.tables.grid import find_header, grid_source, sample_lines
from cll_jax.tables.source import SAMPLE_ROWS, ChunkReader, Options, batches
from cll_jax.tables.text import detect_encoding, open_file, text_lines

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# Unicode promises that this is no character, so it splits no line of a file of one column.
NO_DELIMITER = "\uffff"
_LONGEST_CELL = 2**24
_FILLED = r"[\pL\pN]"
_QUOTED_CELL = re.compile(r'(?<![^,;\t|\r\n])"(?:[^"]|"")*+"(?![^,;\t|\r\n])')


class Dialect(NamedTuple):
    """How a file separates its cells. `is_spaced` says that spaces come before opening quotes."""

    delimiter: str
    is_spaced: bool = False
    is_quoted: bool = True


def open_delimited(path: Path, expected: Collection[str], options: Options) -> ChunkReader:
    """Opens the table of a CSV or TSV file."""
    encoding = options.encoding or detect_encoding(path)
    dialect = detect_dialect(path, encoding)
    delimiter = dialect.delimiter
    if _is_one_column(split_lines(path, encoding, dialect), expected):
        # Commas without quotes are then decimal commas, as in a file of semicolons.
        delimiter = ";" if delimiter == "," else ","
        dialect = dialect._replace(delimiter=NO_DELIMITER)
    lines = functools.partial(_checked_lines, path, encoding, dialect)
    quick_frames = functools.partial(_regular_frames, path, encoding, dialect)
    source = grid_source(
        str(path), lines, expected, "string[pyarrow]", options.keeps_empty_rows, quick_frames
    )
    notes = [] if encoding.startswith("utf-8") else [encoding]
    notes += [] if dialect.delimiter in (",", NO_DELIMITER) else [_DELIMITERS[delimiter]]
    return dataclasses.replace(
        source,
        notes=(*notes, *source.notes),
        delimiter=delimiter,
        encoding=encoding,
        estimate_rows=functools.partial(_count_unquoted_rows, path),
    )


def detect_dialect(path: Path, encoding: str) -> Dialect:
    """Lets clevercsv choose among the delimiters that the first lines have outside of quotes."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    head = "".join(itertools.islice(text_lines(path, encoding), SAMPLE_ROWS))
    head = _QUOTED_CELL.sub("x", head).replace("\0", "")
    present = [delimiter for delimiter in _DELIMITERS if delimiter in head]
    delimiter = present[0] if present else NO_DELIMITER
    if len(present) > 1:
        import clevercsv  # Importing it takes as long as predicting 10,000 rows.

        sniffed = clevercsv.Sniffer().sniff(head, delimiters=present)
        delimiter = (sniffed and sniffed.delimiter) or NO_DELIMITER
    is_quoted = delimiter != "\t" or _is_quoted_tsv(path, encoding)
    return Dialect(delimiter, is_quoted and f'{delimiter} "' in head, is_quoted)


def split_lines(
    path: Path, encoding: str, dialect: Dialect, first: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's line number and cells, from line `first` on."""
    reader = csv.reader(
        itertools.islice(text_lines(path, encoding), first - 1, None),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.is_spaced,
        quoting=csv.QUOTE_MINIMAL if dialect.is_quoted else csv.QUOTE_NONE,
        strict=True,
    )
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f'Line {number} of {path} opens a quote (") that is never closed at the end of a cell. '
            "Quotes that are text must be doubled, in a cell that has quotes around it."
        ) from error


def _checked_lines(
    path: Path, encoding: str, dialect: Dialect, first: int
) -> Iterator[tuple[int, list[str]]]:
    """`split_lines`, but refusing the one valid cell that two stray quotes make of whole rows.

    A text may have a delimiter on each of its lines by chance. So the parts must also be like
    the cells of the columns that they would fall in.
    """

    def form(cell: object) -> str:
        return re.sub(r"\d+", "0", str(cell).strip())

    @functools.cache
    def usual_forms() -> list[set[str]]:
        rows = [cells for _, cells in sample_lines(split_lines(path, encoding, dialect))]
        width = collections.Counter(map(len, rows)).most_common(1)[0][0]
        return [{form(cells[at]) for cells in rows if len(cells) == width} for at in range(width)]

    for number, cells in split_lines(path, encoding, dialect, first):
        if dialect.delimiter != NO_DELIMITER and "\n" in (whole := dialect.delimiter.join(cells)):
            forms = usual_forms()
            rows = [line.split(dialect.delimiter) for line in whole.split("\n")]
            if all(len(row) == len(forms) > 1 for row in rows) and any(
                all(row[at].strip() and form(row[at]) in forms[at] for row in rows)
                for at in range(len(forms))
            ):
                raise InputError(
                    f'The quotes (") on line {number} and line {number + len(rows) - 1} of {path} '
                    f"make one cell of {len(rows):,} rows. Quotes that are text must be doubled, "
                    "in a cell that has quotes around it."
                )
        yield number, cells


def _regular_frames(
    path: Path, encoding: str, dialect: Dialect, first: int, columns: list[str], size: int
) -> Iterator[pd.DataFrame]:
    """Parses chunks with Arrow for as long as every line is one whole, filled row.

    Arrow is much faster than `split_lines`, but it knows no line numbers, cannot fill a short row
    and passes over stray quotes. The last chunk, which may end in totals, is left out too.
    """
    if dialect.is_spaced or not dialect.is_quoted or dialect.delimiter == NO_DELIMITER:
        return
    cell = rf'([^"\r\n\x{{feff}}{dialect.delimiter}]*|"([^"\r\n]|"")*")'
    whole_row = rf"^{cell}([{dialect.delimiter}]{cell})*[\r\n]*$"
    types = dict.fromkeys(columns, pa.large_string())  # pandas takes this type without a copy.
    unread = itertools.islice(text_lines(path, encoding), first - 1, None)
    for chunk, next_chunk in itertools.pairwise(batches(unread, size)):
        lines = pa.array([*chunk, next_chunk[0]], pa.large_string())
        if any(pc.match_substring_regex(lines, rule).false_count for rule in (whole_row, _FILLED)):
            return
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer("".join(chunk).encode()),
                pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=dialect.delimiter),
                pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
            )
        except pa.ArrowInvalid:  # Some row has too few cells, or too many.
            return
        frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"), use_threads=False)
        yield frame.set_axis(range(first, first + len(chunk)))
        first += len(chunk)


def _is_one_column(lines: Iterator[tuple[int, list[str]]], expected: Collection[str]) -> bool:
    """Whether the header is one name, so that what looks like a delimiter below it is text."""
    sample = sample_lines(lines)
    if not sample:
        return True
    position, matches = find_header(sample, expected)
    width, *below = (len(cells) for _, cells in sample[position:])
    if position and not matches and 2 * below.count(width) <= len(below):
        width = len(sample[0][1])  # Those rows make no table, so the first line is no title.
    return width == 1


def _is_quoted_tsv(path: Path, encoding: str) -> bool:
    """Whether the file obeys the rules of quoting. Most TSV files are written without any."""
    if not any('"' in line for line in text_lines(path, encoding)):
        return True
    try:
        collections.deque(split_lines(path, encoding, Dialect("\t")), maxlen=0)
    except InputError:
        return False
    return True


def _count_unquoted_rows(path: Path) -> int:
    """Counts lines until a quote appears, after which a line end may be inside a cell."""
    with open_file(path) as file:
        blocks = iter(functools.partial(file.read, 2**20), b"")
        return sum(b.count(b"\n") for b in itertools.takewhile(lambda b: b'"' not in b, blocks)) - 1
