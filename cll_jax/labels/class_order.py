"""A user's transition matrix and class shares, put in the order of the classes."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed
from cll_jax.labels.matrices import matrix_with_names
from cll_jax.labels.vocabulary import Vocabulary


def ordered_matrix(source: Any, classes: np.ndarray, key: Any) -> np.ndarray:
    """The checked [K, K] matrix. A DataFrame or a CSV file that names the classes is reordered."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    matrix, *named = matrix_with_names(source, len(classes), key)
    axes = [names for names in named if names]
    if isinstance(source, pd.DataFrame):
        axes = [axis for axis in source.axes if not isinstance(axis, pd.RangeIndex)]
    if not axes:
        return matrix
    rows, columns = (_positions("The matrix", names, classes) for names in (axes[0], axes[-1]))
    return matrix[np.ix_(rows, columns)]


def ordered_shares(shares: Any, classes: np.ndarray) -> Any:
    """The shares as they are, or as a list if they were given by class."""
    if isinstance(shares, pd.Series) and isinstance(shares.index, pd.RangeIndex):
        return shares.tolist()
    if not isinstance(shares, Mapping | pd.Series):
        return shares
    names = list(shares.keys())
    return [shares[names[position]] for position in _positions("class_shares", names, classes)]


def _positions(what: str, names: Any, classes: np.ndarray) -> np.ndarray:
    vocabulary = Vocabulary(classes)
    found = [vocabulary.find(name) for name in names]
    if len(found) != len(classes) or set(found) != set(range(len(classes))):
        raise InputError(f"{what} names {listed(names)}, but the classes are {listed(classes)}.")
    return np.argsort(np.array(found))
