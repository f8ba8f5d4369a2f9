"""A numerical search for the least and the greatest weighted sum of a loss over the classes."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.maths.arguments import Array

# Extreme logits are tried at these two sizes. A range that still grows between them has no bound.
_NEAR, _FAR = 1e3, 1e4
_GROWTH = 1e-3
# Random starts are drawn at each of these scales.
_SCALES, _STARTS_PER_SCALE = (0.3, 1.0, 3.0, 10.0), 16
_STEP_SIZES = np.geomspace(3, 1e-3, 300, dtype=np.float32)


def search_range(
    name: str, loss: Callable[[jax.Array], jax.Array], weights: np.ndarray
) -> tuple[float, float] | None:
    """Returns the least and the greatest Σ_k w_k·ℓ(k) that it finds, or None if they diverge.

    It climbs and descends from random logits, and tries those that make one class certain or
    impossible. Every value that it gives is attained, so the true range is no narrower.
    """
    size, row_of_weights = len(weights), jnp.asarray(weights, jnp.float32)[None]

    def total(logits: Array) -> jax.Array:
        return jnp.sum(loss(jnp.asarray(logits, jnp.float32)) * row_of_weights, axis=-1)

    directions = np.random.default_rng(0).normal(size=(_STARTS_PER_SCALE, size))
    if np.isnan(total(directions)).any():
        raise InputError(f"The loss {name} gives NaN for ordinary logits.")
    starts = np.vstack([np.zeros(size), *(scale * directions for scale in _SCALES)])
    descend = jax.jit(functools.partial(_least, total))
    inner = [sign * descend(starts.astype(np.float32), sign) for sign in (1.0, -1.0)]
    extremes = np.vstack([np.eye(size), -np.eye(size), directions])

    def range_within(limit: float) -> np.ndarray:
        # A formula such as p·log p has no value where a probability rounds to 0.
        values = np.append(inner, total(limit * extremes))
        return np.array([np.nanmin(values), np.nanmax(values)], float)

    near, far = range_within(_NEAR), range_within(_FAR)
    if not np.isfinite(far).all() or np.abs(far - near).max() > _GROWTH * np.abs(near).max():
        return None
    return float(far[0]), float(far[1])


def _least(total: Callable[[jax.Array], jax.Array], starts: jax.Array, sign: float) -> jax.Array:
    """The least sign·total on a descent from each start, with steps of a set length."""

    def step(logits: jax.Array, length: jax.Array) -> tuple[jax.Array, jax.Array]:
        values, pull_back = jax.vjp(lambda logits: sign * total(logits), logits)
        slope = jnp.nan_to_num(pull_back(jnp.ones_like(values))[0], posinf=0, neginf=0)
        direction = slope / jnp.maximum(jnp.abs(slope).max(-1, keepdims=True), 1e-30)
        return logits - length * direction, jnp.nanmin(values)

    return jnp.nanmin(jax.lax.scan(step, starts, jnp.asarray(_STEP_SIZES))[1])
