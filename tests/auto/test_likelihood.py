import jax
import numpy as np
import pytest
from scipy.special import softmax

from cll_jax import forward_correction, losses
from cll_jax.auto.networks import Supervision, likelihood_loss

T = np.array([[0.05, 0.65, 0.3], [0.4, 0.1, 0.5], [0.2, 0.7, 0.1]])
LOGITS = np.float32([[0.3, -1.0, 2.0]])


def loss(logits, labels, weights=None, targets=0.0):
    evidence = np.log(T.T[labels], dtype=np.float32)
    supervision = Supervision(evidence, np.float32(np.broadcast_to(targets, evidence.shape)))
    return likelihood_loss(logits, supervision, np.float32(weights or [1] * len(labels)))


@pytest.mark.parametrize("label", range(3))
def test_one_label_gives_the_forward_loss(label):
    forward = np.asarray(forward_correction(losses.cce, LOGITS, T))
    assert loss(LOGITS, [label]) == pytest.approx(forward[0, label], 1e-5)


def test_targets_add_their_cross_entropy():
    added = loss(LOGITS, [1], targets=[0.25, 0, 0.75]) - loss(LOGITS, [1])
    assert added == pytest.approx(-np.log(softmax(LOGITS[0])) @ [0.25, 0, 0.75], 1e-5)


def test_weight_2_repeats_a_row_and_weight_0_drops_it():
    logits = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
    repeated = loss(logits[[0, 0, 1]], [0, 0, 1])
    assert loss(logits, [0, 1, 2], [2, 1, 0]) == pytest.approx(float(repeated), 1e-6)


@pytest.mark.parametrize("label", range(3))
def test_huge_logits_give_the_sure_classs_loss_and_a_finite_gradient(label):
    value, gradient = jax.value_and_grad(loss)(np.float32([[1000, 0, -1000]]), [label])
    assert value == pytest.approx(-np.log(T[0, label]), 1e-5) and np.isfinite(gradient).all()
