"""Sinkhorn's scaling, which makes rows' probabilities add up to given class shares."""

import functools

import jax
import jax.numpy as jnp

from cll_jax.maths.types import Array, Scalar


@functools.partial(jax.jit, static_argnames="iterations")
def class_scales(
    probabilities: Array,
    weights: Array,
    shares: Array,
    start: Array,
    *,
    hold: Scalar = 1.0,
    iterations: int,
) -> jax.Array:
    """Factors s such that the rows' probabilities ∝ p·s have the weighted mean `shares`.

    Args:
        probabilities: [n, F, K] positive values, for F problems at once.
        weights: [n], with a sum of 1.
        shares: [F, K].
        start: [F, K], the factors to iterate from.
        hold: with an exponent below 1, the classes move only part of the way to their shares.
        iterations: how often rows and classes are normalised in turn.
    """
    by_fold = jnp.moveaxis(probabilities, 0, 1)

    def rescale(_: int, scales: jax.Array) -> jax.Array:
        row_totals = jnp.einsum("fnk,fk->fn", by_fold, scales)
        class_totals = jnp.einsum("fnk,fn->fk", by_fold, weights[None] / row_totals)
        return jnp.power(shares / class_totals, hold)

    return jax.lax.fori_loop(0, iterations, rescale, start)
