"""Probabilities of exactly 0: logits of −inf, and zeros in a matrix."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax import losses
from cll_jax.maths.numerics import weigh, weighted_sums

INF = np.inf
LOGITS = np.array([[1, 0, -INF]], np.float32)
# p_0 of those logits; p_1 is the rest.
P = 1 / (1 + np.exp(-1))
# Each class always gets the next one as its label, so the inverse has zeros too.
CYCLE = np.roll(np.eye(3), 1, axis=1)
LOSSES = {name: getattr(losses, name) for name in losses.__all__}
LOSSES["wmae"] = functools.partial(losses.wmae, weights=np.ones(3))


def test_a_masked_class_leaves_the_cross_entropy_of_the_others():
    value, gradient = jax.value_and_grad(lambda g: cll.label_mean(losses.cce(g), [0]))(LOGITS)
    assert value == pytest.approx(0.313262, abs=1e-6)
    assert_allclose(gradient, [[P - 1, 1 - P, 0]], atol=1e-6)
    assert cll.label_mean(losses.cce(LOGITS), [2]) == INF


@pytest.mark.parametrize("name", LOSSES)
def test_every_correction_undoes_a_matrix_that_only_renames_the_classes(name):
    """The label "not 1" then means class 0, so each gives the loss of that class."""
    loss = LOSSES[name]

    def corrected(logits, t, weights):
        t_inv, per_class = t.T, loss(logits)
        return jnp.array(
            [
                cll.label_mean(cll.forward_correction(loss, logits, t), [1], weights=weights),
                cll.label_mean(cll.backward_correction(per_class, t_inv), [1], weights=weights),
                cll.class_risks(per_class, [1], t_inv, jnp.ones(3), weights=weights).sum(),
                cll.theory.noisy_risk(per_class, [0], t, t),
            ]
        )

    @jax.jit
    def both(*arguments):
        return corrected(*arguments), jax.jacrev(corrected, (0, 1, 2))(*arguments)

    values, gradients = both(LOGITS, CYCLE, np.ones(1))
    # exp(−200) is 0 in float32, so these logits have the same probabilities without an infinity.
    expected, slope = jax.value_and_grad(lambda g: loss(g)[0, 0])(np.maximum(LOGITS, -200))
    assert_allclose(values, np.full(4, expected), atol=1e-6)
    assert_allclose(gradients[0], np.broadcast_to(slope, (4, 1, 3)), atol=1e-6)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_a_label_that_cannot_occur_has_the_loss_of_probability_0():
    never_2 = [[0, 1, 0], [1, 0, 0], [0.5, 0.5, 0]]
    value, gradient = jax.value_and_grad(
        lambda g: cll.label_mean(cll.forward_correction(losses.mae, g, never_2), [2])
    )(jnp.zeros((1, 3)))
    assert value == 2
    assert not gradient.any()


def test_the_parameters_of_a_loss_keep_their_gradients():
    # At p = 0 GCE is 1/q, and so is the exclusion GCE at p = 1.
    assert jax.grad(lambda q: losses.gce(LOGITS, q)[0, 2])(0.5) == -4
    assert jax.grad(lambda q: cll.exclusion_loss([0, -INF, -INF], q=q)[0])(0.5) == -4
    assert jax.grad(lambda alpha: losses.sl(LOGITS, alpha)[0, 0])(0.1) == pytest.approx(-np.log(P))
    assert losses.sl(LOGITS, alpha=0)[0, 2] == 4


def test_a_weight_of_0_keeps_its_gradient():
    gradient = jax.grad(lambda w: cll.label_mean([[1, INF], [3, INF]], [0, 0], weights=w))
    assert_allclose(gradient(jnp.array([1.0, 0])), [0, 2])


def test_products_are_those_of_floating_point_without_the_terms_of_weight_0():
    values = np.array(list(itertools.product([2, INF, -INF, np.nan], repeat=2)))
    weights = np.array(list(itertools.product([0, 3.0, -0.5], repeat=2))).T
    terms = values[:, :, None], weights[None]
    with np.errstate(invalid="ignore"):
        expected = np.where(terms[1] == 0, 0, terms[0] * terms[1])
        assert_array_equal(weigh(terms[1], terms[0]), expected)
        assert_array_equal(weighted_sums(values, weights), expected.sum(1))
        assert_array_equal(jax.vmap(weighted_sums, (0, None))(values, weights), expected.sum(1))


@pytest.mark.parametrize("function", [weigh, weighted_sums])
def test_products_have_the_first_and_second_derivatives_of_plain_ones(function):
    factors = np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32)
    plain = jnp.multiply if function is weigh else jnp.matmul

    def derivatives(product):
        def value(factors):
            return jnp.sin(product(*factors)).sum()

        return jax.jit(lambda x: (jax.grad(value)(x), jax.hessian(value)(x)))(factors)

    for actual, expected in zip(derivatives(function), derivatives(plain), strict=True):
        assert_allclose(actual, expected, atol=1e-5)
