"""The classes: declared by the user, or gathered from the labels."""

import collections
import difflib
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import listed, warn
from cll_jax.maths.sampling import NO_LABEL
from cll_jax.tables.cells import MISSING
from cll_jax.tables.names import as_text, fold, suggestion, tidy

_DECLARE = "declare the classes (classes=, or --classes)"


class Vocabulary:
    """Finds a class by its exact name, or else by any spelling that fits one class alone."""

    def __init__(self, classes: Iterable[Any]) -> None:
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
                f"class: {listed(names)}. If the others are never named, {_DECLARE}."
            )
        alike = collections.Counter(map(fold, names))
        self._folded = {fold(n): index for index, n in enumerate(names) if alike[fold(n)] == 1}
        self.classes = class_array(names)

    def find(self, name: Any) -> int | None:
        """The class's index; `NO_LABEL` for a −1 that is no class, and None for anything else."""
        key = fold(name)
        return self._exact.get(tidy(name), self._folded.get(key, NO_LABEL if key == "-1" else None))

    def unknown(self, name: Any, place: str) -> InputError:
        hint = suggestion(name, self.classes) or " For no label, leave the cell empty."
        return InputError(
            f"The label {name!r} in {place} is not one of the classes: "
            f"{listed(self.classes)}.{hint}"
        )


def class_array(names: list[Any]) -> np.ndarray:
    """The names as an array that leaves each one's type as it is."""
    return np.array(names, dtype=None if len(set(map(type, names))) == 1 else object)


def gather_classes(mentions: collections.Counter) -> list[Any]:
    """The classes that labels name, sorted, each in its commonest spelling."""
    groups: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
    for name, count in mentions.items():
        if isinstance(name, float) and not (math.isfinite(name) and name.is_integer()):
            raise InputError(
                f"Unknown label type: continuous. {name} is not a whole number; if such values "
                f"are classes, {_DECLARE}."
            )
        groups[fold(name)][tidy(name) if isinstance(name, str) else name] += count
    if not groups:
        raise InputError("No row has a label, so there is nothing to learn from.")
    check_limit("classes", len(groups), hint=" Is this the right column?")
    if len(groups) > 2 and [key for key in groups if key.startswith("-")] == ["-1"]:
        del groups["-1"]
        warn(f"The label -1 is read as no label. If it is a class, {_DECLARE}.")
    names = {key: min(g, key=lambda n: (-g[n], as_text(n))) for key, g in groups.items()}
    if merged := [g for g in groups.values() if len({as_text(n) for n in g}) > 1]:
        spellings = "; ".join(listed(group) for group in merged[:5])
        warn(f"Read as one class: {spellings}. To keep them apart, {_DECLARE}.")
    for key, name in names.items():
        if key in MISSING or key == "none":
            warn(
                f"{name!r} is read as a class, since only an empty cell means no label. "
                f"Empty those cells, or {_DECLARE}."
            )
        if groups[key].total() == 1:
            likely = (k for k, g in groups.items() if g.total() > 1 and _is_slip(key, k))
            if meant := next(likely, None):
                warn(f"{name!r} is named only once. Is it a misspelling of {names[meant]!r}?")
    return sorted(names.values(), key=_natural_order)


def _is_slip(typed: str, meant: str) -> bool:
    if re.sub(r"[\d.]", "", typed) == re.sub(r"[\d.]", "", meant) and re.search(r"\d", typed):
        return False  # "grade 1" and "grade 2"
    if len(typed) == len(meant) >= 3:
        changed = sum(a != b for a, b in zip(typed, meant, strict=True))
        if changed == 1 or sorted(typed) == sorted(meant):
            return True
    return bool(difflib.get_close_matches(typed, [meant], cutoff=0.75))


def _natural_order(name: Any) -> tuple[float, str]:
    key = fold(name)
    return (float(key) if re.fullmatch(r"-?\d+(\.\d+)?", key) else math.inf), key
