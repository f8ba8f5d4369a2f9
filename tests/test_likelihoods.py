import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cll_jax
from cll_jax import InputError, likelihoods


def test_the_chances_of_everything_that_could_be_said_add_up_to_one():
    answers = likelihoods.answer([1, 1], [True, False], 4, 0.1, 0.3)
    names = likelihoods.named_class(np.arange(4), 4, 0.3)
    flags = [True, False, False], [False, True, False]
    reactions = likelihoods.reaction([2, 2, 2], *flags, 4, 0.1, 0.2, 0.7, 0.4)
    # The six sets of two classes are equally likely at random, and the values are relative to that.
    pairs = [np.isin(range(4), pair) for pair in itertools.combinations(range(4), 2)]
    sets = likelihoods.candidate_set(pairs, 0.2) - np.log(6)
    for log_chances in (answers, names, reactions, sets):
        assert np.allclose(np.exp(log_chances).sum(0), 1, atol=1e-6)
    assert np.allclose(np.exp(reactions)[:, 1:3], [[0.12, 0.27], [0.48, 0.03], [0.4, 0.7]])


def test_each_row_takes_its_own_rates_and_an_abstention_says_nothing():
    said = likelihoods.answer([0, 1], [True, True], 2, miss=[0.1, 0.5], false_yes=[0.2, 0.5])
    assert np.allclose(np.exp(said), [[0.9, 0.2], [0.5, 0.5]])
    assert np.allclose(likelihoods.candidate_set([[1, 1, 1]], 0.3), 0, atol=1e-6)


def test_the_marginal_loss_of_a_complementary_label_is_the_forward_correction():
    logits, t_hat = jnp.array([[1.0, -2.0, 0.5]]), cll_jax.random_matrix(jax.random.key(0), 3)
    forward = cll_jax.forward_correction(cll_jax.losses.cce, logits, t_hat)[0, 1]
    assert likelihoods.marginal_loss(logits, jnp.log(t_hat[:, 1]))[0] == pytest.approx(forward)


def test_gradients_reach_the_rates_and_stay_finite_for_faultless_answers():
    def loss(logits, miss):
        said = likelihoods.answer(jnp.array([0]), jnp.array([True]), 2, miss, 0.0)
        return likelihoods.marginal_loss(logits, said).sum()

    by_logits, by_miss = jax.jit(jax.grad(loss, (0, 1)))(jnp.zeros((1, 2)), 0.2)
    assert np.allclose(by_logits, [[-0.5, 0.5]]) and by_miss == pytest.approx(1 / 0.8)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: likelihoods.answer([3], [True], 3, 0.1, 0.1), "classes are 0 to 2"),
        (lambda: likelihoods.answer([0], [True], 3, 10, 0.1), "miss must be from 0 to 1"),
        (lambda: likelihoods.named_class([0, 1], 3, [0.1] * 3), r"noise must have shape \[2\]"),
        (lambda: likelihoods.reaction([0], [1], [1], 3, 0, 0, 0, 0), r"accepted \+ rejected"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
