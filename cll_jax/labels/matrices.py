"""Transition matrices by name or from a file, checked, in float64."""

from pathlib import Path
from typing import Any

import numpy as np

from cll_jax._base.errors import InputError, unknown_name
from cll_jax.maths import transition
from cll_jax.tables.number_tables import NumberTable, read_numbers

NAMES = ("uniform", "perturbed", "random", "weak", "strong")
# The total probability of each of libcll's three groups of three labels.
_LIBCLL_SHARES = {"weak": (0.45, 0.30, 0.25), "strong": (0.75, 0.24, 0.01)}
_LIBCLL_SEED = 1126


def named_matrix(source: Any, num_classes: int | None, key: Any) -> np.ndarray:
    """The invertible [K, K] matrix for a name, a file or an array; `key` draws `random`.

    Without `num_classes`, a name gives 10 classes and a file as many as it has.
    """
    return matrix_with_names(source, num_classes, key).values


def matrix_with_names(source: Any, num_classes: int | None, key: Any) -> NumberTable:
    """The same, with the names that a file gives its rows and columns."""
    label = f"The matrix {source}" if isinstance(source, str) else "The matrix"
    found = _unchecked(source, 10 if num_classes is None else num_classes, key)
    table = found if isinstance(found, NumberTable) else NumberTable(found)
    matrix = transition.check_matrix(table.values, label, invertible=True)
    if num_classes not in (None, len(matrix)):
        raise InputError(f"{label} is for {len(matrix)} classes, but there are {num_classes}.")
    return table._replace(values=matrix)


def noise_matrix(kind: str, num_classes: int, rate: float, pairs: Any = None) -> np.ndarray:
    """U(η) for "symmetric" or "asymmetric" noise."""
    limit = (num_classes - 1) / num_classes
    if kind == "symmetric" and rate >= limit:
        raise InputError(
            f"With {num_classes} classes, a symmetric noise_rate must be below {limit:.4g}, where "
            f"the labels say nothing; got {rate:g}."
        )
    # U is linear in η, and mixing here keeps the rate in float64.
    if kind == "symmetric":
        moved = transition.symmetric_noise(num_classes, 1.0)
    else:
        moved = transition.asymmetric_noise(num_classes, 1.0, pairs)
    return (1 - rate) * np.eye(num_classes) + rate * transition.check_matrix(moved)


def libcll_matrix(name: str) -> np.ndarray:
    """libcll's weak or strong [10, 10] matrix (Ye et al. 2024), for its default seed."""
    generator = np.random.default_rng(_LIBCLL_SEED)
    entries = np.tile(_LIBCLL_SHARES[name], 3) / 3
    rows = []
    for row in range(10):
        generator.shuffle(entries)
        rows.append(np.insert(entries, row, 0))
    return np.array(rows)


def _unchecked(source: Any, num_classes: int, key: Any) -> Any:
    if not isinstance(source, str):
        return source
    match source:
        case "uniform":
            return transition.complementary_matrix(num_classes)
        case "perturbed":
            return transition.perturbed_matrix()
        case "random":
            return transition.random_matrix(key, num_classes)
        case "weak" | "strong":
            return libcll_matrix(source)
    path = Path(source).expanduser()
    if not path.suffix and not path.exists():
        raise unknown_name("matrix", source, [*NAMES, "FILE.csv"])
    return read_numbers(path, square=True)
