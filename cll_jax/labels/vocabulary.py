"""The classes, declared or gathered, and the ways in which a cell of labels names them."""

import ast
import collections
import contextlib
import difflib
import json
import math
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import listed, warn
from cll_jax.maths.counts import NO_LABEL
from cll_jax.tables.cells import NO_VALUE
from cll_jax.tables.names import as_text, fold, suggestion, tidy

# "None of these" is always a possible answer, and a class as soon as someone gives it.
OTHER = "other"
DECLARE = "declare the classes (classes=, or --classes)"

# Unless they are declared as classes, these stand for no label. "none" is too often a class.
_NO_LABEL = NO_VALUE - {"none", ""} | {"-1", "unsure", "not sure", "unlabelled", "unlabeled"}
# A name is a likely typo if it is near another, and so many times rarer than that and than most.
_RARER = 10

# How often each spelling of one class occurs.
Spellings = collections.Counter[Hashable]

SEPARATOR = "|"
# These also occur inside names, so they part a cell only into classes that are declared.
_OTHER_SEPARATORS = re.compile(r"[#;,]")
_PUNCTUATION = re.compile(r"[|#;,\[{(]")
_WHOLE_NUMBER_WITH_COMMA = re.compile(r"-?\d+,0+")
# Text that starts or looks so is a list or an object. Names such as "[other]" and "[0, 5)" do not.
_STRUCTURE = re.compile(r"""[\[{(]\s*["'\[{]|\[[\d\s.,-]*\]$|\[\s*null\b|\{\s*\}$""")


class Vocabulary:
    """Finds a class by its exact name, or else by any spelling that fits one class alone.

    Attributes:
        classes: The `[K]` names, in the order given. A set is sorted.
    """

    def __init__(self, classes: Iterable[object]) -> None:
        if isinstance(classes, str) or not isinstance(classes, Iterable):
            raise InputError(f"classes must be a list of the classes' names, got {classes!r}.")
        if isinstance(classes, set | frozenset):
            classes = sorted(classes, key=_natural_order)
        names = [name.item() if isinstance(name, np.generic) else name for name in classes]
        check_limit("classes", len(names) - (other_index(names) >= 0))
        self._exact = {tidy(name): index for index, name in enumerate(names)}
        if len(self._exact) < len(names) or "" in self._exact:
            raise InputError(f"The classes must be different and not empty, got {listed(names)}.")
        if len(names) < 2:
            raise InputError(
                f"Complementary labels need at least 2 classes, but there is only {len(names)} "
                f"class: {listed(names)}. If the others are never named, {DECLARE}."
            )
        keys = [fold(name) for name in names]
        alike = collections.Counter(keys)
        self._folded = {key: index for index, key in enumerate(keys) if alike[key] == 1}
        self._folded = dict.fromkeys(_NO_LABEL - set(keys), NO_LABEL) | self._folded
        self.classes = class_array(names)

    def find(self, name: object) -> int | None:
        """The class's index; `NO_LABEL` for −1 or a word like `?`, and None for anything else."""
        index = self._exact.get(tidy(name))
        return self._folded.get(fold(name)) if index is None else index

    def index(self, name: object) -> int:
        """The class's index, or `NO_LABEL` if the name is that of none."""
        return NO_LABEL if (index := self.find(name)) is None else index

    def has(self, name: object) -> bool:
        """Whether the name is that of a class."""
        return self.index(name) != NO_LABEL

    def including(self, names: Iterable[object]) -> "Vocabulary":
        """These classes, followed by those of the names that are none of them yet."""
        new = {fold(name): name for name in names if not self.has(name)}
        return Vocabulary([*self.classes.tolist(), *new.values()]) if new else self

    def unknown(self, name: object, place: str) -> InputError:
        """The error for a name that `find` does not know, and that stands in `place`."""
        hint = suggestion(name, self.classes) or " For no label, leave the cell empty."
        return InputError(
            f"The label {name!r} in {place} is not one of the classes: "
            f"{listed(self.classes)}.{hint}"
        )


def other_index(classes: Iterable[object]) -> int:
    """The index of the class `other`, or −1."""
    return next((index for index, name in enumerate(classes) if fold(name) == OTHER), NO_LABEL)


def class_array(names: Sequence[object]) -> np.ndarray:
    """The names as an array that leaves each one's type as it is."""
    return np.array(names, dtype=None if len(set(map(type, names))) == 1 else object)


def gather_classes(
    counts: Mapping[Hashable, int], asked: Iterable[Hashable] = ()
) -> list[Hashable]:
    """The classes, sorted and each in its commonest spelling, from how often each name occurs.

    A class that a question has `asked` about is as good as declared.
    """
    declared = {OTHER, *map(fold, asked)}
    groups = _without_gaps(_group_spellings(counts), declared)
    if not groups:
        raise InputError("No row has a label, so there is nothing to learn from.")
    check_limit("classes", len(groups), hint=" Is this the right column?")
    _check_doubtful_names(groups, declared)
    return sorted(map(_commonest, groups.values()), key=_natural_order)


