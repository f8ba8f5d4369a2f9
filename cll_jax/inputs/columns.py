"""One column of a table, as a fitted model reads it."""

import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa

from cll_jax._base.notices import listed, warn
from cll_jax.inputs.scaling import standardise
from cll_jax.tables.cells import MISSING, Style, distinct, read_dates, read_numbers
from cll_jax.tables.names import fold

MAX_CATEGORIES = 200
_UNSEEN = -1
# A table holds truth values as words or as digits, according to the program that saved it.
_TRUTH_SPELLINGS = ({"false": "0", "true": "1"}, {"0": "false", "1": "true"})


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is read. A model file stores these fields under their names.

    Attributes:
        name: the column's name in the training table.
        kind: "number", "date", "category", "image", "text" or "left out".
        note: what the column held, or why it is left out.
        centre: is subtracted from a number, or from a date in days since 1970.
        spread: then divides it.
        has_gaps: a number or a date was missing in training, so a second input says when it is.
        categories: the values that have an input each, in lower case; "" stands for missing.
        day_first: whether the training table wrote the day before the month, if it showed that.
        unit: what followed the numbers in the training table, such as "kg".
    """

    name: str
    kind: str
    note: str
    centre: float = 0.0
    spread: float = 1.0
    has_gaps: bool = False
    categories: tuple[str, ...] = ()
    day_first: bool | None = None
    unit: str = ""

    @property
    def width(self) -> int:
        """The number of inputs that a number, a date or a category sets."""
        return len(self.categories) if self.kind == "category" else 1 + self.has_gaps

    def read(self, cells: pd.Series, style: Style) -> np.ndarray:
        """Returns [n] standardised values with NaN for missing, or indices into `categories`."""
        cells = with_plain_type(cells)
        if self.kind == "category":
            return self._read_categories(cells)
        if self.kind == "number":
            values = read_numbers(cells, style, self.unit)
        else:
            if style.day_first is None:
                style = dataclasses.replace(style, day_first=self.day_first)
            values, _ = read_dates(cells, style)
        return standardise(values, self.centre, self.spread)

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """Expands [m] results of `read` to the network's [m, width] inputs."""
        if self.kind == "category":
            return values[:, None] == np.arange(self.width, dtype=values.dtype)
        missing = np.isnan(values)
        filled = np.where(missing, np.float32(0), values)
        return np.column_stack([filled, missing]) if self.has_gaps else filled[:, None]

    def _read_categories(self, cells: pd.Series) -> np.ndarray:
        codes, keys = category_keys(cells)
        positions = {key: position for position, key in enumerate(self.categories)}
        for spellings in _TRUTH_SPELLINGS:
            if positions.keys() - {""} <= spellings.keys():
                positions |= {spellings[key]: positions[key] for key in positions if key}
        unseen = [key for key in keys if key and key not in positions]
        # Where the rarest categories were left out, only a column of nothing else is a surprise.
        is_complete = len(self.categories) < MAX_CATEGORIES
        if unseen and (is_complete or not any(key and key in positions for key in keys)):
            warn(f"Column {self.name!r} has values that are new to the model: {listed(unseen)}.")
        return np.array([positions.get(key, _UNSEEN) for key in keys], np.int16)[codes]


def category_keys(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Returns each cell's index into a list of keys, in which two spellings of a value agree."""
    codes, values = distinct(cells)
    keys = ["" if key in MISSING else key.rstrip(".") or key for key in map(fold, values)]
    return codes, keys


def with_plain_type(cells: pd.Series) -> pd.Series:
    """Gives cells that are Arrow-backed, or Python objects, the type that pandas usually has."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        plain = pa.array(cells).to_pandas(date_as_object=False)
        return plain.set_axis(cells.index).rename(cells.name)
    if cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        return cells.infer_objects()
    return cells
