"""One column of a table, as a fitted model reads it."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from cll_jax._base.notices import counted, listed, warn
from cll_jax.inputs.codes import find_codes, is_new_code, spelled, without_codes
from cll_jax.inputs.scaling import find_fences, fit_curve, follow_curve, standardise, wildness
from cll_jax.tables.cells import (
    MISSING,
    Style,
    distinct,
    is_gap,
    read_dates,
    read_numbers,
    without_bounds,
)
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
        codes: the numbers that stand for missing, such as −999, in rising order.
        code_limits: a customary code below the first or above the second is missing too, although
            training had none. Without limits, every other number is real.
        fences: a number outside these two is wild. It counts as average, and a last input says
            how far out it lies.
        knots: if there are any, a curve through them replaces `centre` and `spread`.
        levels: the input at each knot.
        first_year: the earliest year that two digits stand for, if training had such dates.
        has_bounds: whether training had cells such as <8, so that a last input gives their side.
            With None, as in model files before format 5, such a cell is missing.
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
    codes: tuple[float, ...] = ()
    code_limits: tuple[float, ...] = ()
    fences: tuple[float, ...] = ()
    knots: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    first_year: int | None = None
    has_bounds: bool | None = None

    @property
    def width(self) -> int:
        """The number of inputs that a number, a date or a category sets."""
        if self.kind == "category":
            return len(self.categories)
        return 1 + self.has_gaps + bool(self.fences) + bool(self.has_bounds)

    def read(self, cells: pd.Series, style: Style) -> np.ndarray:
        """Returns the [n, width] inputs of numbers or dates, or [n] indices into `categories`."""
        cells = with_plain_type(cells)
        if self.kind == "category":
            return self._read_categories(cells)
        if self.kind == "date":
            if style.day_first is None:
                style = dataclasses.replace(style, day_first=self.day_first)
            return self.scale(read_dates(cells, style, self.first_year)[0])
        if self.has_bounds is not None:
            cells, sides = without_bounds(cells)
        inputs = self.scale(self._without_new_codes(read_numbers(cells, style, self.unit)))
        return np.hstack([inputs, sides[:, None]], dtype=np.float32) if self.has_bounds else inputs

    def new_gaps(self, cells: pd.Series) -> np.ndarray:
        """An [n] mask of the empty cells, if training had none."""
        if self.has_gaps or "" in self.categories:
            return np.zeros(len(cells), bool)
        if cells.dtype.kind in "fiu":
            return cells.isna().to_numpy()
        codes, keys = category_keys(cells)
        return np.array([not key if self.categories else is_gap(key) for key in keys])[codes]

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Turns [n] numbers, with NaN for missing, into the network's [n, width] inputs."""
        values = without_codes(values, self.codes)
        if self.knots:
            inputs = [follow_curve(values, self.knots, self.levels)]
        else:
            inputs = [standardise(values, self.centre, self.spread)]
        if self.has_gaps:
            inputs.append(np.isnan(values))
        if self.fences:
            inputs.append(wildness(values, *self.fences))
            inputs[0][inputs[-1] != 0] = 0
        inputs[0][np.isnan(values)] = 0
        return np.stack(inputs, axis=1, dtype=np.float32)

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """Expands [m] results of `read` to the network's [m, width] inputs."""
        if self.kind == "category":
            return values[:, None] == np.arange(self.width, dtype=values.dtype)
        return values

    def _without_new_codes(self, values: np.ndarray) -> np.ndarray:
        if not self.code_limits:
            return values
        is_new = is_new_code(without_codes(values, self.codes), *self.code_limits)
        if is_new.any():
            warn_of_new_codes({self.name: np.unique(values[is_new])})
        return np.where(is_new, np.nan, values)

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


def warn_of_codes(columns: Iterable[Column]) -> None:
    """Says in one warning which numbers of the training rows are read as missing."""
    if codes := {column.name: column.codes for column in columns if column.codes}:
        warn(
            f"Read as codes for missing: {_codes_by_column(codes)}. If they are real values, name "
            "the columns in fit's --numbers, or numbers= in Python."
        )


def warn_of_new_codes(codes: Mapping[str, Iterable[float]]) -> None:
    """Says which numbers are read as missing, although training did not show them."""
    warn(f"Read as codes for missing, though new to the model: {_codes_by_column(codes)}.")


def _codes_by_column(codes: Mapping[str, Iterable[float]]) -> str:
    names = collections.defaultdict(list)
    for name, found in codes.items():
        for code in found:
            names[spelled([code])].append(name)
    return "; ".join(
        f"{code} in column{'s' * (len(where) > 1)} {listed(where)}" for code, where in names.items()
    )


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


def fit_quantity(name: str, cells: np.ndarray, at_face_value: bool) -> tuple[Column, np.ndarray]:
    """Finds the codes, the wild values and the tail of a column.

    Args:
        name: the column's name.
        cells: its [n] numbers in rising order, without NaN.
        at_face_value: whether every number is real, so that none is a code or wild.

    Returns:
        A column whose note says what was found, and the ordinary cells. Their moments are left to
        the caller, who may have thousands of columns to do at once.
    """
    notes = []
    codes, limits = ((), ()) if at_face_value else find_codes(cells)
    real = cells[~np.isnan(without_codes(cells, codes))]
    if codes:
        notes.append(
            f"{spelled(codes)} read as missing in {counted(len(cells) - len(real), 'cell')}"
        )
    fences = () if at_face_value else find_fences(real)
    ordinary = real[(fences[0] <= real) & (real <= fences[1])] if fences else real
    if fences:
        notes.append(f"{counted(len(real) - len(ordinary), 'wild outlier')} set apart")
    curve = fit_curve(ordinary)
    column = Column(
        name,
        "number",
        "; ".join(filter(None, [*notes, curve.note])),
        has_gaps=bool(codes),
        codes=codes,
        code_limits=limits,
        fences=fences,
        knots=curve.knots,
        levels=curve.levels,
    )
    return column, ordinary
