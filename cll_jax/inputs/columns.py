"""What a column of a table holds, and how it becomes inputs of a network."""

import collections
import dataclasses
import re
import warnings

import numpy as np
import pandas as pd

from cll_jax._base.notices import counted, listed, warn
from cll_jax.tables import cells as read
from cll_jax.tables.cells import Style
from cll_jax.tables.names import COLLECTIONS, as_text, fold, names_pictures

MAX_CATEGORIES = 200
_SAMPLE_CELLS = 2_000
# A column is of numbers or dates if this share of its filled cells are.
_CLEAR_MAJORITY = 0.8
# With fewer rows, being all different says little.
_FEWEST_IDENTIFIERS = 12
_ID_WORDS = {"id", "uuid", "guid"}
_SERIAL_WORDS = _ID_WORDS | {"key", "number", "nr", "row"}


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is read.

    Attributes:
        kind: "number", "date", "category", "image", "text" or "left out".
        note: what was found, or why it is left out.
        centre, spread: standardise a number or a date.
        has_gaps: a number or a date was missing in training, so an input says when it is.
        categories: folded; "" stands for missing. Any other value sets no input.
        day_first, unit: how the training table wrote its dates, and what followed its numbers.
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
        """How many inputs it sets."""
        return len(self.categories) if self.kind == "category" else 1 + self.has_gaps

    def values(self, cells: pd.Series, style: Style) -> np.ndarray:
        """[n] standardised numbers with NaN for missing, or category indices with −1 for unseen."""
        if self.kind == "category":
            codes, keys = _category_keys(cells)
            index = {key: position for position, key in enumerate(self.categories)}
            unseen = [key for key in keys if key and key not in index]
            if unseen and style.source and len(index) < MAX_CATEGORIES:
                warn(
                    f"Column {self.name!r} has values that are new to the model: {listed(unseen)}."
                )
            return np.array([index.get(key, -1) for key in keys], np.int16)[codes]
        if self.kind == "number":
            found = read.read_numbers(cells, style, self.unit)
        else:
            if style.day_first is None:
                style = dataclasses.replace(style, day_first=self.day_first)
            found, _ = read.read_dates(cells, style)
        return standardise(found, self.centre, self.spread)


def describe_column(cells: pd.Series, style: Style) -> Column:
    """Works out what the cells hold. A kind that the user has declared is taken as it is."""
    name = as_text(cells.name)
    declared = dict(style.kinds).get(name)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        declared = declared or "category"
    kind, unit = _kind(cells)
    kind = declared or kind
    if kind == "nested":
        return Column(name, "left out", "holds lists or objects")
    if kind == "category":
        return _describe_categories(name, cells, style, may_identify=not declared)
    if kind == "date":
        values, day_first = read.read_dates(cells, style)
    else:
        values, day_first = read.read_numbers(cells, style, unit), None
    present = values[~np.isnan(values)]
    gaps = len(values) - len(present)
    if not len(present):
        return Column(name, "left out", "empty")
    if present.min() == present.max() and not gaps:
        return Column(name, "left out", "the same in every row")
    if kind == "number" and not declared and (present == np.round(present)).all():
        if _is_serial(name, present, pd.api.types.is_float_dtype(cells)):
            return Column(name, "left out", "an identifier")
        if _last_word(name) in _ID_WORDS:
            return _describe_categories(name, cells, style, may_identify=True)
    low, high = (
        np.datetime64(int(np.floor(end)), "D") if kind == "date" else f"{end:.7g}"
        for end in (present.min(), present.max())
    )
    note = f"{low} to {high} {unit}".rstrip() + (f", {gaps:,} missing" if gaps else "")
    centre, spread = map(float, moments(present))
    return Column(name, kind, note, centre, spread, gaps > 0, day_first=day_first, unit=unit)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation along the first axis, ignoring NaN.

    The outer hundredths are pulled in first, so that one 999999 does not flatten all the rest.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN columns
        low, high = np.nanquantile(values, [0.01, 0.99], axis=0, method="nearest")
        kept = np.where(low < high, np.clip(values, low, high), values)
        size = np.maximum(np.nanmax(np.abs(kept), axis=0), 1e-300)  # squares could overflow
        centre, spread = np.nanmean(kept / size, axis=0), np.nanstd(kept / size, axis=0)
    return np.nan_to_num(centre * size), np.where(spread > 1e-14, spread * size, 1.0)


