"""Drawing complementary labels for rows whose true classes are known."""

import jax
import jax.numpy as jnp

from cll_jax._base.errors import InputError
from cll_jax.maths.arguments import (
    Array,
    ArrayLike,
    as_array,
    as_integer,
    as_matrices,
    check_key,
    check_shape,
    is_concrete,
)
from cll_jax.maths.counts import NO_LABEL, rows_of_classes
from cll_jax.maths.transition import check_matrices


def sample_labels(key: jax.Array, classes: ArrayLike, transition: ArrayLike) -> jax.Array:
    """Draws one complementary label for each example, from its true class's row of T.

    One key gives the same random numbers under every matrix. A little more noise therefore changes
    only a few labels, and comparisons between noise rates are paired.

    Args:
        key: A random key, such as `jax.random.key(0)`.
        classes: `[n]` true classes, from 0 to K − 1.
        transition: `[K, K]`, T. Entry `[i, j]` is the chance of the label "not j" for class i.
            Noise that depends on the input is `[n, K, K]`, with a matrix for each example.

    Returns:
        `[n]` labels. Under `jit` a class out of range cannot be refused, so it gets the label K,
        which makes any loss NaN.

    Examples:
        Each class always gets the next one as its label here:

        >>> import jax
        >>> import cll_jax
        >>> t = [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
        >>> print(cll_jax.sample_labels(jax.random.key(0), [0, 0, 1, 2], t))
        [1 1 2 0]

        With a matrix for each example, two of one class can differ:

        >>> backwards = [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
        >>> print(cll_jax.sample_labels(jax.random.key(0), [0, 0], [t, backwards]))
        [1 2]
    """
    scores = _gumbel_scores(key, _label_chances(classes, transition))
    return jnp.where(jnp.isnan(scores).any(-1), scores.shape[-1], jnp.argmax(scores, axis=-1))


def sample_label_sets(
    key: jax.Array, classes: ArrayLike, transition: ArrayLike, count: int
) -> jax.Array:
    """Draws several different complementary labels for each example, without replacement.

    With `count=1` these are the labels of `sample_labels`. With more, and a biased matrix, the
    labels' frequencies are flatter than the matrix. A label of probability 0 is never drawn, so a
    row may get fewer labels than `count`.

    Args:
        key: A random key, such as `jax.random.key(0)`.
        classes: `[n]` true classes, from 0 to K − 1.
        transition: `[K, K]`, T. Entry `[i, j]` is the chance of the label "not j" for class i.
            Noise that depends on the input is `[n, K, K]`, with a matrix for each example.
        count: The number of labels for each example, from 1 to K − 1. It is static under `jit`.

    Returns:
        An `[n, K]` mask, true where a class is ruled out. Under `jit` a class out of range cannot
        be refused, and a mask cannot hold NaN, so its row gets no label.

    Examples:
        Two labels among three classes leave only the true class:

        >>> import jax
        >>> import cll_jax
        >>> t = cll_jax.complementary_matrix(3)
        >>> print(cll_jax.sample_label_sets(jax.random.key(0), [0, 2], t, count=2))
        [[False  True  True]
         [ True  True False]]
    """
    return draw_label_sets(key, _label_chances(classes, transition), count)


def draw_label_sets(key: jax.Array, chances: Array, count: int) -> jax.Array:
    """Draws `count` different labels by each row's `[n, K]` chances, and gives their mask."""
    num_classes, count = chances.shape[-1], as_integer(count, "count")
    if not 1 <= count < num_classes:
        raise InputError(
            f"With {num_classes} classes an example takes 1 to {num_classes - 1} labels, "
            f"not {count}."
        )
    best_scores, labels = jax.lax.top_k(_gumbel_scores(key, chances), count)
    drawn = jnp.where(jnp.isfinite(best_scores), labels, NO_LABEL)
    return jax.nn.one_hot(drawn, num_classes, dtype=bool).any(1)


def _label_chances(classes: ArrayLike, transition: ArrayLike) -> jax.Array:
    """Returns each example's row of its matrix, `[n, K]`."""
    if is_concrete(transition):
        check_matrices(transition)
    rows = as_array(classes, "classes")
    check_shape(rows, (None,), "classes")
    return rows_of_classes(as_matrices(transition, rows.shape, (None, None), "transition"), classes)


def _gumbel_scores(key: jax.Array, chances: Array) -> jax.Array:
    """Returns `[n, K]` scores whose k largest are k draws without replacement (Gumbel top-k)."""
    check_key(key)
    return jnp.log(chances) + jax.random.gumbel(key, chances.shape)
