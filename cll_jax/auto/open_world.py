"""Scores for the class `other`, whose rows need not resemble one another.

A network gives every class a direction, so a stray row goes to whichever is nearest. Here a row
starts as `other`, and each class takes it only as far as it is like rows of that class:

    scores(x) = e_other + Σ_m exp(γ·(cos(x, c_m) − 1))·W_m.

The weights W are a kernel ridge regression's. Each centre c_m is the mean of a few neighbours, so
that a model file holds no row.
"""

import math
from typing import NamedTuple, Self

import jax
import numpy as np

from cll_jax.auto.numerics import sample_rows
from cll_jax.auto.tuning import Tuning

# This is γ. Model files depend on it.
_DECAY = 2.0
_ROWS_OF_A_CENTRE, _MOST_CENTRES, _MOST_ROWS = 3, 1024, 10_000


class Likeness(NamedTuple):
    """What the scores add to the logits of a model with [d] features.

    Attributes:
        scales: [d] factors that make the features an encoder's vectors again.
        centres: [m, d] unit vectors.
        weights: [m, K].
        offsets: [K], the logits of a row that is like no centre.
    """

    scales: np.ndarray
    centres: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def template(cls, width: int, centres: int, classes: int) -> Self:
        """The arrays' shapes and types."""
        shapes = (width,), (centres, width), (centres, classes), (classes,)
        return cls._make(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """[n, K]. It takes JAX's arrays too."""
        points = _unit(features * self.scales[None])
        return _kernel(points, self.centres) @ self.weights + self.offsets[None]


class LikenessFit(NamedTuple):
    """Fits a `Likeness` to [n, d] features, given its `scales` and the index of `other`."""

    features: np.ndarray
    scales: np.ndarray
    other: int
    tuning: Tuning

    def __call__(self, targets: np.ndarray, weights: np.ndarray) -> Likeness:
        """For [n, K] probabilities, with zeros where a row has none, and [n] weights."""
        rows, tuning = sample_rows(len(targets), _MOST_ROWS), self.tuning
        points, targets = _unit(self.features[rows] * self.scales), targets[rows]
        centres, is_other = _centres(points, targets), np.arange(targets.shape[1]) == self.other
        design = _kernel(points, centres).astype(float)
        weighted = design.T * (weights[rows] * targets.sum(1))
        # Centres may coincide, and the last term then keeps the system solvable.
        penalty = tuning.likeness_ridge * _kernel(centres, centres) + 1e-3 * np.eye(len(centres))
        slopes = np.linalg.solve(weighted @ design + penalty, weighted @ (targets - is_other))
        logits = tuning.likeness_gain * slopes, tuning.likeness_gain * tuning.other_start * is_other
        return Likeness._make(each.astype(np.float32) for each in (self.scales, centres, *logits))


def _centres(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The directions of some rows, each together with the nearest others of its class."""
    seeds = sample_rows(len(points), min(_MOST_CENTRES, math.ceil(len(points) * 3 / 4)))
    cosines = points[seeds] @ points.T + 2 * targets[seeds] @ targets.T
    count = min(_ROWS_OF_A_CENTRE, len(points))
    return _unit(points[np.argpartition(-cosines, count - 1)[:, :count]].sum(1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors * ((vectors * vectors).sum(1, keepdims=True) + 1e-12) ** -0.5


def _kernel(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return points.__array_namespace__().exp(_DECAY * (points @ centres.T - 1))
