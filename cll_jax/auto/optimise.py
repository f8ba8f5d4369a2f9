"""L-BFGS on a pytree of parameters."""

from collections.abc import Callable
from typing import TypeVar

import chex
import jax
import numpy as np
from scipy.optimize import minimize

from cll_jax.maths.types import Scalar

Params = TypeVar("Params", bound=chex.ArrayTree)

# The search ends when a step gains less than this many nats, which changes no prediction.
_TOLERANCE = 0.01


def minimise(
    value_and_gradient: Callable[[Params], tuple[Scalar, Params]],
    start: Params,
    step_sizes: chex.ArrayTree,
    most_evaluations: int = 200,
) -> Params:
    """A local minimum near `start`, searched in units of one step size for each of its arrays.

    The arrays are joined and split in NumPy, since JAX would compile that for every new shape.
    """
    arrays, structure = jax.tree.flatten(start)
    sizes = [array.size for array in arrays]
    scale = np.repeat(jax.tree.leaves(step_sizes), sizes)

    def to_vector(tree: Params) -> np.ndarray:
        return np.concatenate([np.asarray(leaf).ravel() for leaf in jax.tree.leaves(tree)])

    def to_tree(vector: np.ndarray) -> Params:
        parts = np.split((vector * scale).astype(np.float32), np.cumsum(sizes)[:-1])
        leaves = [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
        return jax.tree.unflatten(structure, leaves)

    def evaluate(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = value_and_gradient(to_tree(vector))
        return float(value), to_vector(gradient) * scale

    first = to_vector(start) / scale
    options = {"maxfun": most_evaluations, "ftol": _TOLERANCE / max(1, abs(evaluate(first)[0]))}
    return to_tree(minimize(evaluate, first, jac=True, method="L-BFGS-B", options=options).x)
