"""What must hold for every label model."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

from cll_jax.auto.blend import Beliefs, fit_blend
from cll_jax.auto.label_models import LABEL_MODELS
from cll_jax.auto.label_models.by_class import ByClass
from cll_jax.auto.label_models.known_class import KnownClass
from cll_jax.auto.problem import Proposal, standardised
from cll_jax.auto.tuning import TUNING
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions
from cll_jax.training.choices import Choices

UNIFORM = (1 - np.eye(4)) / 3
BIASED = np.array([[0, 6, 3, 1], [6, 0, 3, 1], [1, 6, 0, 3], [3, 6, 1, 0]]) / 10
ROWS = 6000


def named(matrix, classes):
    chances = np.random.default_rng(0).random((len(classes), 1))
    return (matrix.cumsum(1)[classes] < chances).sum(1)


def complementary(matrix):
    def simulate(classes):
        labels = named(matrix, classes)
        return Labels.from_counts(np.arange(4), np.eye(4)[labels]), matrix.T[labels]

    return simulate


def known(classes):
    matrix = 0.98 * np.eye(4) + 0.005
    labels = named(matrix, classes)
    return Labels.from_counts(np.arange(4), np.zeros((len(classes), 4)), labels), matrix.T[labels]


# Each gives labels for the classes, and the true [n, K] P(what was said | class).
SIMULATIONS = {
    "uniform": (ByClass, complementary(UNIFORM)),
    "noisy": (ByClass, complementary(0.6 * UNIFORM + 0.1)),
    "biased": (ByClass, complementary(BIASED)),
    "known": (KnownClass, known),
}


def test_every_label_model_has_a_simulation():
    assert {kind for kind, _ in SIMULATIONS.values()} == set(LABEL_MODELS)


@pytest.fixture(params=SIMULATIONS)
def case(request):
    kind, simulate = SIMULATIONS[request.param]
    classes = np.random.default_rng(1).integers(4, size=ROWS)
    return kind.assuming(Choices(Assumptions.of(UNIFORM), 0), TUNING), classes, *simulate(classes)


def test_the_blend_recovers_the_likelihood_and_the_proposal_that_knows(case):
    model, classes, labels, likelihood = case
    noise = np.random.default_rng(2).normal(size=(2, ROWS, 1, 4))
    proposals = [
        Proposal("", standardised(np.tile(np.float32(scores), (1, 3, 1))), 1.0)
        for scores in (3 * np.eye(4)[classes, None] + noise[0], noise[1])
    ]
    beliefs = Beliefs((model,), np.full((3, 4), 0.25), 10.0, 0.8)
    blend = fit_blend(proposals, labels, np.arange(ROWS) % 2, beliefs, TUNING)
    fitted = softmax(blend.label_fit.log_evidence(labels), axis=1)
    assert np.abs(fitted - likelihood / likelihood.sum(1, keepdims=True)).max() < 0.06
    assert blend.weights[-1, 0] > 5 * blend.weights[-1, 1]
    probabilities = blend.probabilities()[:, -1]
    accuracy = np.mean(probabilities.argmax(1) == classes)
    assert accuracy > 0.94 and probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.06)


def test_silence_says_nothing_and_gradients_are_finite(case):
    model, classes, labels, _ = case
    observed = model.observe(labels)
    model, params, step_sizes = model.init(observed, labels.weights, classes)
    assert len(jax.tree.leaves(step_sizes)) == len(jax.tree.leaves(params))
    silent = Labels.from_counts(labels.classes, np.zeros((2, 4)))
    rows = np.float32(np.concatenate([model.observe(silent), observed[:50]]))

    @jax.jit
    def total(params, model):
        evidence = model.log_evidence(params, rows)
        return evidence.sum() + model.log_prior(params), evidence

    for trial in (params, model.with_noise(params, 1e-6), model.with_noise(params, 0.999)):
        gradient, evidence = jax.grad(total, has_aux=True)(trial, model)
        assert evidence.shape == (52, 4) and np.isfinite(evidence).all() and not evidence[:2].any()
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_a_floor_on_the_noise_bounds_what_one_statement_can_say(case):
    model, classes, labels, _ = case
    observed = model.observe(labels)
    model, params, _ = model.init(observed, labels.weights, classes)
    evidence = model.log_evidence(model.with_noise(params, 1e-6), np.float32(observed), 0.4)
    # The statement has a chance of at least 0.1 under any class, and of at most 0.7.
    assert np.ptp(np.asarray(evidence), axis=1).max() <= np.log(7) + 1e-5


def test_the_signal_is_centred_points_at_the_class_and_ignores_rows_without_weight(case):
    model, classes, labels, _ = case
    observed, weights = model.observe(labels), np.float64(np.arange(ROWS) >= 100)
    signal = model.signal(observed, weights)
    assert np.allclose(signal.mean(0), 0, atol=1e-6)
    assert [signal[classes == index].mean(0).argmax() for index in range(4)] == [0, 1, 2, 3]
    shuffled = np.concatenate([observed[-100:], observed[100:]])
    assert np.array_equal(model.signal(shuffled, weights), signal) and not signal[:100].any()
