"""bfloat16 products, against float64 sums of operands that NumPy has rounded."""

import types

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.models import build_model, products
from cll_jax.models.adapter import Network
from cll_jax.models.convolution import conv_general_dilated
from cll_jax.models.products import bfloat16_dot_general
from cll_jax.sweeps.plan import Plan

RNG = np.random.default_rng(0)


@pytest.fixture
def has_bfloat16(monkeypatch):
    """Any processor then rounds its products, however small they are."""
    monkeypatch.setattr("cll_jax.models.adapter.device_has_bfloat16", lambda: True)
    monkeypatch.setattr(products, "_SHORTEST_SIDE", 0)


@pytest.fixture
def accelerator(has_bfloat16, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def rounded(array):
    return array.astype(jnp.bfloat16).astype(np.float64)


def value_and_gradients(function, x, kernel, cotangent):
    def both(x, kernel):
        value, pull_back = jax.vjp(function, x, kernel)
        return value, *pull_back(cotangent)

    return jax.jit(both)(x, kernel)


@pytest.mark.parametrize("input_axis", [0, 1])
def test_a_dense_layer_and_its_gradients(input_axis, has_bfloat16):
    x, kernel, cotangent = normal(2, 3, 7), normal(7, 5), normal(2, 3, 5)
    dimensions = (((2,), (input_axis,)), ((), ()))

    def layer(x, kernel):
        return bfloat16_dot_general(x, kernel.T if input_axis else kernel, dimensions)

    actual = value_and_gradients(layer, x, kernel, cotangent)
    assert np.abs(actual[0] - x @ kernel).max() > 1e-3
    x, kernel, cotangent = map(rounded, (x, kernel, cotangent))
    expected = x @ kernel, cotangent @ kernel.T, np.einsum("abi,abo->io", x, cotangent)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == np.float32
        assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(("channels", "dilation"), [(1, 1), (5, 1), (5, 2)])
def test_a_convolution_and_its_gradients(channels, dilation, accelerator):
    arrays = normal(2, 6, 6, channels), normal(3, 3, channels, 9), normal(2, 6, 6, 9)
    numbers = jax.lax.ConvDimensionNumbers((0, 3, 1, 2), (3, 2, 0, 1), (0, 3, 1, 2))

    def through(convolve, **more):
        options = {"dimension_numbers": numbers, "rhs_dilation": (dilation, dilation), **more}
        return lambda x, kernel: convolve(x, kernel, (1, 1), "SAME", **options)

    actual = value_and_gradients(through(conv_general_dilated, bfloat16=True), *arrays)
    exact = (rounded(array).astype(np.float32) for array in arrays)
    expected = value_and_gradients(through(jax.lax.conv_general_dilated), *exact)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == np.float32
        # A convolution rounds its results too.
        assert_allclose(ours, theirs, atol=2e-5, rtol=2**-8)


class Linen(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.DenseGeneral((2, 3))(nn.Conv(4, (3, 3))(x)).reshape(len(x), -1)
        return nn.Dense(3, precision="highest")(nn.Dense(5)(x))


class Nnx(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(3, 4, (3, 3), rngs=rngs)
        self.general = nnx.LinearGeneral(4, (2, 3), rngs=rngs)
        self.hidden = nnx.Linear(8 * 8 * 6, 5, rngs=rngs)
        self.exact = nnx.Linear(5, 3, precision="highest", rngs=rngs)

    def __call__(self, x):
        return self.exact(self.hidden(self.general(self.conv(x)).reshape(len(x), -1)))


def operand_types(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("dot_general", "conv_general_dilated"):
            yield {operand.aval.dtype.name for operand in equation.invars}
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from operand_types(inner)


@pytest.mark.parametrize(
    ("model", "narrow", "wide"), [("mlp", 2, 0), ("cnn", 5, 0), (Linen, 3, 1), (Nnx, 3, 1)]
)
def test_every_layer_is_rounded_in_training_unless_it_sets_its_own_precision(
    model, narrow, wide, accelerator
):
    network, key = Network(build_model(model, 3), "bfloat16"), jax.random.key(0)
    x = normal(2, 8, 8, 3)
    variables = jax.eval_shape(network.init, key, x)
    traced, outputs = jax.make_jaxpr(network.train, return_shape=True)(*variables, x, key)
    assert list(operand_types(traced.jaxpr)) == narrow * [{"bfloat16"}] + wide * [{"float32"}]
    assert {leaf.dtype.name for leaf in jax.tree.leaves((variables, outputs))} == {"float32"}
    assert "bf16" not in str(jax.make_jaxpr(network.predict)(*variables, x))
    assert network != Network(network.module)


@pytest.mark.parametrize(
    ("model", "rows", "narrow"), [("mlp", 64, 1), ("mlp", 8, 0), ("linear", 64, 0), ("cnn", 64, 0)]
)
def test_a_cpu_rounds_only_the_products_that_gain_by_it(model, rows, narrow, monkeypatch):
    monkeypatch.setattr("cll_jax.models.adapter.device_has_bfloat16", lambda: True)
    network, key = Network(build_model(model, 3), "bfloat16"), jax.random.key(0)
    x = normal(rows, 8, 8, 3)
    traced = jax.make_jaxpr(network.train)(*jax.eval_shape(network.init, key, x), x, key)
    assert list(operand_types(traced.jaxpr)).count({"bfloat16"}) == narrow


def test_a_device_without_the_instructions_trains_in_float32_and_says_so(cli, monkeypatch):
    for module in ("models.adapter", "cli.shared.sweeps"):
        monkeypatch.setattr(f"cll_jax.{module}.device_has_bfloat16", lambda: False)
    assert Network(build_model("mlp", 3), "bfloat16") == Network(build_model("mlp", 3))
    status, _, notes = cli("run", "--dataset=digits", "--epochs=1", "--precision=bfloat16")
    assert status == 0 and "multiplies in float32" in notes


@pytest.mark.parametrize(
    ("platform", "details", "expected"),
    [
        ("tpu", {}, True),
        ("gpu", {"compute_capability": "7.5"}, False),
        ("gpu", {"compute_capability": "10.0"}, True),
        ("cpu", {"flags": "flags : avx2 avx512f"}, False),
        ("cpu", {"flags": "flags : avx512f avx512_bf16 amx_bf16"}, True),
    ],
)
def test_which_devices_have_the_instructions(platform, details, expected, monkeypatch, tmp_path):
    (tmp_path / "cpuinfo").write_text(details.get("flags", ""))
    device = types.SimpleNamespace(platform=platform, **details)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    monkeypatch.setattr(products, "Path", lambda _: tmp_path / "cpuinfo")
    assert products.device_has_bfloat16() is expected


def test_a_sweep_in_bfloat16_is_another_run_that_stays_close(blobs, has_bfloat16):
    common = {"dataset": blobs, "model": "linear", "epochs": 3}
    exact, narrow = cll.sweep(**common, precision=["float32", "bfloat16"])
    assert (exact.precision, narrow.precision) == ("float32", "bfloat16")
    assert exact.id == next(iter(Plan([common]).specs)) != narrow.id
    assert narrow.history["train_loss"] != exact.history["train_loss"]
    assert_allclose(narrow.history["train_loss"], exact.history["train_loss"], rtol=2e-3)
    kernel = narrow.params["Dense_0"]["kernel"]
    assert kernel.dtype == np.float32 and (kernel != rounded(kernel)).all()
