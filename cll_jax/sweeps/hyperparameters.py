"""The hyper-parameters of a user's method as a setting: the values to sweep, and their columns."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from cll_jax._base.errors import InputError

MAX_RUNS = 100_000


def combinations(given: object) -> list[dict[str, object]]:
    """Every combination of the values in a mapping such as {"tau": [1, 2], "alpha": 0.1}.

    A list of mappings gives the combinations of each. Text is read as tau=1,2,alpha=0.1.
    """
    items = given.split(",") if isinstance(given, str) else given
    if isinstance(items, Sequence) and items and all(isinstance(item, str) for item in items):
        items = from_texts(items)
    if isinstance(items, Sequence):
        return [combination for item in items for combination in combinations(item)]
    if not isinstance(items, Mapping):
        raise InputError(f'hyperparameters must be such as {{"tau": [0.5, 1]}}, got {given!r}.')
    lists = [
        list(values) if np.iterable(values) and not isinstance(values, str) else [values]
        for values in items.values()
    ]
    if (count := math.prod(map(len, lists))) > MAX_RUNS:
        raise InputError(f"These lists multiply to {count:,} runs; the limit is {MAX_RUNS:,}.")
    return [dict(zip(items, values, strict=True)) for values in itertools.product(*lists)]


def from_texts(items: Sequence[str]) -> dict[str, list[str]]:
    """Reads the items of a comma list. One without a name is another value for the name before."""
    values: dict[str, list[str]] = {}
    name = ""
    for item in items:
        named, _, value = item.rpartition("=")
        if not (name := named.strip() or name):
            raise InputError(f"hyperparameters are written as tau=0.5,alpha=1, got {item}.")
        values.setdefault(name, []).append(value)
    return values


def as_columns(values: Mapping[str, float], taken: Collection[str]) -> dict[str, float]:
    """The entries of a run's record. A name that means something else there gets a prefix."""
    return {f"method_{name}" if name in taken else name: value for name, value in values.items()}
