"""Comparing names as people type them: whatever the letter case, spacing or Unicode form."""

import datetime
import difflib
import json
import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray, dict)
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u2060\ufeff"))
_PICTURE = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|heic|p[bgp]m)\s*$", re.IGNORECASE)
_WHOLE_NUMBER_WITH_POINT = re.compile(r"-?\d+\.0")


def as_text(value: Any) -> str:
    """A cell as a CSV file would hold it; a missing one is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, COLLECTIONS):
        items = value.tolist() if isinstance(value, np.ndarray) else value
        return json.dumps(items, ensure_ascii=False, default=str)
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def tidy(value: Any) -> str:
    """The text without stray spaces or invisible characters."""
    return " ".join(unicodedata.normalize("NFC", as_text(value)).translate(_INVISIBLE).split())


def fold(value: Any) -> str:
    """The form in which two spellings of one name are equal. 7.0 is 7, but 007 is not."""
    text = unicodedata.normalize("NFKC", tidy(value)).casefold()
    return text[:-2] if _WHOLE_NUMBER_WITH_POINT.fullmatch(text) else text


def bare(value: Any) -> str:
    """The letters and digits alone, in which `Body Mass` and `body_mass` are equal."""
    return re.sub(r"[\W_]", "", fold(value)) or fold(value)


def names_pictures(values: Iterable[Any]) -> bool:
    """Whether most of the filled cells are paths, or end as a picture's file name does."""
    filled = (value for value in values if as_text(value).strip())
    votes = [isinstance(v, os.PathLike) or bool(_PICTURE.search(as_text(v))) for v in filled]
    return 2 * sum(votes) > len(votes)


def suggestion(name: Any, choices: Iterable[Any]) -> str:
    """A sentence that offers the nearest choice, if one is near."""
    by_key = {fold(choice): str(as_text(choice)) for choice in choices}
    nearest = difflib.get_close_matches(fold(name), by_key, n=1)
    return f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""


class Header:
    """Finds columns by name: exactly if possible, else by the nearest spelling that is unique."""

    def __init__(self, columns: Iterable[Any], owner: str = "The table") -> None:
        self._columns, self._owner = list(columns), owner
        self._by_form: dict[tuple[Any, str], list[Any]] = {}
        for column in self._columns:
            for form in (as_text, fold, bare):
                self._by_form.setdefault((form, form(column)), []).append(column)

    def find(self, name: Any) -> Any | None:
        for form in (as_text, fold, bare):
            found = self._by_form.get((form, form(name)), [])
            if len(found) > 1:
                raise InputError(
                    f"{self._owner} has several columns like {name!r}: {listed(found)}."
                )
            if found:
                return found[0]
        return None

    def require(self, names: Iterable[Any]) -> list[Any]:
        found = [(name, self.find(name)) for name in names]
        if absent := [name for name, column in found if column is None]:
            taken = {column for _, column in found}
            hint = suggestion(
                absent[0], (column for column in self._columns if column not in taken)
            )
            raise InputError(
                f"{self._owner} has no column {listed(absent)}.{hint} "
                f"Its columns are {listed(self._columns)}."
            )
        return [column for _, column in found]
