"""The hand-written gradients against XLA's."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cll_jax.models.convolution import conv_general_dilated
from cll_jax.models.pooling import max_pool, pooled_block

RNG = np.random.default_rng(0)


def assert_same_values_and_gradients(ours, theirs, *arguments):
    cotangent = RNG.normal(size=jax.eval_shape(theirs, *arguments).shape).astype(np.float32)

    def both(function, *arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, pull_back(cotangent)

    actual, expected = (jax.jit(both, static_argnums=0)(f, *arguments) for f in (ours, theirs))
    for leaf, reference in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_allclose(leaf, reference, atol=2e-5 * max(1, np.abs(reference).max()))


@pytest.mark.parametrize(
    ("shape", "features", "options"),
    [
        ((6, 16, 16, 3), 8, {"kernel_size": (3, 3)}),
        ((6, 16, 16, 8), 8, {"kernel_size": (3, 3)}),
        # Winograd's method takes these three: in two groups, with a part of a tile, and narrow.
        ((6, 16, 16, 16), 24, {"kernel_size": (3, 3)}),
        ((3, 7, 5, 20), 16, {"kernel_size": (3, 3)}),
        ((1, 4, 1, 16), 16, {"kernel_size": (3, 3), "padding": 1}),
        # Thin layers take their pixels in pairs, if the padded width is even.
        ((3, 9, 8, 3), 32, {"kernel_size": (3, 3)}),
        ((2, 6, 7, 1), 16, {"kernel_size": (2, 5), "padding": ((0, 1), (2, 1))}),
        ((2, 6, 7, 1), 16, {"kernel_size": (3, 3)}),
        ((2, 9, 8, 2), 12, {"kernel_size": (2, 3), "strides": (2, 3), "padding": ((2, 0), (1, 3))}),
        ((5, 7, 9, 4), 6, {"kernel_size": (2, 5)}),
        ((1, 7, 9, 4), 4, {"kernel_size": (3, 2), "padding": "VALID"}),
        ((3, 8, 9, 4), 8, {"kernel_size": (3, 3), "strides": 2, "padding": 1}),
        ((3, 8, 8, 4), 8, {"kernel_size": (1, 1), "strides": 2}),
        ((2, 6, 6, 4), 4, {"kernel_size": (1, 3), "padding": ((2, 1), (0, 3))}),
        ((2, 8, 8, 4), 4, {"kernel_size": (3, 3), "kernel_dilation": 2}),
        ((2, 8, 8, 4), 4, {"kernel_size": (3, 3), "feature_group_count": 2}),
        ((2, 8, 4), 4, {"kernel_size": (3,)}),
    ],
)
def test_convolution(shape, features, options):
    x = RNG.normal(size=shape).astype(np.float32)
    theirs = nn.Conv(features, **options)
    ours = nn.Conv(features, **options, conv_general_dilated=conv_general_dilated)
    shapes = jax.eval_shape(theirs.init, jax.random.key(0), x)
    params = jax.tree.map(lambda leaf: RNG.normal(size=leaf.shape).astype(np.float32), shapes)
    assert_same_values_and_gradients(ours.apply, theirs.apply, params, x)


@pytest.mark.parametrize(("window", "stride"), [(2, 2), (3, 2), (3, 1), (2, 3)])
@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
def test_pooling_with_ties(window, stride, size):
    x = RNG.integers(0, 3, (2, *size, 3)).astype(np.float32)
    assert_same_values_and_gradients(
        lambda x: max_pool(x, window, stride),
        lambda x: nn.max_pool(x, (window, window), (stride, stride)),
        x,
    )


class PooledBlock(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return pooled_block(x, 32, train, 0)


class PlainBlock(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.Conv(32, (3, 3), use_bias=False)(x)
        x = nn.BatchNorm(not train, momentum=0.9, name="PooledBatchNorm_0")(x)
        return nn.max_pool(x, (2, 2), (2, 2))


def block_arguments(shape):
    """Inputs, parameters whose scales have both signs, and running statistics."""
    x = RNG.normal(1, 2, size=shape).astype(np.float32)
    shapes = jax.eval_shape(lambda: PlainBlock().init(jax.random.key(0), x, False))
    drawn = jax.tree.map(lambda leaf: RNG.normal(size=leaf.shape).astype(np.float32), shapes)
    # An update must not bring a statistic near 0, where a relative tolerance means nothing.
    stats = jax.tree.map(lambda leaf: 4 + np.abs(leaf), drawn["batch_stats"])
    return x, drawn["params"], {"batch_stats": stats}


# With up to three channels and even sides, the images go in groups: of two, and of all three.
@pytest.mark.parametrize(
    ("shape", "train"),
    [
        ((4, 38, 36, 3), True),
        ((3, 8, 10, 1), True),
        ((4, 19, 18, 3), True),
        ((4, 7, 6, 4), True),
        ((4, 6, 7, 16), True),
        ((4, 8, 6, 3), False),
    ],
)
def test_a_pooled_block_is_a_convolution_then_batch_norm_then_pooling(shape, train):
    x, params, stats = block_arguments(shape)

    def applied(block):
        return lambda params, x: block.apply({"params": params, **stats}, x, train, mutable=True)

    ours, theirs = applied(PooledBlock()), applied(PlainBlock())
    assert_same_values_and_gradients(lambda *a: ours(*a)[0], lambda *a: theirs(*a)[0], params, x)
    found, expected = (f(params, x)[1]["batch_stats"]["PooledBatchNorm_0"] for f in (ours, theirs))
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=1e-5)


@pytest.mark.parametrize("channels", [3, 16])
def test_a_pooled_block_has_the_second_derivatives_that_a_gradient_penalty_needs(channels):
    x, params, stats = block_arguments((2, 4, 4, channels))

    def input_gradient(block):
        def total(params, x):
            outputs, _ = block.apply({"params": params, **stats}, x, True, mutable=True)
            return jax.numpy.sin(outputs).sum()

        return jax.grad(total, argnums=1)

    ours, theirs = input_gradient(PooledBlock()), input_gradient(PlainBlock())
    assert_same_values_and_gradients(ours, theirs, params, x)
