"""From complementary labels, in any form that the functions take, to `[n, K]` counts.

A label that is no class is refused on the host. Under `jit` it cannot be, so its row's counts
become NaN, and so does every loss that is made from them.
"""

from collections.abc import Collection, Set
from typing import TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.maths.arguments import ArrayLike, as_array, check_shape, is_concrete

# The index that stands for no label, and that pads a short set of labels.
NO_LABEL = -1

# One index a row, a set of indices a row, or an [n, K] mask.
LabelsLike: TypeAlias = ArrayLike | Collection[int | Collection[int]]


def label_counts(
    labels: LabelsLike, num_classes: int, weights: ArrayLike | None = None
) -> jax.Array:
    """Counts how often each row rules out each class, times the row's weight.

    Args:
        labels: `[n]` indices; n sets of indices; or an `[n, K]` mask or table of counts. The
            width tells the last two apart, since a set has fewer than K labels.
        num_classes: K.
        weights: `[n]` weights of the rows.

    Returns:
        `[n, K]` floats.
    """
    table, are_sets = _pad_label_sets(labels)
    array = as_array(table, "labels")
    if array.ndim not in (1, 2):
        raise InputError(
            "labels must be [batch] indices, a set of indices for each row, or a [batch, K] mask, "
            f"but has shape {list(array.shape)}."
        )
    if array.ndim == 1:
        counts = _one_hot(table, num_classes)
    elif array.dtype != bool and (are_sets or array.shape[1] < num_classes):
        counts = _count_sets(table, num_classes)
    else:
        counts = _count_mask(table, num_classes)
    if weights is None:
        return counts
    row_weights = as_array(weights, "weights").astype(counts.dtype)
    check_shape(row_weights, (len(counts),), "weights")
    if is_concrete(weights):
        check_row_weights(weights)
    return counts * row_weights[:, None]


def rows_of_classes(matrix: jax.Array, classes: ArrayLike) -> jax.Array:
    """Returns `matrix[classes]`, with a row of NaN for a traced index that is no class.

    With `[n, K, K]` matrices, each of the `[n]` classes picks its row from its own.
    """
    indices, valid = _read_indices(classes, matrix.shape[-2], "class", lowest=0)
    rows = matrix[indices] if matrix.ndim == 2 else matrix[jnp.arange(len(matrix)), indices]
    return jnp.where(valid[..., None], rows, jnp.nan)


def check_indices(indices: ArrayLike, num_classes: int, kind: str, lowest: int = 0) -> None:
    """Refuses an index that is not a class, which JAX would silently wrap or clamp."""
    values = np.atleast_1d(np.asarray(indices))
    valid = (values >= lowest) & (values < num_classes) & (values == np.round(values))
    if not valid.all():
        position = tuple(np.argwhere(~valid)[0])
        raise InputError(
            f"Row {position[0]} has {kind} {values[position]}, "
            f"but the classes are 0 to {num_classes - 1}."
        )


def check_row_weights(weights: ArrayLike) -> None:
    """Refuses row weights that are negative, not finite or all zero."""
    values = np.asarray(weights)
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        row = np.argmin(valid)
        raise InputError(f"Row {row} has weight {values[row]}; weights must be finite and ≥ 0.")
    if not values.any():
        raise InputError("All row weights are zero, so there is nothing to learn from.")


def _read_indices(
    indices: ArrayLike, num_classes: int, kind: str, lowest: int
) -> tuple[jax.Array, jax.Array]:
    """Returns the indices as integers, and which are valid. Concrete ones all have to be."""
    values = as_array(indices, f"Each {kind}").astype(float)
    if is_concrete(indices):
        check_indices(indices, num_classes, kind, lowest)
    valid = (values >= lowest) & (values < num_classes) & (values == jnp.round(values))
    return values.astype(int), valid


def _one_hot(labels: ArrayLike, num_classes: int) -> jax.Array:
    indices, valid = _read_indices(labels, num_classes, "label", lowest=NO_LABEL)
    return jnp.where(valid[..., None], jax.nn.one_hot(indices, num_classes), jnp.nan)


def _pad_label_sets(labels: LabelsLike) -> tuple[ArrayLike, bool]:
    """Pads ragged rows with NO_LABEL, and says whether the rows can only be sets of labels."""
    holds_objects = getattr(labels, "dtype", None) == np.dtype(object)
    if not (isinstance(labels, list | tuple) or holds_objects):
        return cast(ArrayLike, labels), False
    rows = list(cast(Collection, labels))
    lengths = {len(row) if _is_collection(row) else None for row in rows}
    if len(lengths) <= 1 and not any(isinstance(row, Set) for row in rows):
        return rows, False
    sets = [list(row) if _is_collection(row) else [row] for row in rows]
    width = max(map(len, sets))
    return [row + [NO_LABEL] * (width - len(row)) for row in sets], True


def _is_collection(row: object) -> bool:
    return isinstance(row, list | tuple | range | Set) or getattr(row, "ndim", 0) > 0


def _count_sets(sets: ArrayLike, num_classes: int) -> jax.Array:
    # A set has no repeats. Refusing them also catches a mask of 0 and 1 with too few columns.
    if is_concrete(sets):
        ordered = np.sort(np.asarray(sets), axis=1)
        repeated = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NO_LABEL)
        if repeated.any():
            row, column = np.argwhere(repeated)[0]
            raise InputError(
                f"Row {row} has label {ordered[row, column]:g} twice. Give each row a set of "
                f"different labels, or give a mask or counts with {num_classes} columns."
            )
    counts = _one_hot(sets, num_classes).sum(1)
    return jnp.where(counts > 1, jnp.nan, counts)


def _count_mask(mask: ArrayLike, num_classes: int) -> jax.Array:
    counts = jnp.asarray(mask).astype(float)
    check_shape(counts, (None, num_classes), "A mask of labels")
    if is_concrete(mask):
        valid = np.asarray(mask) >= 0
        if not valid.all():
            row, column = np.argwhere(~valid)[0]
            raise InputError(
                f"Labels with {num_classes} columns, one for each class, are a mask or counts, "
                f"but row {row} has {np.asarray(mask)[row, column]:g} in column {column}. "
                f"Pad sets of labels to at most {num_classes - 1} columns."
            )
    return jnp.where(counts < 0, jnp.nan, counts)
