"""Opening a table of any format."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_table_size
from cll_jax.tables import cells, delimited, typed
from cll_jax.tables.names import Header
from cll_jax.tables.source import Options, Source

_STYLE_SAMPLE = 300


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> pd.DataFrame:
    """Reads a CSV, TSV, Excel, Parquet or JSON file as the command line does.

    The encoding, the delimiter and the header under a title are found. Cells stay as they are in
    the file, so those of a CSV file are text, and `007` or `NA` is not changed. The classifier
    reads numbers and dates from such text, following the file's own conventions.

    Args:
        path: The file.
        sheet: The sheet of a workbook. The default is the first that holds a table.
        encoding: The encoding of a text file, such as `"cp1250"`. The default is to detect it.
        decimal: The decimal mark, `"."` or `","`, where the file leaves it open (`1,234`).
        date_order: `"dmy"` or `"mdy"`, where the file leaves it open (`01/02/2024`).

    Returns:
        The table. Its index holds each row's line number in the file, which messages cite.

    Raises:
        InputError: If the file cannot be read, has no rows, or is past the limits on size.

    Examples:
        >>> import pathlib
        >>> from cll_jax.tables import read_table
        >>> _ = pathlib.Path("birds.csv").write_text("Survey\\n\\nid;mass\\n007;3,75\\n008;4,2\\n")
        >>> read_table("birds.csv")
            id  mass
        4  007  3,75
        5  008   4,2
    """
    options = Options.parse(sheet=sheet, encoding=encoding, decimal=decimal, date_order=date_order)
    return Table(path, options=options).read()


class Table:
    """A file's table. Cells stay as they are in the file, and frames carry its `Style`.

    `expected` names columns that should be there, which tells the header from a title above it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        expected: Collection[str] = (),
        options: Options | None = None,
    ) -> None:
        self.path, options = Path(path).expanduser(), options or Options()
        with self._wording_errors():
            self.source = _opener(self.path)(self.path, expected, options)
            first = next(self.source.chunks(), None)
        self.columns = self.source.columns
        self.header = Header(self.columns, str(self.path))
        self.style = self._find_style(first, options)

    @property
    def notes(self) -> list[str]:
        """How the file was read, where it is not plain."""
        return [*self.source.notes, *(["decimal commas"] if self.style.decimal == "," else [])]

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The rows in order, in bounded memory."""
        with self._wording_errors():
            for frame in self.source.chunks():
                frame.attrs["style"] = self.style
                yield frame

    def read(self) -> pd.DataFrame:
        """The whole table, if it has rows and is within the limits."""
        rows = self.source.rows
        if self.source.delimiter is not None:
            rows = delimited.count_lines(self.path) - 1
        check_table_size(rows, len(self.columns), str(self.path))
        frames, rows = [], 0
        for frame in self.chunks():
            frames.append(frame)
            rows += len(frame)
            check_table_size(rows, len(self.columns), str(self.path))
        if not rows:
            raise InputError(f"{self.path} has a header but no rows.")
        return pd.concat(frames)

    def _find_style(self, frame: pd.DataFrame | None, options: Options) -> cells.Style:
        """Lets the columns that show their conventions speak for those that do not."""
        texts: list[str] = []
        for _, column in () if frame is None else frame.items():
            sample = column.iloc[:: len(column) // _STYLE_SAMPLE + 1].tolist()
            texts += {cell for cell in sample if isinstance(cell, str)}
        mark = cells.decimal_mark([cells.number_readings(text) for text in texts])
        style = cells.Style(options.decimal or mark, options.day_first, self.source.delimiter)
        if style.decimal is None and style.delimiter == ",":
            style = dataclasses.replace(style, decimal=".")
        if style.day_first is None and len(orders := cells.day_orders(texts)) == 1:
            style = dataclasses.replace(style, day_first=orders.pop())
        return dataclasses.replace(style, source=str(self.path))

    @contextlib.contextmanager
    def _wording_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # each library has its own for a damaged file
            cause = getattr(error, "strerror", None) or f"it may be damaged ({error})"
            raise InputError(f"Cannot read {self.path}: {cause}.") from error


def _opener(path: Path) -> Callable[[Path, Collection[str], Options], Source]:
    """Goes by the content, since exports often have the wrong extension."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a stream; give the table as a file.")
    with path.open("rb") as file:
        start = file.read(64)
    suffix = path.suffix.lower()
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")) and suffix not in (".zip", ".cll"):
        return typed.open_workbook
    if start.startswith((b"PK\3\4", b"\x1f\x8b")):
        raise InputError(f"{path} is an archive or a model, not a table.")
    if (start.startswith(b"PAR1") and b"\x15" in start) or suffix in (".parquet", ".pq"):
        return typed.open_parquet
    if suffix in (".jsonl", ".ndjson", ".json") or start.lstrip().startswith(b'{"'):
        return typed.open_json_lines
    return delimited.open_delimited
