"""Transition matrices from a name, a file or an array: checked, and in the classes' order."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpy.typing as npt
import pandas as pd

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.notices import listed
from cll_jax.labels.vocabulary import Vocabulary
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


def ordered_matrix(source: Any, classes: np.ndarray, key: jax.Array | None = None) -> np.ndarray:
    """The checked `[K, K]` matrix. A DataFrame or a file that names the classes is reordered.

    `key` draws the matrix named "random".
    """
    key = jax.random.key(0) if key is None else key
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    matrix, *names_by_axis = matrix_with_names(source, len(classes), key)
    axes = [names for names in names_by_axis if names]
    if isinstance(source, pd.DataFrame):
        axes = [list(axis) for axis in source.axes if not isinstance(axis, pd.RangeIndex)]
    if not axes:
        return matrix
    # If only one axis has names, the other is in the same order.
    rows, columns = (_positions("The matrix", names, classes) for names in (axes[0], axes[-1]))
    return matrix[np.ix_(rows, columns)]


def ordered_shares(shares: object, classes: np.ndarray) -> object:
    """The shares as a list if they were given by class, and otherwise as they are."""
    if isinstance(shares, pd.Series) and isinstance(shares.index, pd.RangeIndex):
        return shares.tolist()
    if not isinstance(shares, Mapping | pd.Series):
        return shares
    names = list(shares.keys())
    return [shares[names[position]] for position in _positions("class_shares", names, classes)]


def _positions(owner: str, names: Collection[object], classes: np.ndarray) -> np.ndarray:
    """Where each class stands among the names, which must be all the classes and no more."""
    vocabulary = Vocabulary(classes)
    indices = [vocabulary.find(name) for name in names]
    if len(indices) != len(classes) or set(indices) != set(range(len(classes))):
        raise InputError(f"{owner} names {listed(names)}, but the classes are {listed(classes)}.")
    return np.argsort(np.array(indices))
