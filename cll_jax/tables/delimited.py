"""CSV and TSV: the encoding, the separator, and the cells as text."""

import codecs
import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from cll_jax._base.errors import InputError
from cll_jax.tables.source import (
    SAMPLE_ROWS,
    Line,
    Options,
    Source,
    filled_lines,
    find_header,
    grid_source,
    is_filled,
)

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_BLOCK = 2**20
_LONGEST_CELL = 2**24
_GUARDED = tuple(f"'{start}" for start in FORMULA_STARTS)
_END = "\ue000end"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def open_delimited(path: Path, expected: Collection[str], options: Options) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    encoding = options.encoding or find_encoding(path)
    delimiter = _find_delimiter(path, encoding, expected)
    lines = functools.partial(_lines, path, encoding, delimiter)
    source = grid_source(str(path), lines, expected, "string[pyarrow]")
    notes = [] if encoding.startswith("utf-8") else [encoding]
    notes += [] if delimiter == "," else [_DELIMITERS[delimiter]]
    return dataclasses.replace(
        source, notes=(*notes, *source.notes), delimiter=delimiter, encoding=encoding
    )


def find_encoding(path: Path) -> str:
    """By the byte-order mark; else UTF-8 if the whole file is that; else by the statistics."""
    with path.open("rb") as file:
        start = file.read(4096)
        for mark, encoding in _MARKS:
            if start.startswith(mark):
                return encoding
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) > len(start) / 5 > 8 * min(even, odd):
            return "utf-16-be" if even > odd else "utf-16-le"
        if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > len(start) / 50:
            raise InputError(f"{path} is not a table: CSV, TSV, Parquet, Excel or JSON Lines.")
        file.seek(0)
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block := file.read(_BLOCK):
                decoder.decode(block)
        except UnicodeDecodeError as error:
            return _legacy_encoding(path, error.object)
    return "utf-8"


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(_BLOCK), b""))


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield from file
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding} ({getattr(error, 'reason', error)}). "
            "Save it as UTF-8, or give the right --encoding."
        ) from error


def _legacy_encoding(path: Path, block: bytes) -> str:
    import charset_normalizer

    # Western text has its accents among plain letters. On so little evidence a detector picks
    # any of a dozen code pages, and Windows-1252 is by far the likeliest.
    runs = re.findall(rb"[\x80-\xff]+", block)
    western = sum(len(run) for run in runs if len(run) > 2) < sum(map(len, runs)) / 4
    if western and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", block):
        return "windows-1252"
    telling = [line for line in block.splitlines()[:-1] or [block] if not line.isascii()]
    cells = re.findall(rb"[^,;\t\n]*[\x80-\xff][^,;\t\n]*", b"\n".join(telling[:2000]))
    if (best := charset_normalizer.from_bytes(b" ".join(cells)).best()) is None:
        raise InputError(
            f"The encoding of {path} is unclear. Save it as UTF-8, or give --encoding."
        )
    return best.encoding


def _find_delimiter(path: Path, encoding: str, expected: Collection[str]) -> str:
    head = list(itertools.islice(filter(str.strip, text_lines(path, encoding)), SAMPLE_ROWS))
    if head and (stated := _stated_delimiter(head[0])):
        return stated

    def merit(delimiter: str) -> tuple[int, ...]:
        """The right one shows the expected names, in a header as wide as the rows below it."""
        rows = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        sample = list(filled_lines(enumerate(rows)))
        if not sample:
            return (0,)
        start, named = find_header(sample, expected)
        width = len(sample[start][1])
        even = [len(cells) == width > 1 for _, cells in sample[start:]]
        overflows = any(any(map(is_filled, cells[width:])) for _, cells in sample[start:])
        fits = 2 * sum(even) > len(even)
        return named, all(even) and start == 0, all(even), fits, not overflows

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best = [delimiter for delimiter in merits if merits[delimiter] == max(merits.values())]
    present = [delimiter for delimiter in best if any(delimiter in line for line in head)]
    if len(present) < 2:
        return (present or best)[0]
    import clevercsv

    dialect = clevercsv.Sniffer().sniff("".join(head)[:20_000], delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter in present else present[0]


def _stated_delimiter(line: str) -> str | None:
    stated = re.fullmatch(r'"?sep=([,;\t|])"?[,;\t]*\s*', line, re.IGNORECASE)
    return stated[1] if stated else None


def _lines(path: Path, encoding: str, delimiter: str) -> Iterator[Line]:
    def cleaned() -> Iterator[str]:
        for number, line in enumerate(text_lines(path, encoding)):
            is_wrapping = line.startswith("```") or (number == 0 and _stated_delimiter(line))
            yield "\n" if is_wrapping else line.rstrip("\x1a")
        # An open quote would swallow the rest of the file without a word; it swallows this too.
        yield _END

    head = "".join(itertools.islice(cleaned(), SAMPLE_ROWS))
    spaced = head.count(f"{delimiter} ") > head.count(delimiter) / 2 or f'{delimiter} "' in head
    reader = csv.reader(cleaned(), delimiter=delimiter, skipinitialspace=spaced)
    line = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            yield line, [cell[1:] if cell.startswith(_GUARDED) else cell for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Cannot read line {line} of {path}: {error}.") from error
    raise InputError(f'Line {line} of {path} opens a quote (") that is never closed.')
