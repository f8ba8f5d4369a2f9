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
from cll_jax.tables.cells import MISSING
from cll_jax.tables.names import as_text, fold, suggestion, tidy

DECLARE = "declare the classes (classes=, or --classes)"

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
        self._folded.setdefault("-1", NO_LABEL)
        self.classes = class_array(names)

    def find(self, name: object) -> int | None:
        """The class's index; `NO_LABEL` for a −1 that is no class, and None for anything else."""
        index = self._exact.get(tidy(name))
        return self._folded.get(fold(name)) if index is None else index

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


def gather_classes(counts: Mapping[Hashable, int]) -> list[Hashable]:
    """The classes, sorted and each in its commonest spelling, from how often each name occurs."""
    groups = _group_spellings(counts)
    if not groups:
        raise InputError("No row has a label, so there is nothing to learn from.")
    check_limit("classes", len(groups), hint=" Is this the right column?")
    if len(groups) > 2 and [key for key in groups if key.startswith("-")] == ["-1"]:
        del groups["-1"]
        warn(f"The label -1 is read as no label. If it is a class, {DECLARE}.")
    _warn_of_doubtful_names(groups)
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


def _warn_of_doubtful_names(groups: dict[str, Spellings]) -> None:
    merged = [spellings for spellings in groups.values() if len(set(map(as_text, spellings))) > 1]
    if merged:
        examples = "; ".join(listed(spellings) for spellings in merged[:5])
        warn(f"Read as one class: {examples}. To keep them apart, {DECLARE}.")
    repeated = [key for key, spellings in groups.items() if spellings.total() > 1]
    for key, spellings in groups.items():
        name = _commonest(spellings)
        if key in MISSING or key == "none":
            warn(
                f"{name!r} is read as a class, since only an empty cell means no label. "
                f"Empty those cells, or {DECLARE}."
            )
        if key.endswith(".") and key[:-1] in groups:
            warn(f"{name!r} and {_commonest(groups[key[:-1]])!r} are read as different classes.")
        elif spellings.total() == 1:
            meant = next((other for other in repeated if _is_misspelling(key, other)), None)
            if meant is not None:
                likely = _commonest(groups[meant])
                warn(f"{name!r} is named only once. Is it a misspelling of {likely!r}?")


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
