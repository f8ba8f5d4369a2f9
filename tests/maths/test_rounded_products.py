"""An accelerator rounds the factors of a float32 product. A CPU can imitate that."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.maths.transition import rounding_error

# The bits of a factor's fraction that are kept.
TPU, GPU = 7, 10


def product(left, right, bits):
    left, right = (jax.lax.reduce_precision(jnp.asarray(x), 8, bits) for x in (left, right))
    return left @ right


@pytest.mark.parametrize("bits", [TPU, GPU])
def test_a_rounded_product_of_matrices_is_accepted(bits):
    worst = 0
    for t_hat in (cll.complementary_matrix(10), cll.perturbed_matrix()):
        for rate in np.arange(0, 0.8, 0.1):
            noise = cll.symmetric_noise(10, rate)
            t, exact = product(t_hat, noise, bits), np.float64(t_hat) @ np.float64(noise)
            worst = max(worst, np.abs(t.sum(1) - 1).max())
            assert cll.sample_labels(jax.random.key(0), [0, 1], t).shape == (2,)
            assert cll.sample_labels(jax.random.key(0), [0, 1], jnp.stack([t, t])).shape == (2,)
            assert_allclose(cll.inverse(t).sum(1), 1, atol=1e-4)
            assert_allclose(t, exact, rtol=rounding_error(t) + 1e-4)
    assert (worst > 1e-3) == (bits == TPU)


def test_only_a_computed_matrix_is_allowed_that_much():
    rows_of_1_003 = 1.003 * np.float64(cll.complementary_matrix(3))
    cll.inverse(np.float32(rows_of_1_003))
    for refused in (rows_of_1_003, rows_of_1_003.tolist(), np.float32(1.01 * rows_of_1_003)):
        with pytest.raises(cll.InputError, match="not stochastic"):
            cll.inverse(refused)
    assert rounding_error(cll.perturbed_matrix() @ cll.symmetric_noise(10, 0.3)) == 0


def products(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            yield equation
        for value in jax.tree.leaves(equation.params):
            if hasattr(inner := getattr(value, "jaxpr", value), "eqns"):
                yield from products(inner)


def test_the_corrections_ask_for_exact_products_in_values_and_gradients():
    def everything(logits, t_hat):
        t_inv, labels = cll.inverse(t_hat), jnp.arange(3)
        shares = cll.implied_label_shares(t_hat, jnp.ones(3) / 3)
        tables = cll.backward_correction(cll.losses.mae(logits), t_inv)
        tables += cll.forward_correction(cll.losses.cce, logits, t_hat)
        risks = cll.class_risks(cll.losses.mae(logits), labels, t_inv, shares)
        return cll.label_mean(tables, labels) + cll.ascent_objective(risks)

    traced = jax.make_jaxpr(jax.value_and_grad(everything))(jnp.eye(3), cll.complementary_matrix(3))
    asked = {equation.params["precision"] for equation in products(traced.jaxpr)}
    assert asked == {(jax.lax.Precision.HIGHEST,) * 2}


@pytest.mark.parametrize("bits", [TPU, GPU])
def test_the_theorems_allow_for_the_rounding_and_for_no_more(bits):
    t_hat = cll.perturbed_matrix()
    with pytest.warns(cll.InputWarning, match="rounded"):
        symmetric, asymmetric = (
            cll.theory.check(t_hat, product(t_hat, noise(10, 0.1), bits), "wmae")
            for noise in (cll.symmetric_noise, cll.asymmetric_noise)
        )
    assert symmetric.verdicts["ishiguro_1"].holds
    assert symmetric.symmetric_shift == pytest.approx(0.1, abs=2e-3)
    assert not asymmetric.verdicts["ishiguro_1"].holds
