"""Numbers and dates from cells, however they are written."""

import contextlib
import dataclasses
import decimal
import math
import numbers
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, warn
from cll_jax.tables.names import as_text, fold

MISSING = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat"})
# These can be categories, but among numbers or dates they stand for a gap.
_NO_VALUE = MISSING | {"none", "missing", "unknown", "n.a.", "?", "-", "--", "–", "—", ".", "\\n"}
_NUMBER = re.compile(
    r"[+-]?(\d*|[1-9]\d{0,2}((,\d\d)*(,\d{3})+|([ '’]\d{3})+))(\.\d*)?(e[+-]?\d+)?"
)
_GROUPING = dict.fromkeys(map(ord, ", '’"))
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")
_WITH_UNIT = re.compile(r"(.*\d) ?(°?[^\W\d_][\w/]{0,9})")
_SWAP_MARKS = str.maketrans(".,", ",.")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|(?<!\b\d\.)\d\d)((?:,? .*)?)")
_OTHER_DATE = re.compile(
    rf"\d{{4}}([./-])\d\d?\1\d\d?([ t].*)?|\d{{4}}-(0[1-9]|1[0-2])"
    rf"|([a-z]+,? )?(\d\d?[a-z.]*[ -]{_MONTH}|{_MONTH}\.? \d\d?[a-z]*)[.,]?[ -]\d\d(\d\d)?(,? .*)?"
)
_SPREADSHEET_DAY_OF_1970 = 25_569
_FEW_CELLS = 5


@dataclasses.dataclass(frozen=True)
class Style:
    """What is known of how a table was written. A frame carries it as `attrs["style"]`.

    It settles only the cells that their own column leaves ambiguous.

    Attributes:
        source: the file, whose line numbers are then the frame's index.
        kinds: pairs of a column and what the user says it holds, "number" or "category".
    """

    decimal: str | None = None
    day_first: bool | None = None
    delimiter: str | None = None
    source: str | None = None
    kinds: tuple[tuple[str, str], ...] = ()

    def place(self, index: Any) -> str:
        """Names a row and its file in a message, as in "line 7 of data.csv"."""
        return self.row_name(index) + (f" of {self.source}" if self.source else "")

    def row_name(self, index: object) -> str:
        """Names a row without its file, as in "line 7" for a text file and "row 7" otherwise."""
        return f"{'line' if self.source and self.delimiter else 'row'} {index}"


def style_of(frame: pd.DataFrame) -> Style:
    style = frame.attrs.get("style")
    return style if isinstance(style, Style) else Style()


def distinct(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position in a list of the distinct values, whose last is "" for missing."""
    try:
        codes, values = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # lists and objects in cells
        codes, values = pd.factorize(cells.astype(object).map(as_text))
    return np.where(codes < 0, len(values), codes), [*values.tolist(), ""]


def number_readings(value: Any) -> tuple[float, float]:
    """The value if the decimal mark is a point, and if it is a comma; NaN where it is no number."""
    if isinstance(value, numbers.Real | decimal.Decimal):
        with contextlib.suppress(OverflowError):
            return float(value), float(value)
    text = _CURRENCY.sub("", fold(value)).replace("−", "-").lstrip("'")
    factor = 1.0
    if text.startswith("(") and text.endswith(")"):
        text, factor = text[1:-1], -1.0
    elif text.endswith("-") and text[:1].isdigit():
        text, factor = text[:-1], -1.0
    if text.endswith("%"):
        text, factor = text[:-1].rstrip(), factor / 100
    return factor * _with_point(text), factor * _with_point(text.translate(_SWAP_MARKS))


def decimal_mark(readings: Any) -> str | None:
    """The mark that most of the unambiguous numbers have, from their `number_readings`."""
    point, comma = np.isfinite(np.reshape(readings, (-1, 2))).T
    votes = (point & ~comma).sum() - (comma & ~point).sum()
    return None if votes == 0 else "." if votes > 0 else ","


def day_orders(values: Iterable[Any]) -> set[bool]:
    """Holds True if some date must have its day first, and False if some must have its month."""
    matches = (_YEAR_LAST.fullmatch(fold(value)) for value in values)
    pairs = [(int(match[1]), int(match[3])) for match in matches if match]
    return {first > 12 for first, second in pairs if min(first, second) <= 12 < max(first, second)}


def is_gap(value: Any) -> bool:
    """Whether the cell stands for no value, as `n/a` and a spreadsheet's `#DIV/0!` do."""
    text = fold(value)
    return text in _NO_VALUE or (text.startswith("#") and text.endswith(("!", "?")))


def is_number(value: Any) -> bool:
    return any(map(math.isfinite, number_readings(value)))


def split_unit(value: Any) -> tuple[Any, str]:
    """Splits `12 kg` into its number and its unit; any other value has an empty unit."""
    match = _WITH_UNIT.fullmatch(fold(value)) if isinstance(value, str) else None
    has_unit = match and is_number(match[1]) and not is_number(value)
    return (match[1], match[2]) if match and has_unit else (value, "")


def is_date(value: Any) -> bool:
    text = fold(value)
    return bool(_YEAR_LAST.fullmatch(text) or _OTHER_DATE.fullmatch(text))


def read_numbers(cells: pd.Series, style: Style, unit: str = "") -> np.ndarray:
    """[n] float64, NaN where there is no number. 1,234 is refused if nothing shows its meaning."""
    if pd.api.types.is_numeric_dtype(cells):
        found = cells.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.isfinite(found), found, np.nan)
    if pd.api.types.is_timedelta64_dtype(cells):
        return read_numbers(cells.dt.total_seconds(), style)
    codes, values = distinct(cells)
    if unit:
        parts = zip(values, map(split_unit, values), strict=True)
        values = [number if own == unit else value for value, (number, own) in parts]
    if style.decimal == ".":
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            plain = np.array([float("nan" if v in MISSING else v) for v in values])
            if not np.isinf(plain).any():
                return plain[codes]
    readings = np.array([number_readings(value) for value in values])
    point, comma = np.where(np.isfinite(readings), readings, np.nan).T
    mark = decimal_mark(readings) or style.decimal
    for index in np.flatnonzero(np.abs(point - comma) > 0) if mark is None else ():
        if "," in values[index] or style.delimiter == ";":
            raise InputError(
                f"{_cell(cells, codes == index, style)} could be {point[index]:g} or "
                f"{comma[index]:g}. Give --decimal=. or --decimal=, (in Python, convert it first)."
            )
    first, second = (comma, point) if mark == "," else (point, comma)
    found = np.where(np.isnan(first), second, first)
    _warn_of_unread(cells, codes, values, found, "number", style)
    return found[codes]