def standardise(values: np.ndarray, centre: object, spread: object) -> np.ndarray:
    """(x − centre)/spread in float32, held within ±6 so that no one cell decides a prediction."""
    with np.errstate(over="ignore"):
        return np.clip((values - np.asarray(centre)) / np.asarray(spread), -6, 6).astype(np.float32)


def _kind(cells: pd.Series) -> tuple[str, str]:
    """The kind of the cells, and the unit that follows them if they are numbers."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        return "date", ""
    if pd.api.types.is_bool_dtype(cells):
        return "category", ""
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_timedelta64_dtype(cells):
        return "number", ""
    if any(isinstance(value, COLLECTIONS) for value in cells.iloc[:_SAMPLE_CELLS].tolist()):
        return "nested", ""
    codes, values = read.distinct(cells)
    filled = codes[np.array([value != "" for value in values])[codes]]
    sample = (as_text(values[code]) for code in filled[:: len(filled) // _SAMPLE_CELLS + 1])
    votes: collections.Counter[tuple[str, str]] = collections.Counter()
    for text, count in collections.Counter(sample).items():
        if not read.is_gap(text):
            number, unit = read.split_unit(text)
            kind = "number" if read.is_number(number) else "date" if read.is_date(text) else "text"
            votes[kind, unit] += count
    for (kind, unit), count in votes.most_common(1):
        if kind != "text" and count >= _CLEAR_MAJORITY * votes.total():
            return kind, unit
    return "category", ""


def _category_keys(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, values = read.distinct(cells)
    return codes, [
        "" if key in read.MISSING else key.rstrip(".") or key for key in map(fold, values)
    ]


def _describe_categories(name: str, cells: pd.Series, style: Style, may_identify: bool) -> Column:
    codes, keys = _category_keys(cells)
    counts: collections.Counter[str] = collections.Counter()
    for key, count in zip(keys, np.bincount(codes, minlength=len(keys)), strict=True):
        counts[key] += int(count)
    counts = +counts
    if len(counts) < 2:
        return Column(name, "left out", "empty" if counts[""] else "the same in every row")
    named = [key for key in counts if key]
    share = len(named) / (len(cells) - counts[""])
    most = 0.2 if _last_word(name) in _SERIAL_WORDS else 0.5
    many = len(named) >= _FEWEST_IDENTIFIERS and share > most
    if may_identify and (many or (share == 1 and _last_word(name) in _ID_WORDS)):
        reason, hint, flag = "an identifier", "", "--" if style.source else ""
        if names_pictures(named[:_SAMPLE_CELLS]):
            reason, hint = "names of pictures", f", which {flag}image_column would read"
        elif np.mean([key.count(" ") for key in named]) >= 2:
            reason, hint = "free text", f", which {flag}text_column would read"
        return Column(name, "left out", f"{reason}: {len(named):,} different values{hint}")
    kept = sorted(counts, key=lambda key: (-counts[key], key))[:MAX_CATEGORIES]
    note = counted(len(named), "value")
    note += f", of which the {len(kept)} commonest are used" if len(kept) < len(counts) else ""
    note += f", {counts['']:,} missing" if counts[""] else ""
    return Column(name, "category", note, categories=tuple(sorted(kept)))


def _last_word(name: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return words[-1].casefold() if words else ""


def _is_serial(name: str, values: np.ndarray, stored_as_floats: bool) -> bool:
    """Whether whole numbers count the rows or, going by the column's name, label them."""
    different = len(np.unique(values))
    if different < _FEWEST_IDENTIFIERS:
        return different == len(values) and _last_word(name) in _ID_WORDS
    if _last_word(name) in _SERIAL_WORDS and different > 0.2 * len(values):
        return True
    shuffled_count = different == len(values) == np.ptp(values) + 1
    counts_up = different > 0.2 * len(values) and np.mean(np.diff(values) == 1) > 0.8
    return not stored_as_floats and bool(shuffled_count or counts_up)
