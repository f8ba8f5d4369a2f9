"""Max pooling that is fast on a CPU: alone, and joined with a convolution and batch norm.

An accelerator keeps XLA's own. In the joined block, only the pooled values are normalised.
Normalising is monotone, so it commutes with the maximum, or with the minimum where the scale is
negative. The statistics are still those of all the values.
"""

import functools
import itertools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cll_jax.models import convolution
from cll_jax.models.convolution import window_views
from cll_jax.models.layers import NORM_EPSILON, NORM_MOMENTUM, uniform_init

# The [n, height / 2, width / 2, channels] maxima, and the [2, channels] means and mean squares.
Pooled = tuple[jax.Array, jax.Array]

_STRIDES, _PADDING = (1, 1), ((1, 1), (1, 1))
# The first layer's outputs for so many pixels stay in the cache.
_PIXELS_PER_GROUP = 4096


def max_pool(images: jax.Array, window: int, stride: int) -> jax.Array:
    """Max-pools `[n, height, width, channels]` images, without padding.

    Of equal values in a window, the first gets the gradient.
    """
    if not convolution.takes_cpu_forms():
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


def pooled_block(x: jax.Array, features: int, train: bool, number: int) -> jax.Array:
    """Applies a new block inside a compact module, whose convolution `number` it holds."""
    layer = PooledConv(features, name=f"Conv_{number}")
    return PooledBatchNorm(features)(lambda signs: layer(x, signs), train)


class PooledConv(nn.Module):
    """A padded 3 × 3 convolution whose channels are multiplied by `signs`, and then pooled."""

    features: int
    bfloat16: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, signs: jax.Array) -> Pooled:
        channels = x.shape[-1]
        kernel = self.param("kernel", uniform_init(9 * channels), (3, 3, channels, self.features))
        x, kernel = nn.dtypes.promote_dtype(x, kernel * signs[None, None, None])
        convolve = functools.partial(
            convolution.conv_general_dilated,
            kernel=kernel,
            strides=_STRIDES,
            padding=_PADDING,
            bfloat16=self.bfloat16,
            dimension_numbers=convolution.CHANNELS_LAST,
        )
        is_thin = convolution.has_small_patches(kernel) and x.shape[1] % 2 == x.shape[2] % 2 == 0
        if not convolution.takes_cpu_forms() or not is_thin:
            outputs = convolve(x)
            moments = [outputs.mean((0, 1, 2)), (outputs * outputs).mean((0, 1, 2))]
            return max_pool(outputs, 2, 2), jnp.stack(moments)
        # A first layer's outputs are the network's largest array, and its time goes on moving them
        # to memory and back. So they are made and pooled a few images at a time, in the cache.
        groups = convolution.in_groups(x, _PIXELS_PER_GROUP)
        maxima = lax.map(lambda images: max_pool(convolve(images), 2, 2), groups)
        return maxima.reshape(len(x), *maxima.shape[2:]), _convolved_moments(groups, kernel)


class PooledBatchNorm(nn.Module):
    """Batch norm of what `pool` gives for the signs of the scales."""

    features: int
    axis_name: str | None = None

    @nn.compact
    def __call__(self, pool: Callable[[jax.Array], Pooled], train: bool) -> jax.Array:
        shape = (self.features,)
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        signs = jnp.where(scale < 0, -1.0, 1.0)
        maxima, moments = pool(signs)
        mean, var = running_mean.value, running_var.value
        if train:
            moments = lax.pmean(moments, self.axis_name) if self.axis_name else moments
            mean = signs * moments[0]
            var = jnp.maximum(moments[1] - mean * mean, 0)
            running_mean.value += (1 - NORM_MOMENTUM) * (mean - running_mean.value)
            running_var.value += (1 - NORM_MOMENTUM) * (var - running_var.value)
        slope = scale * lax.rsqrt(var + NORM_EPSILON)
        return maxima * (signs * slope)[None, None, None] + (bias - mean * slope)[None, None, None]


def _convolved_moments(groups: jax.Array, kernel: jax.Array) -> jax.Array:
    """The outputs' moments without the outputs, for groups of images whose sides are even.

    With patches P and weights W the outputs are PW, so their sums of squares are diag(WᵀPᵀPW). A
    4 × 4 patch serves all four outputs of a pooling window, which more than halves the copying.
    """

    def sums(images: jax.Array) -> tuple[jax.Array, jax.Array]:
        patches = convolution.patches_of(images, (4, 4), (2, 2), _PADDING)
        return patches.sum(0), patches.T @ patches

    totals, products = (each.sum(0) for each in lax.map(sums, groups))
    corners = [((i, 1 - i), (j, 1 - j), (0, 0), (0, 0)) for i in (0, 1) for j in (0, 1)]
    weights = jnp.stack([jnp.pad(kernel, each).reshape(len(totals), -1) for each in corners])
    moments = [totals @ weights, (products @ weights * weights).sum(1)]
    return jnp.stack(moments).sum(1) / groups[..., 0].size
