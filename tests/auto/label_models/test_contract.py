"""What must hold for every label model."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import softmax

from cll_jax.auto import blend
from cll_jax.auto.blend import BlendPrior, fit_blend
from cll_jax.auto.label_models import LABEL_MODELS
from cll_jax.auto.label_models.by_class import ByClass
from cll_jax.auto.label_models.sources import (
    Answers,
    CandidateSets,
    Certain,
    Known,
    Named,
    Rules,
    Suggestions,
)
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.problem import Proposal, standardised
from cll_jax.auto.tuning import TUNING
from cll_jax.labels.statements import Labels, Origin, Statements
from cll_jax.methods import Assumptions
from cll_jax.training.choices import Choices

UNIFORM = (1 - np.eye(4)) / 3
BIASED = np.array([[0, 6, 3, 1], [6, 0, 3, 1], [1, 6, 0, 3], [3, 6, 1, 0]]) / 10
ROWS = 6000
# Two sources take turns, so that each has rates of its own to find.
SOURCE = np.arange(ROWS) // 2 % 2


def drawn(chances):
    return (chances.cumsum(1) < np.random.default_rng(0).random((len(chances), 1))).sum(1)


def stated(label, yes, origin, row=None):
    row = np.arange(ROWS) if row is None else row
    columns = np.broadcast_arrays(row, label, yes, SOURCE[row], origin)
    return Labels(np.arange(4), Statements(*columns), np.ones(ROWS), sources=("a", "b"))


def complementary(matrix):
    def simulate(classes):
        labels = drawn(matrix[classes])
        return stated(labels, False, Origin.GIVEN), matrix.T[labels]

    return simulate


def named(origin, *noise):
    def simulate(classes):
        matrices = np.array([(1 - rate) * np.eye(4) + rate / 4 for rate in noise])
        labels = drawn(matrices[SOURCE, classes])
        return stated(labels, True, origin), matrices[SOURCE, :, labels]

    return simulate


def replies(origins, chances):
    """The chances of "yes", "no" and silence, by source, for a wrong class and for the true one."""

    def simulate(classes):
        generator = np.random.default_rng(3)
        # Half the questions are about the true class, as chosen ones and suggestions are.
        asked = np.where(generator.random(ROWS) < 0.5, classes, generator.integers(4, size=ROWS))
        table = np.array(chances)[SOURCE[:, None], np.eye(4, dtype=int)[asked]]
        reply = drawn(table[np.arange(ROWS), classes])
        return stated(asked, reply == 0, np.array(origins)[reply]), table[np.arange(ROWS), :, reply]

    return simulate


def sets(origin, *noise):
    def simulate(classes):
        pairs = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]])
        excluded = np.concatenate([pairs, 1 - pairs])
        tables = np.array([(1 - rate) * (1 - excluded) / 3 + rate / 6 for rate in noise])
        chosen = drawn(tables[SOURCE, :, classes])
        row, label = np.nonzero(excluded[chosen])
        return stated(label, False, origin, row), tables[SOURCE, chosen]

    return simulate


# Each gives labels for the classes, and the true [n, K] P(what was said | class).
SIMULATIONS = {
    "uniform": (ByClass, complementary(UNIFORM)),
    "noisy": (ByClass, complementary(0.6 * UNIFORM + 0.1)),
    "biased": (ByClass, complementary(BIASED)),
    "named": (Named, named(Origin.NAMED, 0.1, 0.7)),
    "known": (Known, named(Origin.GIVEN, 0.02, 0.1)),
    "certain": (Certain, named(Origin.CERTAIN, 0, 0)),
    "answers": (
        Answers,
        replies([Origin.CHOSEN] * 2, [[[0.05, 0.95], [0.8, 0.2]], [[0.5, 0.5], [0.5, 0.5]]]),
    ),
    "suggestions": (
        Suggestions,
        replies(
            [Origin.SUGGESTED, Origin.SUGGESTED, Origin.IGNORED],
            [[[0.02, 0.58, 0.4], [0.29, 0.01, 0.7]]] * 2,
        ),
    ),
    "rules": (Rules, sets(Origin.RULE, 0.05, 0.5)),
    "candidates": (CandidateSets, sets(Origin.CANDIDATES, 0.02, 0.02)),
}


def test_every_label_model_has_a_simulation():
    assert {kind for kind, _ in SIMULATIONS.values()} == set(LABEL_MODELS)


@pytest.fixture(params=SIMULATIONS)
def case(request):
    kind, simulate = SIMULATIONS[request.param]
    classes = np.random.default_rng(1).integers(4, size=ROWS)
    labels, likelihood = simulate(classes)
    # These rules err independently on every row, so each vote counts in full.
    choices, tuning = Choices(Assumptions.of(UNIFORM), 0), replace(TUNING, rule_worth=ROWS)
    models = [model.assuming(labels, choices, tuning) for model in LABEL_MODELS]
    # Exactly one model takes each kind of statement.
    (model,) = [model for model in models if model is not None]
    assert type(model) is kind
    return model, classes, labels, likelihood


def test_the_blend_recovers_the_likelihood_and_the_proposal_that_knows(case):
    model, classes, labels, likelihood = case
    noise = np.random.default_rng(2).normal(size=(2, ROWS, 1, 4))
    proposals = [
        Proposal("", standardised(np.tile(np.float32(scores), (1, 3, 1))), 1.0)
        for scores in (3 * np.eye(4)[classes, None] + noise[0], noise[1])
    ]
    beliefs = BlendPrior((model,), np.full((3, 4), 0.25), 10.0, 0.8)
    fit = fit_blend(proposals, labels, np.arange(ROWS) % 2, beliefs, TUNING)
    fitted = softmax(fit.label_fit.log_evidence(labels), axis=1)
    assert np.abs(fitted - likelihood / likelihood.sum(1, keepdims=True)).max() < 0.07
    assert fit.weights[-1, 0] > 5 * fit.weights[-1, 1]
    probabilities = fit.probabilities()[:, -1]
    accuracy = np.mean(probabilities.argmax(1) == classes)
    assert accuracy > 0.94 and probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.06)

    # The plain numbers that a model file keeps say the same.
    kept = LabelNoise.rebuild(*LabelNoise.fitted(fit.label_fit, labels, UNIFORM).describe())
    assert np.allclose(softmax(kept.log_evidence(labels), axis=1), fitted, atol=1e-5)
    assert [source.name for source in kept.sources] == ["a", "b"]


def test_silence_says_nothing_and_wild_parameters_stay_finite(case):
    model, classes, labels, _ = case
    model, params, step_sizes = model.init(model.observe(labels), labels.weights, classes)
    assert len(jax.tree.leaves(step_sizes)) == len(jax.tree.leaves(params))
    quiet = replace(labels, statements=labels.statements.where(labels.statements.row < 50))
    observed, posterior = model.observe(quiet), np.full((ROWS, 4), 0.25)
    for by in (0, -30, 30):
        trial = jax.tree.map(lambda values, by=by: values + by, params)
        evidence = model.log_evidence(trial, observed, ROWS)
        assert np.isfinite(evidence).all() and not evidence[50:].any()
        slopes = model.evidence_gradient(trial, observed, posterior), model.log_prior(trial)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(slopes))


def test_the_blends_gradient_against_finite_differences(case):
    model, classes, labels, _ = case
    generator = np.random.default_rng(4)
    model, theta, _ = model.init(model.observe(labels), labels.weights, classes)
    observed = model.observe(labels.select(np.arange(60)))
    scores = generator.normal(size=(2, 4, 60))
    data = blend._BlendData(scores, [observed], (model,), np.array([0.2, -0.3]), 5.0, 1.5, TUNING)
    given = data, generator.random(60), np.array([0.4, 0.3, 0.2, 0.1])
    start, structure = jax.tree.flatten(blend._BlendParams(np.zeros(2), np.zeros(4), (theta,)))
    point = [values + 0.5 * generator.normal(size=values.shape) for values in start]

    def evaluate(leaves):
        return blend._loss_and_gradient(jax.tree.unflatten(structure, leaves), *given)

    for index, slope in enumerate(jax.tree.leaves(evaluate(point)[1])):
        step = 0.01 * generator.normal(size=np.shape(slope))
        ahead, behind = (
            evaluate([*point[:index], point[index] + sign * step, *point[index + 1 :]])[0]
            for sign in (1, -1)
        )
        assert np.sum(slope * step) == pytest.approx((ahead - behind) / 2, rel=0.01, abs=1e-5)


def test_a_floor_on_the_noise_bounds_what_one_statement_can_say(case):
    model, classes, labels, _ = case
    observed = model.observe(labels)
    model, params, _ = model.init(observed, labels.weights, classes)
    evidence = model.log_evidence(model.with_noise(params, 1e-6), observed, ROWS, 0.4)
    # The statement has a chance of at least 0.1 under any class, and of at most 0.7.
    assert np.ptp(np.asarray(evidence), axis=1).max() <= np.log(7) + 1e-5


def test_the_signal_is_centred_points_at_the_class_and_ignores_rows_without_weight(case):
    model, classes, labels, _ = case
    weights = np.float64(np.arange(ROWS) >= 100)
    signal = model.signal(model.observe(labels), weights)
    assert np.allclose(signal.mean(0), 0, atol=1e-6)
    assert [signal[classes == index].mean(0).argmax() for index in range(4)] == [0, 1, 2, 3]
    assert not signal[:100].any()
    without = model.signal(model.observe(labels.select(weights > 0)), weights[100:])
    assert np.allclose(without, signal[100:])
