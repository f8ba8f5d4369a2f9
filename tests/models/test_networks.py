import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cll_jax as cll
from cll_jax.models import MLP, build_model
from cll_jax.models.adapter import Network


@pytest.mark.parametrize(
    ("name", "shape", "count"),
    [
        ("linear", (28, 28, 1), 7850),
        ("mlp", (28, 28, 1), 785 * 500 + 501 * 10),
        ("cnn", (32, 32, 3), 27 * 32 + 3 * 288 * 32 + 4 * 64 + 330),
        ("exclusion_net", (32, 32, 3), 8_434_570),
        ("preact_resnet18", (32, 32, 3), 11_172_170),
    ],
)
def test_parameter_counts(name, shape, count):
    variables = jax.eval_shape(build_model(name, 10).init, jax.random.key(0), jnp.ones((1, *shape)))
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == count


def test_initialisation_is_pytorchs():
    first = MLP(10).init(jax.random.key(0), jnp.ones((1, 400)))["params"]["Dense_0"]
    for values in first.values():
        assert np.abs(values).max() == pytest.approx(1 / 20, rel=0.02)


class UsersModule(nn.Module):
    widths: list  # a list makes the module unhashable

    @nn.compact
    def __call__(self, x, *, deterministic):
        x = nn.BatchNorm(deterministic, momentum=0.9)(nn.Dense(self.widths[0])(x + 5))
        return nn.Dense(self.widths[1])(nn.Dropout(0.3, deterministic=deterministic)(nn.relu(x)))


def test_a_users_module_with_batch_norm_and_dropout_trains(blobs):
    (run,) = cll.sweep(dataset=blobs, model=UsersModule([32, 4]), epochs=30, batch_size=64)
    assert run.test_accuracy > 0.9
    assert np.abs(run.variables["batch_stats"]["BatchNorm_0"]["mean"]).max() > 1
    assert_array_equal(run.predict(blobs["x_test"]), run.predict(blobs["x_test"]))
    assert np.mean(run.predict(blobs["x_test"]) == blobs["y_test"]) == pytest.approx(
        run.test_accuracy
    )


def test_a_users_convolution_gets_the_fast_gradient():
    network, x = Network(nn.Sequential([nn.Conv(4, (3, 3))])), jnp.ones((2, 8, 8, 3))
    variables = network.init(jax.random.key(0), x)
    assert "custom_vjp" in str(jax.make_jaxpr(network.train)(*variables, x, jax.random.key(0)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("cnn", "needs images"),
        (nn.Dense(7), r"logits of shape \(256, 4\)"),
        ("nowhere:Net", "Cannot import"),
        ("math:pi", "not a Flax module"),
    ],
)
def test_an_unfit_model_is_refused(blobs, model, message):
    with pytest.raises(cll.InputError, match=message):
        cll.sweep(dataset=blobs, model=model)
