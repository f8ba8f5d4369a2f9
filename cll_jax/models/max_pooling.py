"""Max pooling with a hand-written gradient, several times faster than XLA's on a CPU.

An accelerator keeps XLA's own.
"""

import functools
import itertools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cll_jax.models.convolution import window_views


def max_pool(images: jax.Array, window: int, stride: int) -> jax.Array:
    """Max-pools `[n, height, width, channels]` images, without padding.

    Of equal values in a window, the first gets the gradient.
    """
    if jax.default_backend() != "cpu":
        return nn.max_pool(images, (window, window), (stride, stride))
    return _max_pool(images, window, stride, images.shape[1:3])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _max_pool(images: jax.Array, window: int, stride: int, size: tuple[int, ...]) -> jax.Array:
    return _forward(images, window, stride, size)[0]


def _forward(
    images: jax.Array, window: int, stride: int, size: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    """Returns each window's maximum, and its offset in the window, which the gradient needs."""
    views = window_views(images, (window, window), (stride, stride))
    largest = functools.reduce(jnp.maximum, views)
    winner = jnp.full(largest.shape, len(views) - 1, jnp.int8)
    for offset in reversed(range(len(views) - 1)):
        winner = jnp.where(views[offset] == largest, offset, winner)
    return largest, winner


def _backward(
    window: int, stride: int, size: tuple[int, ...], winner: jax.Array, cotangent: jax.Array
) -> tuple[jax.Array]:
    # The image is a grid of stride × stride tiles, and a window covers one or a few of them. Each
    # tile takes its share from the windows that reach it, which is a shift and a reshape.
    count, height, width, channels = cotangent.shape
    down, across = (math.ceil(side / stride) for side in size)
    shape = (count, down, stride, across, stride, channels)
    rows, columns = (lax.broadcasted_iota(jnp.int8, shape, axis) for axis in (2, 4))
    gradient = jnp.zeros(shape, cotangent.dtype)
    for i, j in itertools.product(range(math.ceil(window / stride)), repeat=2):
        edges = ((0, 0), (i, down - height - i), (j, across - width - j), (0, 0))
        shifted = [winner, cotangent]
        if np.any(edges):
            # Fused into the loop below, padding would stop it from being vectorised.
            shifted = lax.optimization_barrier([jnp.pad(array, edges) for array in shifted])
        tile_winner, tile_cotangent = (array[:, :, None, :, None] for array in shifted)
        row, column = rows + i * stride, columns + j * stride
        is_winner = (column < window) & (tile_winner == row * window + column)
        gradient += jnp.where(is_winner, tile_cotangent, 0)
    return (gradient.reshape(count, down * stride, -1, channels)[:, : size[0], : size[1]],)


_max_pool.defvjp(_forward, _backward)
