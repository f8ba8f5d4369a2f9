"""What the methods share that take a row's labels as one set.

A row that excludes no class, or every class, says nothing. Its loss is 0, and a mean leaves it out.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from cll_jax.maths.arguments import as_per_class, check_shape
from cll_jax.maths.counts import LabelsLike, label_counts
from cll_jax.maths.numerics import safe_divide, weigh
from cll_jax.maths.types import ArrayLike
from cll_jax.methods.contract import Context, Objective


def with_counts(table: ArrayLike, name: str, labels: LabelsLike) -> tuple[jax.Array, jax.Array]:
    """Checks a `[batch, K]` table against its rows' labels, and gives it with their counts."""
    table = as_per_class(table, name)
    counts = label_counts(labels, table.shape[-1])
    check_shape(table, counts.shape, name)
    return table, counts


def set_losses(per_row: Callable[[jax.Array], jax.Array], counts: jax.Array) -> jax.Array:
    """Applies a function from a `[batch, K]` mask of excluded classes to `[batch]` losses."""
    excluded, informative = _sets(counts)
    return _showing_bad_labels(jnp.where(informative, per_row(excluded), 0), counts)


def mean_over_sets(per_row: Callable[[jax.Array, jax.Array, Context], jax.Array]) -> Objective:
    """Makes the objective that averages a `[batch]` loss of the logits and of such a mask."""

    def objective(
        logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        excluded, informative = _sets(labels)
        losses = per_row(logits, excluded, context)
        weights = _showing_bad_labels(weights * informative, labels)
        return safe_divide(jnp.sum(weigh(weights, losses)), weights.sum())

    return objective


def _sets(counts: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mask of each row's set, and whether the row says anything."""
    excluded = counts > 0
    informative = excluded.any(-1) & ~excluded.all(-1)
    # The other rows get the set {0}, because a NaN in a gradient would survive a weight of 0.
    placeholder = (jnp.arange(counts.shape[-1]) == 0)[None]
    return jnp.where(informative[:, None], excluded, placeholder), informative


def _showing_bad_labels(values: jax.Array, counts: jax.Array) -> jax.Array:
    """Counts of NaN stand for a label that is no class, which has to show in the loss."""
    return jnp.where(jnp.isnan(counts).any(-1), jnp.nan, values)