def _group_spellings(counts: Mapping[Hashable, int]) -> dict[str, Spellings]:
    groups: dict[str, Spellings] = collections.defaultdict(collections.Counter)
    for name, count in counts.items():
        if isinstance(name, float) and not name.is_integer():
            raise InputError(
                f"Unknown label type: continuous. {name} is not a whole number; if such values "
                f"are classes, {DECLARE}."
            )
        groups[fold(name)][tidy(name) if isinstance(name, str) else name] += count
    return groups


def _commonest(spellings: Spellings) -> Hashable:
    return min(spellings, key=lambda name: (-spellings[name], as_text(name)))


def _without_gaps(groups: dict[str, Spellings], declared: set[str]) -> dict[str, Spellings]:
    """Leaves out what stands for no label, unless the other names show it to be a class."""
    gaps = {key: groups[key] for key in groups.keys() & (_NO_LABEL - declared)}
    others = {key: _commonest(groups[key]) for key in groups.keys() - gaps.keys()}
    if len(others) < 2 or any(key.startswith("-") for key in others):
        gaps.pop("-1", None)
    elif "-1" in gaps and len(others) == 2 and all(map(str.isdecimal, others)):
        raise InputError(
            f"The label -1 could be a class beside {listed(sorted(others))}, or mean no label. To "
            f"say which, {DECLARE}."
        )
    # Among codes such as EU and APAC, NA is one more, and beside + so is −.
    are_codes = all(re.fullmatch("[A-Z]{2,5}", as_text(name)) for name in others.values())
    if others and are_codes and "na" in gaps:
        del gaps["na"]
        warn("'NA' is read as a class, like the other codes. If it is no label, empty those cells.")
    if "+" in others:
        gaps = {key: gap for key, gap in gaps.items() if key.strip("-–")}
    if gaps:
        found = listed(_commonest(gaps[key]) for key in sorted(gaps))
        warn(f"Read as no label: {found}. If that is a class, {DECLARE}.")
    return {key: spellings for key, spellings in groups.items() if key not in gaps}


def _check_doubtful_names(groups: dict[str, Spellings], declared: set[str]) -> None:
    merged = [spellings for spellings in groups.values() if len(set(map(as_text, spellings))) > 1]
    if merged:
        examples = "; ".join(listed(spellings) for spellings in merged[:5])
        warn(f"Read as one class: {examples}. To keep them apart, {DECLARE}.")
    if "none" in groups.keys() - declared:
        name = _commonest(groups["none"])
        warn(f"{name!r} is read as a class. If it means no label, empty those cells.")
    totals = {key: spellings.total() for key, spellings in groups.items()}
    # This is the size of the class of a middling label, which many typos do not lower.
    usual = np.median(np.repeat(list(totals.values()), list(totals.values())))
    for key in (key for key, total in totals.items() if total * _RARER <= usual or total == 1):
        near = (other for other in totals if totals[other] > totals[key] and key not in declared)
        if meant := next((other for other in near if _is_misspelling(key, other)), None):
            times = "once" if totals[key] == 1 else f"{totals[key]} times"
            doubt = (
                f"{_commonest(groups[key])!r} is named only {times}. Is it "
                f"a misspelling of {_commonest(groups[meant])!r}?"
            )
            if totals[key] * _RARER <= min(usual, totals[meant]) and totals[key] <= _RARER // 2:
                raise InputError(f"{doubt} Correct it, or {DECLARE}.")
            warn(doubt)
    for key in (key for key in groups if key.endswith(".") and key[:-1] in groups):
        first, second = _commonest(groups[key]), _commonest(groups[key[:-1]])
        raise InputError(f"{first!r} and {second!r} look like one class. Correct it, or {DECLARE}.")


def _is_misspelling(typed: str, meant: str) -> bool:
    if re.sub(r"[\d.]", "", typed) == re.sub(r"[\d.]", "", meant) and re.search(r"\d", typed):
        return False  # Names like "grade 1" and "grade 2" differ on purpose.
    if len(typed) == len(meant) >= 3:
        changed = sum(a != b for a, b in zip(typed, meant, strict=True))
        if changed == 1 or sorted(typed) == sorted(meant):
            return True
    return bool(difflib.get_close_matches(typed, [meant], cutoff=0.75))


def _natural_order(name: object) -> tuple[float, str]:
    """Sorts numbers by their value, even if they are text, and other names after them."""
    key = fold(name)
    return (float(key) if re.fullmatch(r"-?\d+(\.\d+)?", key) else math.inf), key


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
