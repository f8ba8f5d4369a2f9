"""Scores that need no true labels."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from cll_jax.corrections import label_mean


def hit_rate(
    predictions: ArrayLike, labels: ArrayLike, num_classes: int, weights: ArrayLike | None = None
) -> jax.Array:
    """The share of complementary labels that equal their row's prediction; lower is better.

    `predictions` is [n] classes, and `labels` [n] indices or an [n, K] mask.
    """
    predicted = jax.nn.one_hot(jnp.asarray(predictions), num_classes)
    return label_mean(predicted, labels, weights=weights)
