"""The classes that one cell of labels names, in the ways that people and their tools write them."""

import ast
import contextlib
import json
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed, warn
from cll_jax.labels.vocabulary import DECLARE, Vocabulary
from cll_jax.tables.names import as_text, fold, tidy

SEPARATOR = "|"
# These also occur inside names, so they part a cell only into classes that are declared.
_OTHER_SEPARATORS = re.compile(r"[#;,]")
_PUNCTUATION = re.compile(r"[|#;,\[{(]")
_WHOLE_NUMBER_WITH_COMMA = re.compile(r"-?\d+,0+")
# Text that starts or looks so is a list or an object. Names such as "[other]" and "[0, 5)" do not.
_STRUCTURE = re.compile(r"""[\[{(]\s*["'\[{]|\[[\d\s.,-]*\]$|\[\s*null\b|\{\s*\}$""")


class UnknownStructureError(Exception):
    """The cell holds a structure that is not a list of classes. The caller knows where it is."""


def names_in(cell: object, vocabulary: Vocabulary | None = None) -> list[Hashable]:
    """The names in a cell: one, several or none. A declared class is never taken apart.

    Several are a collection, text joined by `|`, a list written as text, or `{"choices": [...]}`.
    """
    if isinstance(cell, np.generic) or getattr(cell, "ndim", None) == 0:
        cell = cell.item()  # type: ignore[attr-defined]
    if isinstance(cell, str | bytes):
        return _names_in_text(as_text(cell), vocabulary)
    if isinstance(cell, Mapping):
        if list(cell) != ["choices"]:
            raise UnknownStructureError
        return names_in(cell["choices"], vocabulary)
    if isinstance(cell, Iterable):
        return [name for item in cell for name in names_in(item, vocabulary)]
    return [] if pd.isna(cell) else [cell]


def check_not_joined(names: Collection[Hashable], place_of: Callable[[str], str]) -> None:
    """Keeps names like `bill#ship` from becoming classes of their own without a word.

    A name is refused if each of its parts is also a name. It gets a warning if one part is, or if
    a part comes first in one name and later in another, as the members of sets do.
    """
    parts_of = {name: _parts(name) for name in names if isinstance(name, str)}
    alone = {fold(parts[0]) for parts in parts_of.values() if len(parts) == 1}
    joined = {name: parts for name, parts in parts_of.items() if len(parts) > 1}
    first = {fold(parts[0]) for parts in joined.values()}
    later = {fold(part) for parts in joined.values() for part in parts[1:]}

    def message(name: str) -> str:
        return (
            f"The label {name!r} in {place_of(name)} looks like several classes joined: "
            f"{listed(joined[name])}. Join them by {SEPARATOR}, or {DECLARE}, which also settles "
            "it if this is one class."
        )

    certain = [name for name, parts in joined.items() if alone.issuperset(map(fold, parts))]
    if certain:
        raise InputError(message(certain[0]))
    telling = alone | (first & later)
    likely = [name for name, parts in joined.items() if telling.intersection(map(fold, parts))]
    if likely:
        warn(f"{message(likely[0])} It is read as one class.")


def _names_in_text(text: str, vocabulary: Vocabulary | None) -> list[Hashable]:
    if not _PUNCTUATION.search(text):
        return [text] if tidy(text) else []
    if vocabulary is not None and vocabulary.find(text) is not None:
        return [text]
    if _STRUCTURE.match(text.strip()):
        return [name for item in _items(text.strip()) for name in _names_in_text(item, vocabulary)]
    if SEPARATOR in text:
        return [name for part in text.split(SEPARATOR) for name in _names_in_text(part, vocabulary)]
    parts = _parts(text)
    if vocabulary is not None and parts and None not in map(vocabulary.find, parts):
        return [*parts]
    return [text]


def _parts(text: str) -> list[str]:
    """The pieces between `#`, `;` and `,`, without any square brackets around them all."""
    if _WHOLE_NUMBER_WITH_COMMA.fullmatch(text.strip()):
        return [text]  # With decimal commas, 2,0 is the class 2, and does not name 0 as well.
    inner = text.strip().removeprefix("[").removesuffix("]")
    return [part.strip() for part in _OTHER_SEPARATORS.split(inner) if part.strip()]


def _items(text: str) -> list[str]:
    """The items of a flat list that is written as text, alone or under the key "choices"."""
    value = _parsed(text)
    if isinstance(value, dict) and list(value) == ["choices"]:
        value = [value["choices"]] if isinstance(value["choices"], str) else value["choices"]
    if not isinstance(value, list | tuple) or not all(map(pd.api.types.is_scalar, value)):
        raise UnknownStructureError
    return [as_text(item) for item in value]


def _parsed(text: str) -> object:
    """Reads JSON, as labelling tools write it, or a Python value, as pandas does; else None."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError):
        value = ast.literal_eval(text)
        # NumPy writes ['a' 'b'], which Python would read as the one name 'ab'.
        if repr(value).replace(" ", "") == text.replace(" ", ""):
            return value
    return None
