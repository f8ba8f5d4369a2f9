import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.maths.transition import check_matrix

T_HAT = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])


@pytest.mark.parametrize("k", [2, 3, 10, 100])
def test_complementary_matrix_has_the_closed_form_inverse(k):
    t_bar = cll.complementary_matrix(k)
    assert_allclose(cll.inverse(t_bar), 1 - (k - 1) * np.eye(k), atol=1e-5)
    assert_allclose(cll.weight_vector(t_bar), 1, atol=1e-4)


def test_weights_are_the_column_sums_of_the_inverse():
    expected = [0.740741, 1.296296, 0.962963]
    assert_allclose(cll.weight_vector(T_HAT), expected, atol=1e-6)
    assert_allclose(jax.jit(cll.weight_vector)(T_HAT), expected, atol=1e-5)


def test_perturbed_matrix_gives_the_ten_published_weights():
    published = [1.000, 0.909, 1.221, 0.992, 0.750, 1.000, 0.798, 1.250, 1.080, 1.000]
    assert_allclose(cll.weight_vector(cll.perturbed_matrix()), published, atol=5e-4)


def test_asymmetric_noise_moves_the_papers_pairs():
    expected = np.eye(10)
    for source, target in [(2, 7), (3, 8), (5, 6), (6, 5), (7, 1)]:
        expected[source, source], expected[source, target] = 0.6, 0.4
    assert_allclose(cll.asymmetric_noise(10, 0.4), expected, atol=1e-7)


def test_a_label_with_two_targets_divides_the_noise():
    assert_allclose(cll.asymmetric_noise(3, 0.4, [(0, 1), (0, 2)])[0], [0.6, 0.2, 0.2], atol=1e-7)


def test_one_vmap_builds_a_stack_of_settings():
    rates, t_bar = jnp.array([0, 0.2, 0.9]), cll.complementary_matrix(10)
    stack = jax.jit(jax.vmap(lambda rate: t_bar @ cll.symmetric_noise(10, rate)))(rates)
    assert_allclose(stack[:, 3, 3], rates / 9, atol=1e-7)
    assert_allclose(stack[2], 0.1, atol=1e-7)
    assert jax.grad(lambda rate: cll.asymmetric_noise(10, rate)[2, 7])(0.3) == 1


@given(st.integers(2, 6), st.integers(0, 99), st.floats(0, 1))
def test_noisy_random_matrices_are_stochastic(k, seed, rate):
    t = np.asarray(cll.random_matrix(jax.random.key(seed), k))
    assert (np.diag(t) == 0).all()
    assert (t + np.eye(k) > 0).all()
    assert_allclose((t @ np.asarray(cll.symmetric_noise(k, rate))).sum(1), 1, atol=1e-6)


def test_implied_shares_use_the_transpose():
    assert_allclose(cll.implied_label_shares(T_HAT, [0.5, 0.3, 0.2]), [0.22, 0.45, 0.33], atol=1e-7)
    assert_allclose(cll.implied_label_shares(T_HAT), [0.3, 0.4, 0.3], atol=1e-7)


def test_rows_within_a_thousandth_of_one_are_renormalised():
    assert_allclose(check_matrix(0.999 * T_HAT), T_HAT)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cll.inverse(np.full((3, 3), 1 / 3)), "singular"),
        (lambda: cll.inverse(cll.complementary_matrix(10) @ cll.symmetric_noise(10, 0.9)), "sing"),
        (lambda: cll.inverse(0.9 * T_HAT), "row 0 sums to 0.9"),
        (lambda: cll.inverse(T_HAT.T), "transpose it"),
        (lambda: cll.inverse([[1.5, -0.5], [0, 1]]), "-0.5 in row 0, column 1"),
        (lambda: cll.inverse([[np.nan, 1], [1, 0]]), "nan in row 0"),
        (lambda: cll.inverse(T_HAT[:2]), "square"),
        (lambda: cll.complementary_matrix(1), "at least 2 classes"),
        (lambda: cll.symmetric_noise(3, 1.2), "between 0 and 1"),
        (lambda: cll.asymmetric_noise(4, 0.2), "give the pairs"),
        (lambda: cll.asymmetric_noise(4, 0.2, [(0, 4)]), "pair 0:4"),
        (lambda: cll.implied_label_shares(T_HAT, [0.5, 0.5]), "3 class shares"),
        (lambda: cll.losses.wmae(jnp.zeros((1, 2)), [2.5, -0.5]), "class 1 has weight -0.5"),
    ],
)
def test_bad_values_are_refused_with_the_cause(call, message):
    with pytest.raises(cll.InputError, match=message):
        call()
