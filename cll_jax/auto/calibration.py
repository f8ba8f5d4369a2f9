"""The last touches to trained networks: how sure they are, and how often they name each class."""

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

# These many rows estimate the stability, and a class's share, to within about a point.
_STABILITY_ROWS, _SHARE_ROWS = 2_500, 10_000
_LOG_FACTOR_BOUNDS = (-3, 2)
_MOST_SOFTENED = 0.5
_BALANCING_ITERATIONS = 100


def calibrate(
    models: FoldModels, networks: Networks, label_fit: LabelFit, most_confidence: float = 1.0
) -> FoldModels:
    """Multiplies the logits by the factor under which the held-out labels are likeliest.

    The factor's prior makes the model no surer than its predictions are stable, nor than
    `most_confidence`. The factor is then lowered for errors that some kinds of labels cannot show.
    """
    inputs, tuning = networks.crossfit.inputs, networks.tuning
    scores = models.scores(inputs, sample_rows(len(inputs), _STABILITY_ROWS))
    lowest = tuning.lowest_inverse_temperature
    confidence = min(stability(scores), most_confidence)
    prior_mean = math.log(inverse_temperature_for(confidence, scores[:, -1], lowest, 1))
    losses = networks.held_out_losses(label_fit)

    def scaled(log_factor: float) -> np.ndarray:
        return log_softmax(math.exp(log_factor) * models.held_out, axis=1)

    def cost(log_factor: float) -> float:
        penalty = ((log_factor - prior_mean) / tuning.temperature_prior_scale) ** 2 / 2
        return losses(scaled(log_factor)).sum() + penalty

    best = minimize_scalar(cost, bounds=_LOG_FACTOR_BOUNDS, options={"xatol": 0.02}).x
    if hidden := sum(model.hidden_errors(networks.labels) for model in label_fit.models):
        doubt = 1 - np.exp(scaled(best)).max(1).mean()
        confidence = 1 - (1 + hidden) * doubt
        best += math.log(inverse_temperature_for(confidence, scaled(best), _MOST_SOFTENED, 1))
    predictors = [
        dataclasses.replace(predictor, inverse_temperature=math.exp(best))
        for predictor in models.predictors
    ]
    return FoldModels(models.description, predictors, scaled(best))


def match_shares(models: FoldModels, networks: Networks) -> FoldModels:
    """Shifts the offsets until the mean probabilities are the class shares that were given."""
    crossfit = networks.crossfit
    rows = sample_rows(len(crossfit.inputs), _SHARE_ROWS)
    weights = networks.labels.weights[rows]
    shares = np.tile(networks.choices.assumptions.class_shares, (len(models.predictors), 1))
    scales = class_scales(
        # The floor keeps every row's total positive.
        np.exp(models.scores(crossfit.inputs, rows)) + 1e-12,
        weights / weights.sum(),
        shares,
        np.ones_like(shares),
        iterations=_BALANCING_ITERATIONS,
    )
    predictors = [
        dataclasses.replace(p, offsets=p.offsets + shift / p.inverse_temperature)
        for p, shift in zip(models.predictors, np.log(scales), strict=True)
    ]
    return FoldModels(models.description, predictors, crossfit.held_out(predictors))
