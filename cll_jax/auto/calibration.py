"""Calibration: how sure a model may be, and how often it names each class."""

import dataclasses
import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.networks import FoldModels, Networks
from cll_jax.auto.numerics import class_scales, sample_rows
from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels

_TEMPERATURES_TRIED = 16

# These many rows estimate the stability, and a class's share, to within about a point.
_STABILITY_ROWS, _SHARE_ROWS = 2_500, 10_000
_LOG_FACTOR_BOUNDS = (-3, 2)
_MOST_SOFTENED = 0.5
_BALANCING_ITERATIONS = 100


def stability(scores: np.ndarray, least_real_share: float = 1.0) -> float:
    """The share of predictions that other labels would repeat, from [n, folds + 1, K] scores.

    Leaving one of F folds out moves a score 1/√(F − 1) as far as a fresh set of labels would.
    The scores hold such a move already, so only the rest of their variance is real. By default that
    is ignored; with a `least_real_share` of 0, the result is the agreement with endless labels.
    """
    scores = scores - scores.mean(2, keepdims=True)
    whole, folds = scores[:, -1:], scores.shape[1] - 1
    variance = np.square(whole).mean() + 1e-12
    # A fold's scores may be on another scale, so each is divided by its slope on the whole's.
    slopes = np.maximum((scores[:, :-1] * whole).mean((0, 2)) / variance, 0.1)
    chance = math.sqrt(folds - 1) * (scores[:, :-1] / slopes[:, None] - whole)
    real_share = max(least_real_share, 1 - np.square(chance).mean() / variance)
    redrawn = math.sqrt(real_share) * whole + chance
    return float(np.mean(redrawn.argmax(2) == whole.argmax(2)))


def inverse_temperature_for(
    confidence: float, logits: np.ndarray, lowest: float, highest: float
) -> float:
    """The factor on [n, K] logits that gives the predicted classes this mean probability.

    It is interpolated on a geometric grid from `lowest` to `highest`, and stays within them.
    """
    factors = np.geomspace(lowest, highest, _TEMPERATURES_TRIED)
    reached = [softmax(factor * logits, axis=1).max(1).mean() for factor in factors]
    return float(np.interp(confidence, reached, factors))


def fit_inverse_temperature(
    log_p: np.ndarray, labels: Labels, label_fit: LabelFit, expected: float, tuning: Tuning
) -> float:
    """The factor on held-out [m, K] `log_p` under which those rows' labels are likeliest.

    Its prior lies around `expected`. It is then lowered for errors that some labels cannot show.
    """
    losses = label_fit.losses(labels)

    def scaled(log_factor: float) -> np.ndarray:
        return log_softmax(math.exp(log_factor) * log_p, axis=1)

    def cost(log_factor: float) -> float:
        penalty = ((log_factor - math.log(expected)) / tuning.temperature_prior_scale) ** 2 / 2
        return losses(scaled(log_factor)).sum() + penalty

    best = minimize_scalar(cost, bounds=_LOG_FACTOR_BOUNDS, options={"xatol": 0.02}).x
    if hidden := sum(model.hidden_errors(labels) for model in label_fit.models):
        doubt = 1 - np.exp(scaled(best)).max(1).mean()
        confidence = 1 - (1 + hidden) * doubt
        best += math.log(inverse_temperature_for(confidence, scaled(best), _MOST_SOFTENED, 1))
    return math.exp(best)


def share_offsets(log_p: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[F, K] offsets under which [n, F, K] `log_p` have these [K] weighted mean probabilities."""
    shares = np.tile(shares, (log_p.shape[1], 1))
    # The floor keeps every row's total positive.
    given = np.exp(log_p) + 1e-12, weights / weights.sum(), shares, np.ones_like(shares)
    return np.log(class_scales(*given, iterations=_BALANCING_ITERATIONS))


def calibrate(
    models: FoldModels, networks: Networks, label_fit: LabelFit, most_confidence: float = 1.0
) -> FoldModels:
    """The models with a fitted inverse temperature.

    Its prior makes them no surer than their predictions are stable, nor than `most_confidence`.
    """
    inputs, tuning = networks.crossfit.inputs, networks.tuning
    scores = models.scores(inputs, sample_rows(len(inputs), _STABILITY_ROWS))
    lowest = tuning.lowest_inverse_temperature
    confidence = min(stability(scores), most_confidence)
    expected = inverse_temperature_for(confidence, scores[:, -1], lowest, 1)
    labelled = networks.labels.select(networks.labels.labelled_rows)
    factor = fit_inverse_temperature(models.held_out, labelled, label_fit, expected, tuning)
    predictors = [dataclasses.replace(p, inverse_temperature=factor) for p in models.predictors]
    return FoldModels(models.description, predictors, log_softmax(factor * models.held_out, axis=1))


def match_shares(models: FoldModels, networks: Networks) -> FoldModels:
    """Shifts the offsets until the mean probabilities are the class shares that were given."""
    crossfit = networks.crossfit
    rows = sample_rows(len(crossfit.inputs), _SHARE_ROWS)
    shifts = share_offsets(
        models.scores(crossfit.inputs, rows),
        networks.labels.weights[rows],
        np.asarray(networks.choices.assumptions.class_shares),
    )
    predictors = [
        dataclasses.replace(p, offsets=p.offsets + shift / p.inverse_temperature)
        for p, shift in zip(models.predictors, shifts, strict=True)
    ]
    return FoldModels(models.description, predictors, crossfit.held_out(predictors))
