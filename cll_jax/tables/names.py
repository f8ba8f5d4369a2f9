"""Comparing names as people type them: whatever the letter case, spacing or Unicode form."""

import datetime
import json
import os
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeGuard, TypeVar

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError, did_you_mean
from cll_jax._base.notices import listed

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray, dict)
# A spreadsheet runs a cell that starts so as a formula.
FORMULA_START = re.compile(r" *[=+\-@\t\r]")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003ffff"
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u2060\ufeff"))
_ALREADY_TIDY = re.compile(r"[\w.,/-]*", re.ASCII)
_PICTURE = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|heic|p[bgp]m)\s*$", re.IGNORECASE)
_WHOLE_NUMBER_WITH_POINT = re.compile(r"-?\d+\.0")

Name = TypeVar("Name", bound=Hashable)


def as_text(value: object) -> str:
    """Gives a cell as a CSV file would hold it, where a missing one is empty."""
    if isinstance(value, str):
        # JSON can hold half of a surrogate pair, which no file and no tokenizer takes.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if is_packed_picture(value):
        return as_text(value["path"])
    if isinstance(value, COLLECTIONS):
        items = value.tolist() if isinstance(value, np.ndarray) else value
        return as_text(json.dumps(items, ensure_ascii=False, default=str))
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_packed_picture(cell: object) -> TypeGuard[dict[str, Any]]:
    """Whether the cell holds a picture as hubs of data sets store one: its bytes and its path."""
    return isinstance(cell, dict) and cell.keys() == {"bytes", "path"}


def unguarded(text: str) -> str:
    """Removes the ' that keeps a spreadsheet from running a name such as `-ve` as a formula."""
    return text[1:] if text.startswith("'") and FORMULA_START.match(text, 1) else text


def tidy(value: object) -> str:
    """Gives a name without stray spaces, invisible characters or a spreadsheet's guard."""
    text = unicodedata.normalize("NFC", unguarded(as_text(value)))
    return " ".join(text.translate(_INVISIBLE).split())


def exact(value: object) -> str:
    """Gives the form in which two ids are equal. 7.0 is 7, but 007 is not, nor is A a."""
    text = as_text(value)
    text = text if _ALREADY_TIDY.fullmatch(text) else tidy(text)
    return text[:-2] if _WHOLE_NUMBER_WITH_POINT.fullmatch(text) else text


def fold(value: object) -> str:
    """Gives the form in which two spellings of one name are equal. 7.0 is 7, but 007 is not."""
    text = as_text(value)
    if not _ALREADY_TIDY.fullmatch(text):
        text = unicodedata.normalize("NFKC", tidy(text))
    text = text.casefold()
    return text[:-2] if _WHOLE_NUMBER_WITH_POINT.fullmatch(text) else text


def bare(value: object) -> str:
    """Gives the letters and digits alone, in which `Body Mass` and `body_mass` are equal."""
    return re.sub(r"[\W_]", "", fold(value)) or fold(value)


def names_pictures(values: Iterable[object]) -> bool:
    """Whether most of the filled cells are pictures, paths, or end as a picture's name does."""
    votes = [
        is_packed_picture(v) or isinstance(v, os.PathLike) or bool(_PICTURE.search(as_text(v)))
        for v in values
        if is_packed_picture(v) or as_text(v).strip()
    ]
    return 2 * sum(votes) > len(votes)


def suggestion(name: object, choices: Iterable[object]) -> str:
    """Gives a sentence that offers the nearest choice, if one is near."""
    return did_you_mean(as_text(name), (str(as_text(choice)) for choice in choices), fold)


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Gives `name`, with a number after it if a column already has it."""
    used = {column.casefold() for column in taken}
    options = (name if number == 1 else f"{name}_{number}" for number in range(1, len(used) + 2))
    return next(option for option in options if option.casefold() not in used)


class Header(Generic[Name]):
    """Finds columns by name: exactly if possible, else by the nearest spelling that is unique.

    Args:
        columns: The table's names.
        owner: What messages call the table.
    """

    _SPELLINGS = (as_text, fold, bare)

    def __init__(self, columns: Iterable[Name], owner: str = "The table") -> None:
        self._columns, self._owner = list(columns), owner
        self._by_spelling: dict[tuple[Callable[[object], str], str], list[Name]] = {}
        for column in self._columns:
            for spell in self._SPELLINGS:
                self._by_spelling.setdefault((spell, spell(column)), []).append(column)

    def find(self, name: object) -> Name | None:
        """Gives the column of that name, or None if there is none."""
        for spell in self._SPELLINGS:
            matches = self._by_spelling.get((spell, spell(name)), [])
            if len(matches) > 1:
                raise InputError(
                    f"{self._owner} has several columns like {name!r}: {listed(matches)}."
                )
            if matches:
                return matches[0]
        return None

    def require(self, names: Iterable[object]) -> list[Name]:
        """Gives the column of each name, and refuses a name that has none."""
        pairs = [(name, self.find(name)) for name in names]
        present = [column for _, column in pairs if column is not None]
        if absent := [name for name, column in pairs if column is None]:
            matched = set(present)
            hint = suggestion(absent[0], (c for c in self._columns if c not in matched))
            raise InputError(
                f"{self._owner} has no column {listed(absent)}.{hint} "
                f"Its columns are {listed(self._columns)}."
            )
        return present
