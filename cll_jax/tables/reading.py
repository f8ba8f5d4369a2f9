"""Opening a table of any format."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_table_bytes, check_table_size
from cll_jax.tables import cells
from cll_jax.tables.delimited import open_delimited
from cll_jax.tables.grid import open_workbook
from cll_jax.tables.json_records import open_json
from cll_jax.tables.names import Header
from cll_jax.tables.parquet import open_parquet
from cll_jax.tables.source import Options, chunk_rows

# About this many cells of each column show how the file writes numbers and dates.
_STYLE_SAMPLE = 300
# Each column of each chunk costs some kilobytes, which short chunks that are all kept would waste.
_FEWEST_ROWS_IN_A_KEPT_CHUNK = 1_000
_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), open_workbook),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), open_json),
}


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

    Args:
        path: The file.
        expected: Columns that should be there, which tell the header from a title above it.
        options: What the user says about the file.
        may_be_empty: Whether `read` takes a header without rows.

    Attributes:
        columns: The columns' names.
        header: Finds a column by a name as the user types it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        expected: Collection[str] = (),
        options: Options | None = None,
        may_be_empty: bool = False,
    ) -> None:
        self.path, options = Path(path).expanduser(), options or Options()
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"{self.path} is a folder or a stream; give the table as a file.")
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        with wording_errors(self.path):
            self.source = _READERS.get(suffix, open_delimited)(self.path, expected, options)
        self.columns = self.source.columns
        self.header = Header(self.columns, str(self.path))
        self._options, self._may_be_empty = options, may_be_empty

    @functools.cached_property
    def style(self) -> cells.Style:
        """How the file writes numbers and dates, judged from its first chunk."""
        with wording_errors(self.path):
            chunks = self.source.chunks(chunk_rows(len(self.columns)))
            return self._find_style(next(chunks, pd.DataFrame()), self._options)

    @property
    def notes(self) -> list[str]:
        """How the file was read, where it is not plain."""
        return [*self.source.notes, *(["decimal commas"] if self.style.decimal == "," else [])]

    def chunks(self) -> Iterator[pd.DataFrame]:
        """Yields the rows in order, some thousands at a time."""
        with wording_errors(self.path):
            for frame in self.source.chunks(chunk_rows(len(self.columns))):
                cells.set_style(frame, self.style)
                yield frame

    def read(self) -> pd.DataFrame:
        """Gives the whole table, if it is within the limits."""
        with wording_errors(self.path):
            check_table_size(self.source.estimate_rows(), len(self.columns), str(self.path))
            if self.source.column_chunks:
                table = self._joined(self.source.column_chunks(), axis=1)
            else:
                size = chunk_rows(len(self.columns), _FEWEST_ROWS_IN_A_KEPT_CHUNK)
                table = self._joined(self.source.chunks(size), axis=0)
        if not (len(table) or self._may_be_empty):
            raise InputError(f"{self.path} has a header but no rows.")
        # Opening a wide Parquet file again for its first rows would take more memory than this.
        self.style = self._find_style(table.iloc[: chunk_rows(len(self.columns))], self._options)
        cells.set_style(table, self.style)
        return table

    def _joined(self, chunks: Iterable[pd.DataFrame], axis: Literal[0, 1]) -> pd.DataFrame:
        """Refuses as soon as the chunks pass a limit, which is before they fill the memory."""
        kept, num_rows, num_bytes = [], 0, 0
        for chunk in chunks:
            kept.append(chunk)
            num_rows = len(chunk) + (num_rows if axis == 0 else 0)
            num_bytes += int(chunk.memory_usage(index=False, deep=True).sum())
            check_table_size(num_rows, len(self.columns), str(self.path))
            check_table_bytes(num_bytes, str(self.path))
        if not num_rows:
            return pd.DataFrame(columns=self.columns, index=pd.RangeIndex(0))
        return pd.concat(kept, axis=axis)

    def _find_style(self, frame: pd.DataFrame, options: Options) -> cells.Style:
        """Lets the columns that show their conventions speak for those that do not."""
        texts: list[str] = []
        for _, column in frame.iloc[:: len(frame) // _STYLE_SAMPLE + 1].items():
            texts += {cell for cell in column.tolist() if isinstance(cell, str)}
        decimal = options.decimal or cells.decimal_mark(list(map(cells.number_readings, texts)))
        if decimal is None and self.source.delimiter == ",":
            decimal = "."
        day_first = options.day_first
        if day_first is None and len(orders := cells.day_orders(texts)) == 1:
            day_first = orders.pop()
        return cells.Style(decimal, day_first, self.source.delimiter, str(self.path))


@contextlib.contextmanager
def wording_errors(path: Path) -> Iterator[None]:
    """Turns a failure to read the file into an InputError."""
    try:
        yield
    except (InputError, MemoryError, Warning):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        cause = getattr(error, "strerror", None) or f"it may be damaged ({error})"
        raise InputError(f"Cannot read {path}: {cause}.") from error
