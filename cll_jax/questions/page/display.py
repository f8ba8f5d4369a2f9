"""What a person sees of a row: its pictures, its texts and its other values."""

import io
from collections.abc import Hashable, Sequence

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.inputs.column_guessing import suggested_flag
from cll_jax.inputs.column_kinds import IGNORED, header_of
from cll_jax.inputs.encoders.picture_files import find_picture
from cll_jax.inputs.encoders.pictures import open_picture
from cll_jax.questions.pool import Pool
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text, is_packed_picture

# Nobody reads more values than this for one answer.
_MOST_VALUES = 60
_LONGEST_SIDE = 2400
_JPEG_QUALITY = 92
# This many rows show what kind of cells a column holds.
_SAMPLE_ROWS = 1000


class Display:
    """Shows some columns of a questioner's rows.

    Args:
        pool: The rows. Pictures' names are relative to their file, if they came from one.
        show: The columns, in order. By default all that are not ids, labels or ignored.
    """

    def __init__(self, pool: Pool, show: Sequence[Hashable]) -> None:
        table = pool.x
        if isinstance(table, pd.Series):
            table = table.to_frame("item" if table.name is None else table.name)
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                "The page cannot show an array. Give the Questioner a DataFrame, or a list of "
                "texts or of pictures' files."
            )
        declared = pool.kinds.resolve(table) if table is pool.x else {}
        kinds = {name: declared.get(as_text(name)) for name in table}
        shown = header_of(table).require(show) or [
            name for name in table if kinds[name] != IGNORED and name not in pool.labels.columns
        ]
        by_kind: dict[str, list[Hashable]] = {"image": [], "text": [], "value": []}
        for name in shown:
            by_kind[_kind(table[name], kinds[name])].append(name)
        self._table, self._style = table, style_of(table)
        self._pictures, self._texts, self._values = by_kind.values()

    def row(self, position: int) -> dict[str, object]:
        """The row as JSON data. A picture is an address, and its file's name is never sent."""

        def cells(columns: Sequence[Hashable]) -> list[dict[str, str]]:
            return [
                {"column": as_text(name), "text": self._text(position, name)} for name in columns
            ]

        return {
            "pictures": [
                {"column": as_text(name), "path": f"pictures/{position}/{index}"}
                for index, name in enumerate(self._pictures)
                if self._text(position, name) or is_packed_picture(self._table[name].iloc[position])
            ],
            "texts": [cell for cell in cells(self._texts) if cell["text"]],
            "values": cells(self._values[:_MOST_VALUES]),
            "more": len(self._values[_MOST_VALUES:]),
        }

    def picture(self, position: int, index: int) -> bytes:
        """The row's picture of that index, upright and as a JPEG, which every browser shows."""
        path = None
        if position < len(self._table) and index < len(self._pictures):
            path = find_picture(self._table[self._pictures[index]].iloc[position], self._style)
        if path is None:
            raise InputError("is missing")
        image, _ = open_picture(path, _LONGEST_SIDE // 2)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
        return encoded.getvalue()

    def _text(self, position: int, column: Hashable) -> str:
        return as_text(self._table[column].iloc[position]).strip()


def _kind(cells: pd.Series, declared: str | None) -> str:
    """Whether a column is shown as "image", "text" or "value", even if the model ignores it."""
    kind = declared
    if declared in (None, IGNORED):
        kind = (suggested_flag(cells.iloc[:_SAMPLE_ROWS]) or "").removesuffix("_column")
    return kind if kind in ("image", "text") else "value"
