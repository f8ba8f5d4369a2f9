"""A matrix for each example, against float64 NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

import cll_jax as cll

N, K = 6, 4
RNG = np.random.default_rng(0)
T = 0.7 * np.roll(np.eye(K), 1, axis=1) + 0.3 * RNG.dirichlet(np.ones(K), (N, K))
LOGITS, LABELS = RNG.normal(size=(N, K)), np.array([0, 1, 2, 3, 0, 1])
CCE = -log_softmax(LOGITS, axis=1)


def test_each_example_draws_from_its_own_row():
    classes, keys = np.arange(N) % K, jax.random.split(jax.random.key(0), 4000)
    drawn = jax.jit(jax.vmap(cll.sample_labels, (0, None, None)))(keys, classes, T)
    assert_allclose(np.eye(K)[np.asarray(drawn)].mean(0), T[range(N), classes], atol=0.03)
    alike = cll.sample_label_sets(keys[0], classes, np.broadcast_to(T[0], T.shape), 2)
    assert_array_equal(alike, cll.sample_label_sets(keys[0], classes, T[0], 2))


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_the_backward_correction_is_unbiased_for_every_example(wrap):
    table = wrap(lambda t: cll.backward_correction(CCE, cll.inverse(t)))(T)
    assert_allclose(np.einsum("nij,nj->ni", T, table), CCE, atol=1e-5)


def test_the_forward_correction_is_each_examples_own_likelihood():
    expected = -np.log(np.einsum("ni,nij->nj", softmax(LOGITS, axis=1), T))
    assert_allclose(cll.forward_correction(cll.losses.cce, LOGITS, T), expected, rtol=1e-5)


def test_the_class_risks_and_their_gradient():
    shares, t_inv = np.array([0.1, 0.2, 0.3, 0.4]), np.linalg.inv(T)
    factors = (shares / np.bincount(LABELS))[LABELS, None] * t_inv[range(N), LABELS]
    risks, pull_back = jax.vjp(lambda x: cll.class_risks(x, LABELS, t_inv, shares), jnp.array(CCE))
    assert_allclose(risks, (factors * CCE).sum(0), atol=1e-6)
    assert_allclose(pull_back(jnp.ones(K))[0], factors, atol=1e-6)


def test_an_infinite_loss_without_weight_stays_out():
    per_class, t_inv = np.array([[1, np.inf], [np.inf, 2]]), np.stack([np.eye(2), np.eye(2)[::-1]])
    assert_array_equal(cll.backward_correction(per_class, t_inv), [[1, np.inf], [2, np.inf]])
    assert_allclose(cll.class_risks(per_class, [0, 0], t_inv, [1, 0]), [0.5, 1])


def with_example_3(matrix):
    return np.where((np.arange(N) == 3)[:, None, None], matrix, T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cll.inverse(with_example_3(1 / K)), "example 3 is singular"),
        (lambda: cll.inverse(with_example_3(np.nan)), "example 3 has nan"),
        (lambda: cll.inverse(T[:, :3]), "must be square"),
        (lambda: cll.sample_labels(jax.random.key(0), LABELS, with_example_3(T[3].T)), "transpose"),
        (lambda: cll.sample_labels(jax.random.key(0), [0], T), r"shape \[1, any, any\]"),
        (lambda: cll.backward_correction(CCE[:1], T), r"shape \[1, any, 4\]"),
        (lambda: cll.forward_correction(cll.losses.cce, LOGITS, T[:2]), r"shape \[6, 4, any\]"),
        (lambda: cll.class_risks(CCE, LABELS, T[:1], np.ones(K) / K), r"shape \[6, 4, 4\]"),
    ],
)
def test_bad_matrices_are_refused(call, message):
    with pytest.raises(cll.InputError, match=message):
        call()
