"""Working out from the training table what each column holds."""

import collections
import dataclasses
import re
from typing import Literal

import numpy as np
import pandas as pd

from cll_jax._base.notices import counted
from cll_jax.inputs.codes import without_codes
from cll_jax.inputs.column_kinds import IGNORED
from cll_jax.inputs.columns import (
    MAX_CATEGORIES,
    Column,
    category_keys,
    fit_quantity,
    with_plain_type,
)
from cll_jax.inputs.scaling import column_moments
from cll_jax.tables.cells import (
    Style,
    distinct,
    first_year_of,
    is_date,
    is_gap,
    is_number,
    read_dates,
    read_numbers,
    split_bound,
    split_unit,
    without_bounds,
)
from cll_jax.tables.names import COLLECTIONS, UNSPACED, as_text, is_packed_picture, names_pictures

EmbeddingParameter = Literal["image_column", "text_column"]

_SAMPLE_CELLS = 2_000
# A column holds numbers or dates if this share of its filled cells do.
_CLEAR_MAJORITY = 0.8
# With fewer different values than this, being all different says little.
_FEWEST_IDENTIFIERS = 12
# A column that is named like an identifier, or counts up, is one once this share of it differs.
_DISTINCT_SHARE_OF_IDENTIFIERS = 0.2
# Any other text is too varied for categories once this share of it differs.
_DISTINCT_SHARE_OF_TEXT = 0.5
# Free text has at least this many words in a cell, on average, and fewer rows for each text.
_FEWEST_WORDS, _ROWS_OF_A_PHRASE = 3, 10
# In a script without spaces, a word has about two characters.
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")
# Words such as "number" and "key" also end the names of real inputs, so they decide nothing.
_IDENTIFIER_WORDS = {"id", "uuid", "guid"}
# They do name a counter, if hardly any two of its whole numbers are equal, and they are in order or
# leave small gaps.
_COUNTER_WORDS = {"no", "nr", "num", "number", "key", "index", "seq", "serial", "row", "ticket"}
_NEARLY_ALL, _LONGEST_STEP = 0.95, 10
# Sorted measurements crowd somewhere. A counter is never further than this from an even spread.
_UNEVENNESS, _FEWEST_TO_SHOW_SPREAD = 0.1, 50


def fit_column(cells: pd.Series, style: Style, declared: str | None = None) -> Column:
    """Decides how to read a column.

    Args:
        cells: the column of the training table.
        style: how that table was written.
        declared: "number", "category" or "ignored" if the user said so, which is not questioned.
    """
    name = as_text(cells.name)
    if declared == IGNORED:
        return Column(name, "left out", IGNORED)
    cells = with_plain_type(cells)
    if declared is None and isinstance(cells.dtype, pd.CategoricalDtype):
        declared = "category"
    guessed, unit = _guess_kind(cells)
    kind = declared or guessed
    if kind == "nested":
        return Column(name, "left out", "holds lists or objects")
    if kind == "category":
        return _fit_categories(name, cells, is_declared=bool(declared))
    if kind == "date":
        first_year = first_year_of(cells, style)
        column = _fit_numbers(name, kind, *read_dates(cells, style, first_year))
        return dataclasses.replace(column, first_year=first_year)
    cells, sides = without_bounds(cells)
    values = read_numbers(cells, style, unit)
    present = values[~np.isnan(values)]
    if not declared and _varies(values) and (present == np.round(present)).all():
        if _are_identifiers(name, present, pd.api.types.is_float_dtype(cells)):
            return Column(name, "left out", "an identifier")
        if _is_named_like_an_identifier(name):  # A few codes, as in store_id, have no order.
            return _fit_categories(name, cells, is_declared=False)
    column = _fit_numbers(name, kind, values, unit=unit, at_face_value=bool(declared))
    return dataclasses.replace(column, has_bounds=bool(sides.any()))


