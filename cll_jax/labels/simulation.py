"""Drawing complementary labels from true classes, for sweeps and for users' tables alike."""

import os
from collections.abc import Collection

import jax
import numpy as np
from numpy.typing import ArrayLike

from cll_jax._base import checks
from cll_jax.labels.arrays import as_labels
from cll_jax.labels.class_order import ordered_matrix
from cll_jax.labels.matrices import noise_matrix
from cll_jax.labels.statements import Labels
from cll_jax.maths.counts import NO_LABEL
from cll_jax.maths.sampling import sample_label_sets
from cll_jax.maths.types import Array

_sample_label_sets = jax.jit(sample_label_sets, static_argnums=3)


def simulate_labels(
    y: Collection[object],
    *,
    transition: ArrayLike | os.PathLike[str] = "uniform",
    noise_rate: float = 0.0,
    per_row: int = 1,
    seed: int = 0,
) -> list[list[object]]:
    """Draws complementary labels for rows whose true classes are known, as `cll-jax simulate` does.

    Use it to see what a classifier would reach before you collect any such labels. A row of class
    i gets the label j with the chance T[i, j], where T = transition · U and U is symmetric noise.

    Args:
        y: The true class of each row, as a name or a number. A row with None gets no label.
        transition: The matrix before noise: "uniform", "random", or a CSV file, DataFrame or
            [K, K] array whose row i holds P(label | class i). Unless it names the classes, it is
            in their sorted order.
        noise_rate: The chance that a label is swapped for another class, which may be the true one.
        per_row: How many different labels each row gets, from 1 to K − 1.
        seed: Decides the labels, and the matrix if that is "random".

    Returns:
        For each row, the list of the classes that it is said not to be. A classifier's `fit`
        takes this as its `not_labels`.

    Examples:
        >>> import cll_jax
        >>> cll_jax.simulate_labels(["cat", "dog", None, "eel"], per_row=2)
        [['dog', 'eel'], ['cat', 'eel'], [], ['cat', 'dog']]
    """
    truth = as_labels(len(y), None, y)
    mask = simulated_mask(truth, transition, noise_rate, per_row, seed)
    return [truth.classes[row].tolist() for row in mask]


def simulated_mask(
    truth: Labels,
    transition: ArrayLike | os.PathLike[str],
    noise_rate: float,
    per_row: int,
    seed: int,
) -> np.ndarray:
    """The labels of `simulate_labels` for the known classes of `truth`, as an [n, K] mask."""
    noise_rate, per_row = checks.SHARE("noise_rate", noise_rate), checks.COUNT("per_row", per_row)
    matrix_key, label_key = jax.random.split(jax.random.key(checks.SEED("seed", seed)))
    clean = ordered_matrix(transition, truth.classes, matrix_key)
    noisy = clean @ noise_matrix("symmetric", len(truth.classes), noise_rate)
    return draw_labels(label_key, truth.known, noisy, per_row)


def draw_labels(key: Array, classes: np.ndarray, transition: np.ndarray, count: int) -> np.ndarray:
    """An [n, K] mask of `count` different labels for each of the [n] classes, and none for −1."""
    known = classes != NO_LABEL
    drawn = _sample_label_sets(key, np.where(known, classes, 0), np.float32(transition), count)
    return np.asarray(drawn) & known[:, None]
