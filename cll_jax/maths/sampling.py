"""Drawing complementary labels, and holding them as an [n, K] mask."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax.maths.tracing import is_concrete
from cll_jax.maths.transition import check_matrix

NO_LABEL = -1


def sample_labels(key: jax.Array, classes: ArrayLike, transition: ArrayLike) -> jax.Array:
    """Draws one label for each true class in [n] from its row of `transition`; returns [n].

    One key gives the same random numbers under every matrix, so a little more noise changes only
    a few labels and comparisons are paired.
    """
    return jnp.argmax(_gumbel_scores(key, classes, transition), axis=-1)


def sample_label_sets(
    key: jax.Array, classes: ArrayLike, transition: ArrayLike, count: int
) -> jax.Array:
    """Draws `count` different labels an example, without replacement; returns an [n, K] mask.

    With `count=1` these are the labels of `sample_labels`. With more, and a biased matrix, the
    labels' frequencies are flatter than the matrix. A label of probability 0 is never drawn.
    """
    scores = _gumbel_scores(key, classes, transition)
    num_classes = scores.shape[-1]
    if not 1 <= count < num_classes:
        raise InputError(
            f"With {num_classes} classes an example takes 1 to {num_classes - 1} labels, "
            f"not {count}."
        )
    best, labels = jax.lax.top_k(scores, count)
    drawn = jnp.where(jnp.isfinite(best), labels, NO_LABEL)
    return jax.nn.one_hot(drawn, num_classes, dtype=bool).any(1)


def label_counts(
    labels: ArrayLike, num_classes: int, weights: ArrayLike | None = None
) -> jax.Array:
    """Turns [n] indices (−1 for none) or an [n, K] mask into [n, K] counts, times row weights."""
    if np.ndim(labels) == 1 and is_concrete(labels):
        check_indices(labels, num_classes, "label", lowest=NO_LABEL)
    labels = jnp.asarray(labels)
    counts = jax.nn.one_hot(labels, num_classes) if labels.ndim == 1 else labels.astype(float)
    chex.assert_shape(counts, (None, num_classes))
    if weights is None:
        return counts
    if is_concrete(weights):
        check_row_weights(weights)
    weights = jnp.asarray(weights, dtype=counts.dtype)
    chex.assert_shape(weights, (len(counts),))
    return counts * weights[:, None]


def check_indices(indices: ArrayLike, num_classes: int, kind: str, lowest: int = 0) -> None:
    """Refuses an index that is not a class; JAX would silently wrap or clamp it."""
    values = np.asarray(indices)
    valid = (values >= lowest) & (values < num_classes) & (values == np.round(values))
    for position in np.argwhere(~valid):
        raise InputError(
            f"Row {position[0]} has {kind} {values[tuple(position)]}, "
            f"but the classes are 0 to {num_classes - 1}."
        )


def check_row_weights(weights: ArrayLike) -> None:
    """Refuses row weights that are negative, not finite or all zero."""
    values = np.asarray(weights)
    for row in np.flatnonzero(~(np.isfinite(values) & (values >= 0))):
        raise InputError(f"Row {row} has weight {values[row]}; weights must be finite and ≥ 0.")
    if not values.any():
        raise InputError("All row weights are zero, so there is nothing to learn from.")


def _gumbel_scores(key: jax.Array, classes: ArrayLike, transition: ArrayLike) -> jax.Array:
    if is_concrete(transition):
        check_matrix(transition)
    transition = jnp.asarray(transition)
    if is_concrete(classes):
        check_indices(classes, len(transition), "class")
    classes = jnp.asarray(classes).astype(int)
    chex.assert_rank([classes, transition], [1, 2])
    log_probabilities = jnp.log(transition)[classes]
    return log_probabilities + jax.random.gumbel(key, log_probabilities.shape)
