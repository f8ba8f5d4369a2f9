import dataclasses

import numpy as np
import pytest
from scipy.special import softmax

from cll_jax.auto import calibration
from cll_jax.auto.calibration import inverse_temperature_for, stability
from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.label_models.sources import Known
from cll_jax.auto.networks import FoldModels
from cll_jax.auto.numerics import class_scales
from cll_jax.auto.tuning import TUNING, RatePrior
from cll_jax.labels.statements import Labels
from cll_jax.models import Linear
from cll_jax.training.predictor import Predictor


def first_columns_times(factor, networks):
    """Fold models whose logits are a multiple of the first four columns."""
    layer = {"kernel": np.float32(factor * np.eye(4, 8)), "bias": np.zeros(4, np.float32)}
    weights = {"params": {"Dense_0": layer}, "collections": {}, "method": None}
    predictors = [
        Predictor(Linear(4), None, networks.choices.assumptions, weights, np.zeros(4))
    ] * 6
    return FoldModels("", predictors, networks.crossfit.held_out(predictors))


def with_known_classes(pose, y, **settings):
    """A problem in which the logits 2·x are those of Bayes' rule."""
    x = 2 * np.eye(4, 8)[y] + np.random.default_rng(0).normal(size=(len(y), 8))
    labels = Labels.from_counts(np.arange(4), np.zeros((len(y), 4)), y)
    return x, pose(x, labels, **settings).networks


@pytest.mark.parametrize("size", [0, 0.2, 0.5, 2])
def test_stability_is_how_often_a_mean_of_noisy_folds_finds_the_true_best_class(size):
    generator = np.random.default_rng(0)
    truth = size * generator.normal(size=(4000, 1, 6))
    parts = truth + generator.normal(size=(4000, 5, 6))
    whole = parts.mean(1, keepdims=True)
    scores = np.concatenate([(5 * whole - parts) / 4, whole], 1)
    right = np.mean(whole.argmax(2) == truth.argmax(2))
    assert stability(scores, 0) == pytest.approx(right, abs=0.04)
    # The scale of a fold's scores says nothing.
    assert stability(scores * np.arange(6, 0, -1)[:, None], 0) == pytest.approx(right, abs=0.04)


def test_the_inverse_temperature_gives_the_confidence_or_stays_in_its_range():
    logits = np.array([[1.0, 0.0]])
    assert inverse_temperature_for(0.75, logits, 0.5, 2) == pytest.approx(np.log(3), abs=0.002)
    assert inverse_temperature_for(0.99, logits, 0.5, 2) == pytest.approx(2)


def test_sinkhorns_scales_against_a_hand_calculation():
    # Class 0 has the mean (4s/(4s + 1) + s/(s + 1))/2, which is 1/2 at s = 1/2.
    probabilities, shares = np.array([[[0.8, 0.2]], [[0.5, 0.5]]]), np.full((1, 2), 0.5)
    scales = class_scales(probabilities, np.full(2, 0.5), shares, np.ones((1, 2)), iterations=20)
    assert scales[0, 0] / scales[0, 1] == pytest.approx(0.5, abs=1e-4)


def test_calibration_undoes_logits_that_are_twice_too_large(pose):
    rare = RatePrior(-9.0, 1.0, 1.0)
    tuning = dataclasses.replace(TUNING, known_noise=rare, noise_floor=0, temperature_prior_scale=9)
    _, networks = with_known_classes(pose, np.arange(1000) % 4, tuning=tuning)
    model = Known.of(networks.labels, tuning)
    label_fit = LabelFit((model,), [(model.first_params(model.observe(networks.labels)),)])
    models = calibration.calibrate(first_columns_times(4, networks), networks, label_fit)
    assert models.predictors[-1].inverse_temperature == pytest.approx(0.5, abs=0.05)


def test_shares_are_matched_also_where_the_classes_take_turns(pose, monkeypatch):
    monkeypatch.setattr(calibration, "_SHARE_ROWS", 501)
    shares = [0.4, 0.3, 0.2, 0.1]
    x, networks = with_known_classes(pose, np.arange(1000) % 4, shares=shares)
    predictor = calibration.match_shares(first_columns_times(2, networks), networks).predictors[-1]
    mean = softmax(2 * x[:, :4] + predictor.offsets, axis=1).mean(0)
    assert mean == pytest.approx(shares, abs=0.03)
