"""A user's transition matrix and class shares, put in the order of the classes."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed
from cll_jax.labels.matrices import matrix_with_names
from cll_jax.labels.vocabulary import Vocabulary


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
