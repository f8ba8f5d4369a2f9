"""Ranks in place of the values of very skewed columns, whose tails would rule every distance."""

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.maths.types import Array

KNOTS = 33


def fit_ranks(sample: np.ndarray, least_skew: float) -> tuple[np.ndarray, np.ndarray]:
    """[d, KNOTS] quantiles of the [n, d] columns, and the shifts that take them to their ranks.

    The ranks get the column's mean and deviation. A column without a tail has shifts of 0.
    """
    knots = np.quantile(sample, np.linspace(0, 1, KNOTS), axis=0, method="nearest").T
    shifts = np.zeros_like(knots)
    for index, column in enumerate(np.sort(sample.T).astype(float)):
        if _has_a_tail(column, least_skew):
            ranks = sum(np.searchsorted(column, knots[index], side) for side in ("left", "right"))
            of_rows = np.interp(column, knots[index], ranks)
            levels = column.mean() + column.std() * (ranks - of_rows.mean()) / of_rows.std()
            shifts[index] = levels - knots[index]
    return knots, shifts


def _has_a_tail(column: np.ndarray, least_skew: float) -> bool:
    """Whether the column is skewed without its commonest value, for being mostly 0 is no tail."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 3:
        return False
    rest = column[column != values[counts.argmax()]]
    return bool(abs(np.mean((rest - rest.mean()) ** 3)) > least_skew * rest.std() ** 3)


def to_ranks(x: Array, knots: Array, shifts: Array) -> Array:
    """Moves each value of [n, d] columns by its column's shift, interpolated between the knots.

    A NumPy `x` stays in NumPy, so that nothing is compiled.
    """
    if not isinstance(x, np.ndarray):
        return jax.vmap(jnp.interp, (1, 0, 0), 1)(x, knots, shifts) + x
    knots, shifts, ranked = np.asarray(knots), np.asarray(shifts), x.astype(np.float32)
    for index in np.flatnonzero(shifts.any(1)):
        ranked[:, index] += np.interp(x[:, index], knots[index], shifts[index])
    return ranked
