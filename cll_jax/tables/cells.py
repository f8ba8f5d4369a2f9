"""Reading numbers and dates from cells, however they are written."""

import contextlib
import dataclasses
import datetime
import decimal
import math
import numbers
import re
from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, warn
from cll_jax.tables.names import as_text, fold

MISSING = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat"})
# These can be categories, but among numbers or dates they stand for a gap.
NO_VALUE = MISSING | {"none", "missing", "unknown", "n.a.", "?", "-", "--", "–", "—", ".", "\\n"}
_USUAL_GAPS = sorted({spell(gap) for gap in NO_VALUE for spell in (str, str.upper, str.title)})
_NUMBER = re.compile(
    r"[+-]?(\d*|[1-9]\d{0,2}((,\d\d)*(,\d{3})+|([ '’]\d{3})+))(\.\d*)?(e[+-]?\d+)?"
)
# Most cells are written so. Three digits after the point are left out, as they may be thousands.
_PLAIN_NUMBER = re.compile(r"-?\d+(\.(\d\d?|\d{4,}))?(?<!\.0)")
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
# The year of a match of `_OTHER_DATE`, if it has two digits.
_SHORT_YEAR = re.compile(
    rf"(.*?{_MONTH}(?:\.? \d\d?[a-z]*)?[.,]?[ -])(\d\d)((?:,? [\d:]+ ?[apm]*)?)"
)
# A column's years of two digits must leave out so many in a row, or their century is open.
_FEWEST_YEARS_LEFT_OUT = 3
# Dates that would all lie within so many years from now are taken for future ones.
_NEAR_FUTURE = 15
_BOUND = re.compile(r"\s*([<≤]|[>≥])=?(.+)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
# Spreadsheets count days from 1900. This range runs from 1927 to 2119.
_SPREADSHEET_DAY_OF_1970, _SPREADSHEET_DAYS = 25_569, (10_000, 80_000)
# Up to this many unreadable cells only get a warning, even if they are most of a short column.
_FEW_CELLS = 5
_STYLE_KEY = "cll_jax.style"


@dataclasses.dataclass(frozen=True)
class Style:
    """What is known of how a table was written. A frame carries it in its `attrs`.

    It settles only the cells that their own column leaves ambiguous.

    Attributes:
        decimal: The decimal mark, "." or ",".
        day_first: Whether 01/02/2024 is the first of February.
        delimiter: The delimiter, if the file is delimited text.
        source: The file, whose line numbers are then the frame's index.
    """

    decimal: str | None = None
    day_first: bool | None = None
    delimiter: str | None = None
    source: str | None = None

    def place(self, index: object) -> str:
        """Names a row and its file in a message, as in "line 7 of data.csv"."""
        return self.row_name(index) + (f" of {self.source}" if self.source else "")

    def row_name(self, index: object) -> str:
        """Names a row without its file, as in "line 7" for a text file and "row 7" otherwise."""
        return f"{'line' if self.source and self.delimiter else 'row'} {index}"


def style_of(frame: pd.DataFrame) -> Style:
    """Gives the style that a frame carries, or an empty one if it came from no file."""
    return Style(**frame.attrs.get(_STYLE_KEY, {}))


def set_style(frame: pd.DataFrame, style: Style) -> None:
    """Lets a frame carry a style, as plain values, since `to_parquet` stores them as JSON."""
    frame.attrs[_STYLE_KEY] = dataclasses.asdict(style)


def distinct(cells: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Gives each cell's position in a list of the distinct values, and that list.

    The last value is "", and stands for the missing cells.
    """
    try:
        codes, values = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # Cells that hold lists cannot be hashed.
        codes, values = pd.factorize(cells.astype(object).map(as_text))
    return np.where(codes < 0, len(values), codes), [*values.tolist(), ""]


def number_readings(value: object) -> tuple[float, float]:
    """Gives the number with a decimal point, and with a decimal comma. NaN means no number."""
    if isinstance(value, numbers.Real | decimal.Decimal):
        with contextlib.suppress(OverflowError):
            return float(value), float(value)
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        return float(value), math.nan if "." in value else float(value)
    text = _CURRENCY.sub("", fold(value)).replace("−", "-").lstrip("'")
    factor = 1.0
    if text.startswith("(") and text.endswith(")"):
        text, factor = text[1:-1], -1.0
    elif text.endswith("-") and text[:1].isdigit():
        text, factor = text[:-1], -1.0
    if text.endswith("%"):
        text, factor = text[:-1].rstrip(), factor / 100
    return factor * _with_point(text), factor * _with_point(text.translate(_SWAP_MARKS))


def decimal_mark(readings: npt.ArrayLike) -> str | None:
    """Gives the mark that most of the unambiguous numbers have, from their `number_readings`."""
    point, comma = np.isfinite(np.reshape(readings, (-1, 2))).T
    votes = (point & ~comma).sum() - (comma & ~point).sum()
    return None if votes == 0 else "." if votes > 0 else ","


def day_orders(values: Iterable[object]) -> set[bool]:
    """Gives a set with True if some date must be day-first, and False if some cannot be."""
    matches = (_YEAR_LAST.fullmatch(fold(value)) for value in values)
    pairs = [(int(match[1]), int(match[3])) for match in matches if match]
    return {first > 12 for first, second in pairs if min(first, second) <= 12 < max(first, second)}


def is_gap(value: object) -> bool:
    """Whether the cell stands for no value, as `n/a` and a spreadsheet's `#DIV/0!` do."""
    text = fold(value)
    return text in NO_VALUE or (text.startswith("#") and text.endswith(("!", "?")))


def is_number(value: object) -> bool:
    """Whether the cell is a finite number with either decimal mark."""
    return any(map(math.isfinite, number_readings(value)))


def split_unit(value: object) -> tuple[object, str]:
    """Splits `12 kg` into its number and its unit; any other value has an empty unit."""
    match = _WITH_UNIT.fullmatch(fold(value)) if isinstance(value, str) else None
    has_unit = match and is_number(match[1]) and not is_number(value)
    return (match[1], match[2]) if match and has_unit else (value, "")


def split_bound(value: object) -> tuple[object, int]:
    """Splits `<8` into its number and the side −1, and `>92` likewise with 1. Others have 0."""
    match = _BOUND.fullmatch(value) if isinstance(value, str) else None
    if match and is_number(split_unit(match[2])[0]):
        return match[2].strip(), -1 if match[1] in "<≤" else 1
    return value, 0


def without_bounds(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The cells with each bound as its number, and the [n] sides of `split_bound`."""
    is_text = cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)
    if not (is_text and cells.astype("string").str.contains("[<≤>≥]").any()):
        return cells, np.zeros(len(cells))
    plain, sides = zip(*map(split_bound, cells.tolist()), strict=True)
    return pd.Series(plain, cells.index, object, cells.name), np.array(sides)


def is_date(value: object) -> bool:
    """Whether the cell is written as a date is."""
    text = fold(value)
    return bool(_YEAR_LAST.fullmatch(text) or _OTHER_DATE.fullmatch(text))


def read_numbers(cells: pd.Series, style: Style, unit: str = "") -> np.ndarray:
    """Reads a column as [n] float64, with NaN where there is no number.

    `unit` may follow each number. 1,234 is refused if neither its column nor `style` shows
    what it means.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        return np.where(cells.isna(), np.nan, cells.array.asi8)
    if pd.api.types.is_timedelta64_dtype(cells):
        cells = cells.dt.total_seconds()
    if pd.api.types.is_numeric_dtype(cells):
        floats = cells.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.isfinite(floats), floats, np.nan)
    if (plain := plain_numbers(cells, style)) is not None:
        return plain
    codes, values = distinct(cells)
    if unit:
        parts = zip(values, map(split_unit, values), strict=True)
        values = [number if suffix == unit else value for value, (number, suffix) in parts]
    readings = np.array([number_readings(value) for value in values])
    point, comma = np.where(np.isfinite(readings), readings, np.nan).T
    mark = decimal_mark(readings) or style.decimal
    if mark is None:
        for index in np.flatnonzero(np.abs(point - comma) > 0):
            # Alone, 1.234 is a fraction, except in the files of countries with decimal commas.
            if "," in as_text(values[index]) or style.delimiter == ";":
                raise InputError(
                    f"{_first_cell(cells, codes == index, style)} could be {point[index]:g} or "
                    f"{comma[index]:g}. Give --decimal=. or --decimal=, (in Python, give it to "
                    "read_table, or convert the column)."
                )
    preferred, other = (comma, point) if mark == "," else (point, comma)
    floats = np.where(np.isnan(preferred), other, preferred)
    _report_unread(cells, codes, values, floats, "number", style)
    return floats[codes]


def first_year_of(cells: pd.Series, style: Style) -> int | None:
    """The start of the hundred years that keep a column's dates together, if any year is short.

    They begin in the middle of the years that no date has. Most dates are past, so the gap that
    holds next year is preferred, unless another is twice as long.
    """
    texts = [fold(v) for v in distinct(cells)[1] if isinstance(v, str) and not _ISO_DATE.match(v)]
    short = {int(parts[1]) for text in texts if (parts := _split_short_year(text))}
    if not short:
        return None
    next_year = datetime.date.today().year + 1
    years = np.sort([next_year - 100 + (year - next_year) % 100 for year in short])
    gaps = np.diff(years, append=years[0] + 100)
    last = len(years) - 1 if 2 * gaps[-1] >= gaps.max() else int(gaps.argmax())
    if gaps[last] <= _FEWEST_YEARS_LEFT_OUT:
        raise InputError(
            f"The years of column {cells.name!r} have two digits and fill a whole century, so the "
            "oldest cannot be told from the latest. Write them with four."
        )
    start = int(years[(last + 1) % len(years)])
    if years[-1] < next_year - 100 + _NEAR_FUTURE:
        start += 100
    return start - int(gaps[last]) // 2


def read_dates(
    cells: pd.Series, style: Style, first_year: int | None = None
) -> tuple[np.ndarray, bool | None]:
    """Reads a column as [n] days since 1970, with NaN where there is no date.

    Also gives whether the day came first, if that is known. 01/02/2024 is refused if it is not. A
    year of two digits lies in the hundred from `first_year` on, by default from 1969, as in POSIX.
    """
    if pd.api.types.is_datetime64_any_dtype(cells):
        return _days(pd.to_datetime(cells, utc=True)), None
    codes, values = distinct(cells)
    # ISO dates are the commonest, and need none of the slow work on each cell.
    texts = [v if isinstance(v, str) and _ISO_DATE.fullmatch(v) else "" for v in values]
    others = {index: fold(value) for index, value in enumerate(values) if not texts[index]}
    orders = day_orders(others.values())
    if len(orders) > 1:
        raise InputError(f"Column {cells.name!r} mixes day-first and month-first dates.")
    day_first = orders.pop() if orders else style.day_first
    for index, text in others.items():
        if first_year is not None and (parts := _split_short_year(text)):
            text = f"{parts[0]}{first_year + (int(parts[1]) - first_year) % 100}{parts[2]}"
        if match := _YEAR_LAST.fullmatch(text):
            # Dates with dots, as in 01.02.2024, are day-first wherever they are written.
            if day_first is None and match[2] != "." and int(match[1]) != int(match[3]):
                raise InputError(
                    f"{_first_cell(cells, codes == index, style)} could have the day or the month "
                    "first. Give --date_order=dmy or --date_order=mdy (in Python, give it to "
                    "read_table, or convert the column)."
                )
            texts[index] = _year_first(match, day_first is not False).upper()
        elif _OTHER_DATE.fullmatch(text):
            texts[index] = text.upper()
    days = _days(pd.to_datetime(pd.Series(texts), format="mixed", errors="coerce", utc=True))
    for index in np.flatnonzero(np.isnan(days)).tolist():
        # A spreadsheet's date that has lost its format is a count of days.
        serial, _ = number_readings(values[index])
        if _SPREADSHEET_DAYS[0] < serial < _SPREADSHEET_DAYS[1]:
            days[index] = serial - _SPREADSHEET_DAY_OF_1970
    _report_unread(cells, codes, values, days, "date", style)
    return days[codes], day_first


def plain_numbers(cells: pd.Series, style: Style) -> np.ndarray | None:
    """Converts a text column in one step, or gives None if some cell needs a closer look."""
    try:
        texts = pc.ascii_trim_whitespace(pa.array(cells, pa.large_string(), from_pandas=True))
        texts = pc.if_else(pc.is_in(texts, pa.array(_USUAL_GAPS)), None, texts)
        points_may_group = style.decimal == "," or (style.decimal, style.delimiter) == (None, ";")
        if points_may_group and pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        if style.decimal == ",":
            texts = pc.replace_substring(texts, ",", ".")
        floats = np.array(texts.cast(pa.float64()))
    except (pa.ArrowException, UnicodeError):
        return None
    return None if np.isinf(floats).any() else floats


def _with_point(text: str) -> float:
    """Reads a number whose decimal mark is a point, and gives NaN for anything else."""
    if _NUMBER.fullmatch(text):
        with contextlib.suppress(ValueError):
            return float(text.translate(_GROUPING))
    return math.nan


def _split_short_year(text: str) -> tuple[str, str, str] | None:
    """What stands before a date's year of two digits, that year, and what follows it."""
    if match := _YEAR_LAST.fullmatch(text):
        return (text[: match.start(4)], match[4], match[5]) if len(match[4]) == 2 else None
    match = _SHORT_YEAR.fullmatch(text) if _OTHER_DATE.fullmatch(text) else None
    is_short = match and not re.search(r"\d{4}", text)
    return (match[1], match[3], match[4]) if match and is_short else None


def _year_first(match: re.Match[str], day_first: bool) -> str:
    """Rewrites a match of `_YEAR_LAST` in ISO order. As in POSIX, 69 is 1969 and 68 is 2068."""
    first, _, second, year, time = match.groups()
    day, month = (first, second) if day_first else (second, first)
    century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
    return f"{century}{year}-{month:0>2}-{day:0>2}{time.lstrip(',')}"


def _days(moments: pd.Series) -> np.ndarray:
    seconds = moments.dt.tz_localize(None).to_numpy("datetime64[s]")
    return (seconds - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _first_cell(cells: pd.Series, mask: np.ndarray, style: Style) -> str:
    """Quotes and places the first cell of the mask, for a message."""
    row = int(mask.argmax())
    text = as_text(cells.iloc[row])[:60]
    return f"{text!r} in column {cells.name!r} ({style.place(cells.index[row])})"


def _report_unread(
    cells: pd.Series,
    codes: np.ndarray,
    values: Sequence[object],
    results: np.ndarray,
    kind: str,
    style: Style,
) -> None:
    """Warns of filled cells whose result is NaN, and refuses a column that is mostly such."""
    failed = np.flatnonzero(np.isnan(results)).tolist()
    unread = np.isin(codes, [code for code in failed if not is_gap(values[code])])
    if not unread.any():
        return
    problem = f"{_first_cell(cells, unread, style)} is not a {kind}"
    if unread.sum() > max(len(cells) / 2, _FEW_CELLS):
        raise InputError(f"{problem}, nor are most of the column's cells.")
    others = f", like {counted(unread.sum() - 1, 'other cell')}" if unread.sum() > 1 else ""
    warn(f"{problem} and is read as missing{others}.")