def read_dates(cells: pd.Series, style: Style) -> tuple[np.ndarray, bool | None]:
    """[n] days since 1970, NaN where there is no date, and whether the day came first."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        return _days(pd.to_datetime(cells, utc=True)), None
    codes, values = distinct(cells)
    orders = day_orders(values)
    if len(orders) > 1:
        raise InputError(f"Column {cells.name!r} mixes day-first and month-first dates.")
    day_first = orders.pop() if orders else style.day_first
    texts = [fold(value) if is_date(value) else "" for value in values]
    for index, match in enumerate(map(_YEAR_LAST.fullmatch, texts)):
        if match is None:
            continue
        first, mark, second, year, time = match.groups()
        if day_first is None and mark != "." and int(first) != int(second):
            raise InputError(
                f"{_cell(cells, codes == index, style)} could have the day or the month first. "
                "Give --date_order=dmy or --date_order=mdy (in Python, convert it first)."
            )
        month, day = (first, second) if day_first is False else (second, first)
        century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
        texts[index] = f"{century}{year}-{month:0>2}-{day:0>2}{time.lstrip(',')}"
    upper = pd.Series([text.upper() for text in texts], dtype=object)
    found = _days(pd.to_datetime(upper, format="mixed", errors="coerce", utc=True))
    for index in np.flatnonzero(np.isnan(found)).tolist():
        # A spreadsheet's date that has lost its format is a count of days.
        if 10_000 < (serial := number_readings(values[index])[0]) < 80_000:
            found[index] = serial - _SPREADSHEET_DAY_OF_1970
    _warn_of_unread(cells, codes, values, found, "date", style)
    return found[codes], day_first


def _with_point(text: str) -> float:
    if _NUMBER.fullmatch(text):
        with contextlib.suppress(ValueError):
            return float(text.translate(_GROUPING))
    return math.nan


def _days(moments: pd.Series) -> np.ndarray:
    seconds = moments.dt.tz_localize(None).to_numpy("datetime64[s]")
    return (seconds - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _cell(cells: pd.Series, chosen: np.ndarray, style: Style) -> str:
    row = int(chosen.argmax())
    text = as_text(cells.iloc[row])[:60]
    return f"{text!r} in column {cells.name!r} ({style.place(cells.index[row])})"


def _warn_of_unread(
    cells: pd.Series, codes: np.ndarray, values: list, found: np.ndarray, kind: str, style: Style
) -> None:
    unread = np.isin(codes, [i for i in np.flatnonzero(np.isnan(found)) if not is_gap(values[i])])
    if unread.sum() > max(len(cells) / 2, _FEW_CELLS):
        raise InputError(
            f"{_cell(cells, unread, style)} is not a {kind}, nor are most of the column's cells."
        )
    if unread.any():
        others = f", like {counted(unread.sum() - 1, 'other cell')}" if unread.sum() > 1 else ""
        warn(f"{_cell(cells, unread, style)} is not a {kind} and is read as missing{others}.")
