"""The array types of the signatures, and turning arguments into arrays with one clear message.

Shapes are always known, so they are always checked. Values can be checked only while they are
concrete, which they are not under `jit`, `vmap` or `grad`.
"""

import operator
from collections.abc import Sequence
from typing import TypeAlias

import chex
import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError

# An array that may lie on a device or on the host.
Array: TypeAlias = jax.Array | np.ndarray

# One number, which may be traced, or stacked over the runs of a sweep.
Scalar: TypeAlias = float | np.number | Array

# What a public function takes for an array: also a number, or nested lists of numbers.
ArrayLike: TypeAlias = jax.typing.ArrayLike | Sequence["ArrayLike"]

# Flax's variables, or one collection of them: nested dicts with arrays as their leaves.
Variables: TypeAlias = dict[str, chex.ArrayTree]


def is_concrete(value: object) -> bool:
    """Whether the value can be read on the host, because JAX is tracing no part of it."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def as_array(value: ArrayLike, name: str) -> jax.Array:
    """Converts a number, an array or nested lists to a JAX array."""
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold only numbers, in rows of equal length.") from error


def as_floats(value: ArrayLike, name: str) -> jax.Array:
    """Converts as `as_array` does, and turns whole numbers into floats."""
    array = as_array(value, name)
    # Unlike a cast, the product leaves a Python number weakly typed, so bfloat16 is not widened.
    return array if jnp.issubdtype(array.dtype, jnp.inexact) else 1.0 * array


def as_per_class(value: ArrayLike, name: str) -> jax.Array:
    """Converts logits, losses or risks, whose last axis is the classes, to `[..., K]` floats."""
    array = as_floats(value, name)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise InputError(f"{name} must have a value for each class, but has shape {array.shape}.")
    return array


def as_matrices(
    value: ArrayLike, batch: tuple[int | None, ...], shape: tuple[int | None, ...], name: str
) -> jax.Array:
    """Converts one matrix of this `shape`, or one for each example of a `batch`."""
    array = as_floats(value, name)
    check_shape(array, (*batch, *shape) if array.ndim > 2 else shape, name)
    return array


def as_integer(value: int, name: str) -> int:
    """Converts a size or an index to a Python integer."""
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(
            f"{name} must be an integer, and static under jit; got {value!r}."
        ) from None


def check_shape(array: Array, shape: tuple[int | None, ...], name: str) -> None:
    """Refuses an array of another shape. None stands for an axis of any length."""
    if array.ndim != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    ):
        axes = ", ".join("any" if size is None else str(size) for size in shape)
        expected = f"have shape [{axes}]" if shape else "be a single number"
        raise InputError(f"{name} must {expected}, but has shape {list(array.shape)}.")


def check_broadcasts(shape: tuple[int, ...], other: tuple[int, ...], name: str) -> None:
    """Refuses an argument whose `shape` cannot be broadcast against the `other` one."""
    try:
        np.broadcast_shapes(shape, other)
    except ValueError:
        raise InputError(
            f"{name} has shape {list(shape)}, which does not fit {list(other)}."
        ) from None


def check_key(key: jax.Array) -> None:
    """Refuses anything but a random key, such as a bare seed."""
    try:
        jax.random.key_impl(key)
    except (TypeError, ValueError):
        raise InputError(
            f"key must be a random key, such as jax.random.key(0); got {key!r}."
        ) from None
