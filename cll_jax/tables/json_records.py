"""Reading JSON Lines and JSON arrays of objects.

pandas' reader is not used, since it rounds floats and turns whole numbers beside a gap into floats.
"""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax.tables.names import fold
from cll_jax.tables.source import ChunkReader, Options, batches, column_names
from cll_jax.tables.text import detect_encoding, text_lines

# Joining files, or cutting lines out of an array, leaves these around a line's object.
_PADDING = " \t\r\n\ufeff\x1a,"


def open_json(path: Path, expected: Collection[str], options: Options) -> ChunkReader:
    """Opens a file of JSON objects, each of which is a row."""
    encoding = options.encoding or detect_encoding(path)
    keys: dict[str, str] = {}
    num_rows, has_lookalikes = 0, False
    for _, record in _records(path, encoding):  # A key may first appear in the last row.
        keys.update((key, fold(key)) for key in record if key not in keys)
        check_limit("columns", len(keys), str(path))
        has_lookalikes = has_lookalikes or len({keys[key] for key in record}) < len(record)
        num_rows += 1
    if not keys:
        raise InputError(f"{path} is empty.")
    # Keys that differ in case or spacing are one column, unless some row has both.
    first_spelling = {folded: key for key, folded in reversed(keys.items())}
    spelling = {key: key if has_lookalikes else first_spelling[keys[key]] for key in keys}
    header = list(dict.fromkeys(spelling.values()))
    columns = column_names(header, expected, str(path))

    def cells(record: dict[str, object]) -> list[object]:
        respelled = {spelling[key]: cell for key, cell in record.items()}
        return [respelled.get(key) for key in header]

    def chunks(size: int) -> Iterator[pd.DataFrame]:
        for batch in batches(_records(path, encoding), size):
            numbers, records = zip(*batch, strict=True)
            yield pd.DataFrame(list(map(cells, records)), list(numbers), columns, object)

    return ChunkReader(columns, chunks, estimate_rows=lambda: num_rows)


def _records(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, object]]]:
    """Yields each object with its line number, or with its position if the file is one array."""
    values: Iterator[tuple[int, object]]
    first_line = next(filter(str.strip, text_lines(path, encoding)), "")
    if first_line.lstrip(_PADDING).startswith("["):
        array = _parse("".join(text_lines(path, encoding)).lstrip("\ufeff"), 1, path)
        assert isinstance(array, list)
        values, noun = enumerate(array, 1), "Item"
    else:
        lines = enumerate((line.strip(_PADDING) for line in text_lines(path, encoding)), 1)
        values, noun = ((n, _parse(line, n, path)) for n, line in lines if line), "Line"
    for number, value in values:
        if not isinstance(value, dict):
            raise InputError(f'{noun} {number} of {path} is not an object such as {{"a": 1}}.')
        yield number, value


def _parse(text: str, first_line: int, path: Path) -> object:
    try:
        return json.loads(text.rstrip(_PADDING))
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {first_line + error.lineno - 1} of {path} is not JSON ({error.msg}). "
            "The file must hold one whole object on each line, or one array of objects."
        ) from error
