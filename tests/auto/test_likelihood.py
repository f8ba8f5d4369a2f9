import jax
import numpy as np
import pytest
from scipy.special import softmax

from cll_jax import forward_correction, losses
from cll_jax.auto.likelihood import LIKELIHOOD, known_evidence, log_evidence, posterior
from cll_jax.labels.reading import read_marks
from cll_jax.methods import Assumptions, Context

T = np.array([[0.0, 0.7, 0.3], [0.4, 0.1, 0.5], [0.2, 0.8, 0.0]])
UNIFORM = (1 - np.eye(3)) / 2


def loss(logits, marks, noise=0.0, weights=None, targets=0.0):
    evidence = log_evidence(marks.counts, T, noise) + log_evidence(
        marks.known_mask, np.eye(3), noise
    )
    labels = np.hstack([evidence, np.broadcast_to(targets, evidence.shape)]).astype(np.float32)
    weights = np.ones(len(logits), np.float32) if weights is None else np.float32(weights)
    context = Context(Assumptions.of(T), params=np.zeros(3, np.float32))
    return LIKELIHOOD.objective(logits, labels, weights, context)


def test_evidence_against_a_hand_calculation():
    marks = read_marks(3, [[1, 2], [], [0, 0]], known=[None, 2, None], classes=range(3))
    assert np.allclose(
        np.exp(log_evidence(marks.counts, T)), [[0.21, 0.05, 0], [1, 1, 1], [0, 0.16, 0.04]]
    )
    assert np.allclose(np.exp(log_evidence(marks.counts, T, 0.3))[2], [0.01, 0.38**2, 0.24**2])
    wrong = 0.02 / 3
    assert np.allclose(np.exp(known_evidence(marks))[:2], [[1] * 3, [wrong, wrong, 0.98 + wrong]])


def test_targets_add_their_cross_entropy():
    logits, marks = np.float32([[0.3, -1.0, 2.0]]), read_marks(1, [1], classes=range(3))
    added = loss(logits, marks, targets=[0.25, 0, 0.75]) - loss(logits, marks)
    assert added == pytest.approx(-np.log(softmax(logits[0])) @ [0.25, 0, 0.75], 1e-5)


def test_one_label_gives_the_forward_loss_and_a_true_one_cross_entropy():
    logits = np.float32([[0.3, -1.0, 2.0]])
    forward = np.asarray(forward_correction(losses.cce, logits, T))
    for index in range(3):
        assert loss(logits, read_marks(1, [index], classes=range(3))) == pytest.approx(
            forward[0, index], 1e-5
        )
        true = read_marks(1, None, known=[index], classes=range(3))
        assert loss(logits, true) == pytest.approx(-np.log(softmax(logits[0])[index]), 1e-5)


def test_weight_2_repeats_a_row_and_weight_0_drops_it():
    logits = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
    weighted = loss(logits, read_marks(3, [0, 1, 2]), 0.1, [2, 1, 0])
    repeated = loss(logits[[0, 0, 1]], read_marks(3, [0, 0, 1], classes=range(3)), 0.1)
    assert weighted == pytest.approx(float(repeated), 1e-6)


@pytest.mark.parametrize("labels", [[0], [1], [2], [0, 1, 2]])
def test_huge_logits_give_a_finite_loss_and_gradient(labels):
    marks = read_marks(1, [labels], classes=range(3))
    value, gradient = jax.value_and_grad(loss)(np.float32([[1000, 0, -1000]]), marks, 0.15)
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_the_posterior_is_bayes_rule():
    scores = np.log([[0.5, 0.3, 0.2]] * 4)
    marks = read_marks(4, [0, None, [0, 1, 2], 0], known=[None, None, None, 2], classes=range(3))
    expected = [[0, 0.6, 0.4], [0.5, 0.3, 0.2], [0.5, 0.3, 0.2], [0, 0, 1]]
    assert np.allclose(posterior(scores, marks, UNIFORM), expected)
    assert np.allclose(posterior(scores, marks, T)[0], [0, 0.12 / 0.16, 0.04 / 0.16])


def test_a_known_class_wins_over_a_label_that_rules_it_out():
    marks = read_marks(1, [2], known=[2], classes=range(3))
    assert posterior(np.log([[0.5, 0.3, 0.2]]), marks, UNIFORM).tolist() == [[0, 0, 1]]
