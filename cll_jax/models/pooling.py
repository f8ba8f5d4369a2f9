"""Max pooling with a hand-written gradient, several times faster than XLA's on a CPU."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from cll_jax.models.convolution import window_views


def max_pool(images: jax.Array, window: int, stride: int) -> jax.Array:
    """Unpadded max pooling of [n, height, width, channels]; of equal values the first wins."""
    return _max_pool(images, window, stride, images.shape[1:3])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _max_pool(images: jax.Array, window: int, stride: int, size: tuple[int, ...]) -> jax.Array:
    return _forward(images, window, stride, size)[0]


def _forward(
    images: jax.Array, window: int, stride: int, size: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    views = window_views(images, (window, window), (stride, stride))
    largest = functools.reduce(jnp.maximum, views)
    winner = jnp.full(largest.shape, len(views) - 1, jnp.int8)
    for offset in reversed(range(len(views) - 1)):
        winner = jnp.where(views[offset] == largest, offset, winner)
    return largest, winner


def _backward(
    window: int, stride: int, size: tuple[int, ...], winner: jax.Array, cotangent: jax.Array
) -> tuple[jax.Array]:
    count, height, width, channels = cotangent.shape
    shape = (count, height, stride, width, stride, channels)
    rows, columns = (lax.broadcasted_iota(jnp.int8, shape, axis) for axis in (2, 4))
    winner, cotangent = (array[:, :, None, :, None] for array in (winner, cotangent))
    # A window is covered by stride × stride tiles. Within one tile no two windows overlap, so
    # its share of the gradient is a reshape; windows that do not overlap are a single tile.
    tiles = []
    for top in range(0, window, stride):
        for left in range(0, window, stride):
            inside = (rows + top < window) & (columns + left < window)
            chosen = inside & (winner == (rows + top) * window + columns + left)
            tile = jnp.where(chosen, cotangent, 0).reshape(count, height * stride, -1, channels)
            below, right = size[0] - top - height * stride, size[1] - left - width * stride
            edges = [(0, 0, 0), (top, below, 0), (left, right, 0), (0, 0, 0)]
            tiles.append(lax.pad(tile, jnp.zeros((), tile.dtype), edges))
    return (functools.reduce(jnp.add, tiles),)


_max_pool.defvjp(_forward, _backward)
