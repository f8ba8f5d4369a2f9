"""Calibration: how sure a model may be, and how often it names each class."""

import dataclasses
import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from cll_jax.auto.balancing import class_scales
from cll_jax.auto.confidence import inverse_temperature_for, stability
from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.networks import FoldModels, Networks
from cll_jax.auto.sampling import sample_rows
from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels

# These many rows estimate the stability, and a class's share, to within about a point.
_STABILITY_ROWS, _SHARE_ROWS = 2_500, 10_000
_LOG_FACTOR_BOUNDS = (-3, 2)
_MOST_SOFTENED = 0.5
_BALANCING_ITERATIONS = 100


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
