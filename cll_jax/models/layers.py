"""Layers with PyTorch's default initialisation, under which the papers' figures reproduce."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from cll_jax.models.convolution import conv_general_dilated

# The weight of the old running statistics; PyTorch calls the same setting 0.1.
NORM_MOMENTUM = 0.9
NORM_EPSILON = 1e-5


def uniform_init(fan_in: int) -> Callable[..., jax.Array]:
    """Makes PyTorch's initialiser of kernels and biases, which is uniform within ±1/√fan_in."""
    bound = fan_in**-0.5

    def init(key: jax.Array, shape: tuple[int, ...], dtype: type = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return init


class Dense(nn.Module):
    """A dense layer with an `[out, in]` kernel, whose gradient needs no transpose on a CPU."""

    features: int
    dot_general: Callable[..., jax.Array] | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        init = uniform_init(x.shape[-1])
        kernel = self.param("kernel", init, (self.features, x.shape[-1]))
        bias = self.param("bias", init, (self.features,))
        dot_general = self.dot_general or lax.dot_general
        return dot_general(x, kernel, (((1,), (1,)), ((), ()))) + bias[None]


def conv(
    x: jax.Array,
    features: int,
    size: int = 3,
    stride: int = 1,
    use_bias: bool = False,
    name: str | None = None,
) -> jax.Array:
    """Applies a new convolution, padded by size // 2 on every side, inside a compact module."""
    init = uniform_init(size * size * x.shape[-1])
    return nn.Conv(
        features,
        (size, size),
        stride,
        padding=size // 2,
        use_bias=use_bias,
        kernel_init=init,
        bias_init=init,
        conv_general_dilated=conv_general_dilated,
        name=name,
    )(x)


def batch_norm(x: jax.Array, train: bool) -> jax.Array:
    """Applies a new batch norm inside a compact module."""
    return nn.BatchNorm(not train, momentum=NORM_MOMENTUM, epsilon=NORM_EPSILON)(x)
