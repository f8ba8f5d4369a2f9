"""Rows that are copies of each other, and so must share a fold and count once."""

import dataclasses
import hashlib
import math

import numpy as np

from cll_jax.inputs.rows import Rows
from cll_jax.labels.groups import joined_groups
from cll_jax.labels.statements import Labels

# Inputs are made dense this many values at a time.
_BATCH_VALUES = 2**22
_PAIRS_COMPARED = 4096
# Inputs are coarse if chance alone gives a row so many equals, as a few categories do.
_EQUALS_BY_CHANCE = 0.05
# In coarse inputs, a row that occurs this often is a common value and no copy.
_COMMON = 5


def with_copies_grouped(labels: Labels, inputs: Rows, rows: np.ndarray) -> Labels:
    """Puts rows with identical inputs in one group, together with their given groups.

    A copy in another fold would let a model be judged by a row that it has seen. Common values of
    coarse inputs stay apart, since new rows will have those values too. `inputs` are those of
    the rows at the positions `rows`.
    """
    first = _first_equal(_digests(inputs))
    is_common = np.bincount(first)[first] >= _COMMON
    if is_common.any() and _are_coarse(inputs):
        first[is_common] = np.flatnonzero(is_common)
    original = np.arange(len(labels))
    original[rows] = rows[first]
    given = [] if labels.groups is None else [_first_equal(labels.groups)]
    return dataclasses.replace(labels, groups=joined_groups([original, *given]))


def _first_equal(values: np.ndarray) -> np.ndarray:
    """For each value, the position of the first that is equal to it."""
    _, first, number = np.unique(values, return_index=True, return_inverse=True)
    return first[number]


def _digests(inputs: Rows) -> np.ndarray:
    batches = np.array_split(np.arange(len(inputs)), math.prod(inputs.shape) // _BATCH_VALUES + 1)
    digests = [
        hashlib.blake2b(row.tobytes(), digest_size=16).digest()
        for batch in batches
        if len(batch)
        for row in inputs[batch] + 0.0  # Adding zero turns −0 into 0.
    ]
    return np.array(digests)


def _are_coarse(inputs: Rows) -> bool:
    """Whether rows would often be equal even if each input were shuffled by itself."""
    pairs = np.clip(_BATCH_VALUES // math.prod(inputs.shape[1:]), 1, _PAIRS_COMPARED)
    first, second = inputs[np.random.default_rng(0).integers(len(inputs), size=(2, pairs))]
    return bool(len(inputs) * (first == second).mean(0).prod() >= _EQUALS_BY_CHANCE)
