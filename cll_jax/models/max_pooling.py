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
    # The offsets are floats, since XLA does not vectorise a short loop that compares integers.
    winner = jnp.full(largest.shape, len(views) - 1, jnp.float32)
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
    reach = math.ceil(window / stride)
    edges = ((0, 0), (reach - 1, down - height), (reach - 1, across - width), (0, 0))
    # Fused into the loop below, padding would stop it from being vectorised.
    padded = lax.optimization_barrier([jnp.pad(array, edges) for array in (winner, cotangent)])
    rows, columns = np.indices((1, 1, stride, 1, stride, 1))[[2, 4]]
    gradient = jnp.zeros((), cotangent.dtype)
    for i, j in itertools.product(range(reach), repeat=2):
        row, column = rows + i * stride, columns + j * stride
        offsets = np.where(column < window, row * window + column, -1)
        top, left = reach - 1 - i, reach - 1 - j
        tile_winner, tile_cotangent = (
            array[:, top : top + down, None, left : left + across, None] for array in padded
        )
        gradient += jnp.where(tile_winner == offsets, tile_cotangent, 0)
    return (gradient.reshape(count, down * stride, -1, channels)[:, : size[0], : size[1]],)


_max_pool.defvjp(_forward, _backward)
