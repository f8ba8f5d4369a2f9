import numpy as np
import pytest
from numpy.testing import assert_allclose

from cll_jax.inputs.rows import Rows
from cll_jax.simulation import noise

Y = np.arange(3000) % 3


def confusions(x, rate):
    return noise.confusions(np.random.default_rng(0), Rows(x.shape, x.__getitem__), Y, 4, rate)


@pytest.mark.parametrize("rate", [0, 0.2, 0.7])
def test_mistakes_have_the_rate_in_every_class_and_follow_the_input(rate):
    x = np.random.default_rng(1).normal(size=(3000, 2, 3)).astype(np.float32)
    x[1500:] = x[:1500]
    chances = confusions(x, rate)
    mistaken = 1 - chances[range(3000), Y]
    assert chances.min() >= 0
    assert_allclose(chances.sum(1), 1)
    assert_allclose(mistaken.reshape(-1, 3).mean(0), rate, atol=1e-12)
    assert np.ptp(mistaken) == pytest.approx(2 * min(rate, 1 - rate), abs=0.01)
    assert_allclose(chances[:1500], chances[1500:])
    if rate:
        assert set(chances[Y == 0, 1:].argmax(1)) == {0, 1, 2}


def test_inputs_that_are_all_alike_give_symmetric_noise():
    assert_allclose(confusions(np.ones((3000, 2), np.float32), 0.3), 0.1 + 0.6 * np.eye(4)[Y])


def test_every_candidate_set_has_its_chance():
    """With three classes and class 0, a set's number is the sum of 2^class over its members."""
    is_true = np.tile([True, False, False], (40_000, 1))
    sets = noise.candidate_sets(np.random.default_rng(0), is_true, 0.3, 0.2)
    shares = np.bincount(sets @ [1, 2, 4], minlength=8) / len(sets)
    assert shares[0] == 0
    assert_allclose(shares[1::2], 0.8 * np.array([0.49, 0.21, 0.21, 0.09]), atol=0.006)
    assert_allclose(shares[2::2], 0.2 * np.array([0.455, 0.455, 0.09]), atol=0.006)
