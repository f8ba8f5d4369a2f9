"""The hand-written gradients against XLA's."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cll_jax.models.convolution import conv_general_dilated
from cll_jax.models.layers import PooledBatchNorm
from cll_jax.models.max_pooling import max_pool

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
        ((3, 9, 8, 3), 32, {"kernel_size": (3, 3)}),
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


@pytest.mark.parametrize("train", [True, False])
def test_pooled_batch_norm_is_batch_norm_then_pooling(train):
    x = RNG.normal(1, 2, size=(4, 7, 6, 3)).astype(np.float32)
    params = {"scale": np.float32([1.5, -0.7, 0.2]), "bias": np.float32([0.1, 0.2, -0.3])}
    stats = {"batch_stats": {"mean": np.float32([1, 2, 3]), "var": np.float32([2, 1, 4])}}

    def ours(params, x):
        return PooledBatchNorm().apply({"params": params, **stats}, x, train, mutable=True)

    def theirs(params, x):
        norm = nn.BatchNorm(not train, momentum=0.9)
        y, updated = norm.apply({"params": params, **stats}, x, mutable=True)
        return nn.max_pool(y, (2, 2), (2, 2)), updated

    assert_same_values_and_gradients(lambda *a: ours(*a)[0], lambda *a: theirs(*a)[0], params, x)
    for name, value in theirs(params, x)[1]["batch_stats"].items():
        assert_allclose(ours(params, x)[1]["batch_stats"][name], value, rtol=1e-5)
