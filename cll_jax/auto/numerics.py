"""The NumPy arithmetic of `auto`: Bayes' rule, Sinkhorn's scaling, log-priors and L-BFGS.

Probabilities are float32. NumPy reduces slowly along a short last axis, so the loops in which
`auto` spends its time keep the classes on an earlier one. A log-prior is given up to a constant,
and with its gradient.
"""

from collections.abc import Callable
from typing import TypeVar

import chex
import jax
import numpy as np
from scipy.optimize import minimize

from cll_jax.maths.arguments import Scalar

# Smaller probabilities would become denormal numbers, on which processors are very slow.
_LOWEST_LOGIT = np.float32(-30)

Tree = TypeVar("Tree", bound=chex.ArrayTree)

# The search ends when a step gains less than this many nats, which changes no prediction.
_TOLERANCE = 0.01


def relative_chances(logs: np.ndarray, axis: int) -> np.ndarray:
    """exp(logs), scaled so that the largest along the axis is 1, and never 0."""
    chances = logs - logs.max(axis, keepdims=True)
    return np.exp(np.maximum(chances, _LOWEST_LOGIT, out=chances), out=chances)


def softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    p = relative_chances(logits, axis)
    p /= p.sum(axis, keepdims=True)
    return p


def given_labels(p: np.ndarray, chances: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The posterior ∝ p·chances, and the labels' likelihood Σ p·chances, without that axis.

    The gradient of the likelihood's logarithm in the logits of p is the posterior less p.
    """
    joint = p * chances
    likelihood = joint.sum(axis, keepdims=True)
    joint /= likelihood
    return joint, likelihood.squeeze(axis)


def class_scales(
    probabilities: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    start: np.ndarray,
    *,
    hold: float = 1.0,
    iterations: int,
) -> np.ndarray:
    """Factors s such that the rows' probabilities ∝ p·s have the weighted mean `shares`.

    Args:
        probabilities: [n, F, K] positive values, for F problems at once.
        weights: [n], with a sum of 1.
        shares: [F, K].
        start: [F, K], the factors to iterate from.
        hold: with an exponent below 1, the classes move only part of the way to their shares.
        iterations: how often rows and classes are normalised in turn.
    """
    by_fold = np.ascontiguousarray(probabilities.transpose(1, 2, 0), np.float32)
    weights, shares, scales = (np.asarray(each, np.float32) for each in (weights, shares, start))
    for _ in range(iterations):
        row_totals = (scales[:, None] @ by_fold)[:, 0]
        class_totals = (by_fold @ (weights / row_totals)[..., None])[..., 0]
        scales = (shares / class_totals) ** np.float32(hold)
    return scales


def log_normal(values: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
    """Independent Gaussians of mean 0: −½ Σ (value / scale)²."""
    return -np.sum(np.square(values / scale)) / 2, -values / scale**2


def log_none_or_large(effects: np.ndarray, sparsity: float) -> tuple[float, np.ndarray]:
    """A heavy-tailed prior on a group of m effects: −(m/2)·log(1 + sparsity·mean(effect²)).

    Near 0 it is a tight Gaussian, so a group of small effects vanishes. A group of large ones is
    hardly shrunk.
    """
    size = 1 + sparsity * np.mean(np.square(effects))
    return -effects.size / 2 * np.log(size), -sparsity * effects / size


def log_dirichlet(
    shares: np.ndarray, expected: np.ndarray, concentration: float
) -> tuple[float, np.ndarray]:
    """A Dirichlet prior on [K] shares: −concentration·K·KL(expected ‖ shares)."""
    counts = concentration * len(expected) * expected
    return -counts @ np.log(expected / shares), counts / shares


def minimise(
    value_and_gradient: Callable[[Tree], tuple[Scalar, Tree]],
    start: Tree,
    step_sizes: chex.ArrayTree,
    most_evaluations: int = 200,
) -> Tree:
    """A local minimum near `start`, searched in units of one step size for each of its arrays.

    The arrays are joined and split in NumPy, since JAX would compile that for every new shape.
    """
    arrays, structure = jax.tree.flatten(start)
    sizes = [array.size for array in arrays]
    scale = np.repeat(jax.tree.leaves(step_sizes), sizes)

    def to_vector(tree: Tree) -> np.ndarray:
        return np.concatenate([np.asarray(leaf).ravel() for leaf in jax.tree.leaves(tree)])

    def to_tree(vector: np.ndarray) -> Tree:
        parts = np.split((vector * scale).astype(np.float32), np.cumsum(sizes)[:-1])
        leaves = [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
        return jax.tree.unflatten(structure, leaves)

    def evaluate(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = value_and_gradient(to_tree(vector))
        return float(value), to_vector(gradient) * scale

    first = to_vector(start) / scale
    options = {"maxfun": most_evaluations, "ftol": _TOLERANCE / max(1, abs(evaluate(first)[0]))}
    return to_tree(minimize(evaluate, first, jac=True, method="L-BFGS-B", options=options).x)


def sample_rows(rows: int, most: int) -> np.ndarray:
    """At most `most` of the rows, in order, and the same ones on every call.

    They are drawn at random because the first rows of a sorted file, or every tenth row of one
    whose classes take turns, may all be of one class.
    """
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))
