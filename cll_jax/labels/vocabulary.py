"""The classes: declared by the user, or gathered from the labels."""

import collections
import difflib
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import listed, warn
from cll_jax.maths.counts import NO_LABEL
from cll_jax.tables.cells import NO_VALUE
from cll_jax.tables.names import as_text, fold, suggestion, tidy

DECLARE = "declare the classes (classes=, or --classes)"

# Unless they are declared as classes, these stand for no label. "none" is too often a class.
_NO_LABEL = NO_VALUE - {"none", ""} | {"-1", "unsure", "not sure", "unlabelled", "unlabeled"}
# A name is a likely typo if it is near another, and so many times rarer than that and than most.
_RARER = 10

# How often each spelling of one class occurs.
Spellings = collections.Counter[Hashable]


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
        check_limit("classes", len(names))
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

    def unknown(self, name: object, place: str) -> InputError:
        """The error for a name that `find` does not know, and that stands in `place`."""
        hint = suggestion(name, self.classes) or " For no label, leave the cell empty."
        return InputError(
            f"The label {name!r} in {place} is not one of the classes: "
            f"{listed(self.classes)}.{hint}"
        )


def class_array(names: Sequence[object]) -> np.ndarray:
    """The names as an array that leaves each one's type as it is."""
    return np.array(names, dtype=None if len(set(map(type, names))) == 1 else object)


def gather_classes(
    counts: Mapping[Hashable, int], asked: Iterable[Hashable] = ()
) -> list[Hashable]:
    """The classes, sorted and each in its commonest spelling, from how often each name occurs.

    A class that a question has `asked` about is as good as declared.
    """
    declared = set(map(fold, asked))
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
