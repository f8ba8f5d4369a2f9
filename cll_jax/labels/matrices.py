"""Transition matrices from a name, a file or an array, checked and in float64."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import numpy.typing as npt

from cll_jax._base.errors import InputError, unknown_name
from cll_jax.maths import transition
from cll_jax.tables.number_tables import NumberTable, read_numbers

NAMES = ("uniform", "perturbed", "random", "weak", "strong")
# The total probability of each of libcll's three groups of three labels.
_LIBCLL_SHARES = {"weak": (0.45, 0.30, 0.25), "strong": (0.75, 0.24, 0.01)}
_LIBCLL_SEED = 1126
_DEFAULT_CLASSES = 10


def named_matrix(
    source: str | npt.ArrayLike, num_classes: int | None, key: jax.Array
) -> np.ndarray:
    """Gives the invertible [K, K] matrix for one of `NAMES`, a file or an array.

    Without `num_classes`, a name gives 10 classes and a file as many as it has. `key` draws the
    matrix named `random`.
    """
    return matrix_with_names(source, num_classes, key).values


def matrix_with_names(
    source: str | npt.ArrayLike, num_classes: int | None, key: jax.Array
) -> NumberTable:
    """Gives what `named_matrix` does, with the names that a file gives its rows and columns."""
    subject = f"The matrix {source}" if isinstance(source, str) else "The matrix"
    values: npt.ArrayLike
    names: list[Sequence[str]] = []
    if not isinstance(source, str):
        values = source
    elif source in NAMES:
        values = _built_in(source, _DEFAULT_CLASSES if num_classes is None else num_classes, key)
    else:
        values, *names = _from_file(source)
    matrix = transition.check_matrix(values, subject, invertible=True)
    if num_classes not in (None, len(matrix)):
        raise InputError(f"{subject} is for {len(matrix)} classes, but there are {num_classes}.")
    return NumberTable(matrix, *names)


def noise_matrix(
    kind: str, num_classes: int, rate: float, pairs: Sequence[tuple[int, int]] | None = None
) -> np.ndarray:
    """Gives U(η) for "symmetric" noise, or for "asymmetric" noise between `pairs` of classes."""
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
    """Gives libcll's weak or strong [10, 10] matrix (Ye et al. 2024), for its default seed."""
    generator = np.random.default_rng(_LIBCLL_SEED)
    entries = np.tile(_LIBCLL_SHARES[name], 3) / 3
    rows = []
    for row in range(10):
        generator.shuffle(entries)
        rows.append(np.insert(entries, row, 0))
    return np.array(rows)


def _built_in(name: str, num_classes: int, key: jax.Array) -> jax.Array | np.ndarray:
    match name:
        case "uniform":
            return transition.complementary_matrix(num_classes)
        case "perturbed":
            return transition.perturbed_matrix()
        case "random":
            return transition.random_matrix(key, num_classes)
    return libcll_matrix(name)


def _from_file(name: str) -> NumberTable:
    path = Path(name).expanduser()
    if not path.suffix and not path.exists():
        raise unknown_name("matrix", name, [*NAMES, "FILE.csv"])
    return read_numbers(path, square=True)
