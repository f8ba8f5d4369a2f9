"""A convolution, batch norm and 2 × 2 max pooling, with only the pooled values normalised.

Normalising is monotone, so it commutes with the maximum, or with the minimum where the scale is
negative. The statistics are still those of all the values.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from cll_jax.models import convolution
from cll_jax.models.layers import NORM_EPSILON, NORM_MOMENTUM, uniform_init
from cll_jax.models.max_pooling import max_pool

# The [n, height / 2, width / 2, channels] maxima, and the [2, channels] means and mean squares.
Pooled = tuple[jax.Array, jax.Array]

_STRIDES, _PADDING = (1, 1), ((1, 1), (1, 1))


def pooled_block(x: jax.Array, features: int, train: bool, number: int) -> jax.Array:
    """Applies a new block inside a compact module, whose convolution `number` it holds."""
    layer = PooledConv(features, name=f"Conv_{number}")
    return PooledBatchNorm(features)(lambda signs: layer(x, signs, train), train)


class PooledConv(nn.Module):
    """A padded 3 × 3 convolution whose channels are multiplied by `signs`, and then pooled."""

    features: int
    bfloat16: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, signs: jax.Array, train: bool) -> Pooled:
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
        if not (train and jax.default_backend() == "cpu" and convolution.has_small_patches(kernel)):
            outputs = convolve(x)
            return max_pool(outputs, 2, 2), _moments(outputs)

        # A first layer's outputs are the network's largest array, and its time goes on moving them
        # to memory and back. So they are made and pooled a few images at a time, in the cache.
        def pool_group(images: jax.Array) -> Pooled:
            outputs = convolve(images)
            return max_pool(outputs, 2, 2), _convolved_moments(outputs, images, kernel)

        size = convolution.group_size(*x.shape[:3])
        maxima, moments = lax.map(pool_group, x.reshape(-1, size, *x.shape[1:]))
        return maxima.reshape(len(x), *maxima.shape[2:]), moments.mean(0)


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


def _moments(outputs: jax.Array) -> jax.Array:
    return jnp.stack([outputs.mean((0, 1, 2)), (outputs * outputs).mean((0, 1, 2))])


@jax.custom_jvp
def _convolved_moments(outputs: jax.Array, images: jax.Array, kernel: jax.Array) -> jax.Array:
    """`_moments` of the images' convolution, whose kernel's gradient does not keep the outputs."""
    return _moments(outputs)


@_convolved_moments.defjvp
def _convolved_moments_jvp(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    # With patches P and weights W, the outputs are Y = PᵀW. So a change of W meets Y only in P·Y,
    # which is as small as W. The outputs' own tangent is left out, since the other two make it up.
    (outputs, images, kernel), (_, images_tangent, kernel_tangent) = primals, tangents
    pixels = outputs.reshape(-1, outputs.shape[-1])

    def change(images: jax.Array, kernel: jax.Array) -> jax.Array:
        weights = kernel.reshape(-1, kernel.shape[-1])
        patches = convolution.patches_first(images, kernel, _STRIDES, _PADDING)
        patches = patches.reshape(len(weights), -1)
        return jnp.stack([patches.sum(1) @ weights, 2 * (patches @ pixels * weights).sum(0)])

    total = change(images, kernel_tangent) + change(images_tangent, kernel)
    return _moments(outputs), total / len(pixels)
