import jax
import numpy as np

from cll_jax.auto.networks import Supervision, likelihood_loss
from cll_jax.auto.small_networks import NetworkTargets, backpropagate


def test_the_gradient_is_jaxs_of_the_loss_that_a_users_model_gets():
    generator = np.random.default_rng(0)
    x, first, second, evidence, base = (
        generator.normal(size=shape).astype(np.float32)
        for shape in [(9, 3), (2, 5, 4), (2, 4, 6), (2, 4, 9), (2, 4, 9)]
    )
    weights, targets = (generator.random(shape, np.float32) for shape in [(2, 9), (2, 4, 9)])

    def loss(first, second, base, evidence, targets, weights):
        units = jax.nn.relu(x @ first[:, :-1].T + first[None, :, -1])
        logits = units @ second[:, :-1].T + 2 * second[None, :, -1] + base.T
        return likelihood_loss(logits, Supervision(evidence.T, targets.T), weights)

    gradient_of = jax.jit(jax.vmap(jax.grad(loss, (0, 1))))
    expected = gradient_of(first, second, base, evidence, targets, weights)
    gradients = [np.empty_like(first), np.empty_like(second)]
    batch = NetworkTargets(weights, np.exp(evidence), targets, base)
    backpropagate([first, second], x, batch, 2.0, gradients)
    for ours, theirs in zip(gradients, expected, strict=True):
        assert np.allclose(ours, theirs, atol=1e-5)