def suggested_flag(cells: pd.Series) -> EmbeddingParameter | None:
    """Returns the parameter to name a column in, if it holds free text or names of pictures."""
    cells = with_plain_type(cells)
    if cells.dtype == object and any(map(is_packed_picture, cells.iloc[:_SAMPLE_CELLS])):
        return "image_column"
    if isinstance(cells.dtype, pd.CategoricalDtype) or _guess_kind(cells)[0] != "category":
        return None
    counts = _category_counts(cells)
    values = [key for key in counts if key]
    if not values:
        return None
    parameter = _parameter_for_varied_text(values)
    # A few phrases that many rows share are categories.
    filled = len(cells) - counts[""]
    is_varied = len(values) > _DISTINCT_SHARE_OF_TEXT * filled or len(values) > MAX_CATEGORIES
    is_varied |= len(values) >= max(filled / _ROWS_OF_A_PHRASE, 2 * _FEWEST_IDENTIFIERS)
    return parameter if is_varied or parameter == "image_column" else None


def holds_free_text(cells: pd.Series) -> bool:
    """Whether a column is text without being declared so. A few texts may be categories."""
    if cells.dtype.kind != "O":
        return False
    # A glance rules out most columns, and spares reading them twice.
    sample = filter(None, map(as_text, cells.iloc[:: len(cells) // _SAMPLE_CELLS + 1].tolist()))
    has_words = any(len(_WORD.findall(text)) >= _FEWEST_WORDS for text in sample)
    is_text = has_words and suggested_flag(cells) == "text_column"
    return is_text and len(_category_counts(cells)) >= _FEWEST_IDENTIFIERS


def _guess_kind(cells: pd.Series) -> tuple[str, str]:
    """Returns the kind of the cells, and the unit that follows them if they are numbers."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        return "date", ""
    if pd.api.types.is_bool_dtype(cells):
        return "category", ""
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_timedelta64_dtype(cells):
        return "number", ""
    if any(isinstance(value, COLLECTIONS) for value in cells.iloc[:_SAMPLE_CELLS].tolist()):
        return "nested", ""
    codes, values = distinct(cells)
    filled = codes[np.array([value != "" for value in values])[codes]]
    sample = (as_text(values[code]) for code in filled[:: len(filled) // _SAMPLE_CELLS + 1])
    votes: collections.Counter[tuple[str, str]] = collections.Counter()
    for text, count in collections.Counter(sample).items():
        # A bound may be a number, or a category such as an age group.
        if not (is_gap(text) or split_bound(text)[1]):
            number, unit = split_unit(text)
            kind = "number" if is_number(number) else "date" if is_date(text) else "category"
            votes[kind, unit] += count
    winner = max(votes, key=votes.__getitem__, default=("category", ""))
    return winner if votes[winner] >= _CLEAR_MAJORITY * votes.total() else ("category", "")


def _varies(values: np.ndarray) -> bool:
    """Whether there are two different values, of which one may be missing."""
    present = values[~np.isnan(values)]
    return len(present) > 0 and (len(present) < len(values) or present.min() < present.max())


def _fit_numbers(
    name: str,
    kind: str,
    values: np.ndarray,
    day_first: bool | None = None,
    unit: str = "",
    at_face_value: bool = True,
) -> Column:
    """Describes numbers, or dates in days since 1970."""
    present = values[~np.isnan(values)]
    if not _varies(values):
        return Column(name, "left out", "the same in every row" if len(present) else "empty")
    column, ordinary = fit_quantity(name, np.sort(present), at_face_value)
    real = without_codes(present, column.codes)
    low, high = (
        np.datetime64(int(np.floor(end)), "D") if kind == "date" else f"{end:.7g}"
        for end in (np.nanmin(real), np.nanmax(real))
    )
    gaps = len(values) - len(present)
    note = f"{low} to {high} {unit}".rstrip() + (f", {gaps:,} missing" if gaps else "")
    centre, spread = map(float, column_moments(ordinary))
    return dataclasses.replace(
        column,
        kind=kind,
        note=f"{note}; {column.note}" if column.note else note,
        centre=centre,
        spread=spread,
        has_gaps=column.has_gaps or gaps > 0,
        day_first=day_first,
        unit=unit,
    )


def _category_counts(cells: pd.Series) -> collections.Counter[str]:
    codes, keys = category_keys(cells)
    counts: collections.Counter[str] = collections.Counter()
    for key, count in zip(keys, np.bincount(codes, minlength=len(keys)), strict=True):
        if count:
            counts[key] += int(count)
    return counts


def _fit_categories(name: str, cells: pd.Series, is_declared: bool) -> Column:
    counts = _category_counts(cells)
    gaps, values = counts[""], [key for key in counts if key]
    if len(counts) < 2:
        return Column(name, "left out", "empty" if gaps else "the same in every row")
    if not is_declared and _are_too_varied(name, len(values), len(cells) - gaps):
        return Column(name, "left out", _describe_varied_text(values))
    commonest = sorted(counts, key=lambda key: (-counts[key], key))[:MAX_CATEGORIES]
    note = counted(len(values), "value")
    if len(commonest) < len(counts):
        note += f", of which the {len(commonest)} commonest are used"
    if gaps:
        note += f", {gaps:,} missing"
    return Column(name, "category", note, categories=tuple(sorted(commonest)))


def _are_too_varied(name: str, different: int, filled: int) -> bool:
    """Whether so many of the cells differ that they identify rows and do not group them."""
    is_named_so = _is_named_like_an_identifier(name)
    if different < _FEWEST_IDENTIFIERS:
        return is_named_so and different == filled
    share = _DISTINCT_SHARE_OF_IDENTIFIERS if is_named_so else _DISTINCT_SHARE_OF_TEXT
    return different > share * filled


def _are_identifiers(name: str, values: np.ndarray, stored_as_floats: bool) -> bool:
    """Whether whole numbers count the rows or, going by the column's name, label them."""
    different = len(np.unique(values))
    if _is_named_like_an_identifier(name):
        return _are_too_varied(name, different, len(values))
    if different < _FEWEST_IDENTIFIERS:
        return False
    are_distinct, steps = different >= _NEARLY_ALL * len(values), np.diff(values)
    is_in_order = max(np.mean(steps > 0), np.mean(steps < 0)) >= _NEARLY_ALL
    is_dense = np.ptp(values) < _LONGEST_STEP * len(values)
    if are_distinct and (is_in_order or is_dense) and _last_word(name) in _COUNTER_WORDS:
        return True
    if stored_as_floats:
        return False
    is_shuffled_count = different == len(values) == np.ptp(values) + 1
    counts_up = np.mean(np.abs(steps) == 1) > _CLEAR_MAJORITY
    is_varied = different > _DISTINCT_SHARE_OF_IDENTIFIERS * len(values)
    places = (np.sort(values) - values.min()) / np.ptp(values)
    is_even = np.abs(places - np.linspace(0, 1, len(values))).max() < _UNEVENNESS
    runs_evenly = is_in_order and is_even and different >= _FEWEST_TO_SHOW_SPREAD
    return bool(is_shuffled_count or (counts_up and is_varied) or runs_evenly)


def _is_named_like_an_identifier(name: str) -> bool:
    """Whether the name's last word is one such as "id", as in order_id or customerId."""
    return _last_word(name) in _IDENTIFIER_WORDS


def _last_word(name: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no")))
    return words[-1].casefold() if words else ""


def _describe_varied_text(values: list[str]) -> str:
    count, parameter = f"{len(values):,} different values", _parameter_for_varied_text(values)
    if parameter is None:
        return f"an identifier: {count}"
    contents = "names of pictures" if parameter == "image_column" else "free text"
    return f"{contents}: {count}, which --{parameter} would read, or {parameter}= in Python"


def _parameter_for_varied_text(values: list[str]) -> EmbeddingParameter | None:
    if names_pictures(values[:_SAMPLE_CELLS]):
        return "image_column"
    has_sentences = (
        np.mean([len(_WORD.findall(v)) for v in values[:_SAMPLE_CELLS]]) >= _FEWEST_WORDS
    )
    return "text_column" if has_sentences else None
