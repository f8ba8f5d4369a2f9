"""The last touches to trained networks: how sure they are, and how often they name each class."""

import dataclasses
import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp

from cll_jax.auto.confidence import factor_for, stability
from cll_jax.auto.heads import Heads, Trained
from cll_jax.labels.statements import Labels
from cll_jax.training.crossfit import CrossFit
from cll_jax.training.predictor import Predictor

# The standard deviation of the prior on the logarithm of the factor.
_DOUBT = 0.15
_SAMPLE_ROWS = 10_000


def calibrated(trained: Trained, heads: Heads, matrices: np.ndarray) -> Trained:
    """Multiplies the logits by the factor under which the held-out labels are likeliest.

    Unless those labels insist, the model is no surer than its predictions are stable.
    """
    inputs = heads.crossfit.inputs
    scores = trained.scores(inputs, np.arange(0, len(inputs), 4 * len(inputs) // _SAMPLE_ROWS + 1))
    usual = math.log(factor_for(stability(scores), scores[:, -1], np.geomspace(0.05, 1, 16)))

    def scaled(log_factor: float) -> np.ndarray:
        return log_softmax(math.exp(log_factor) * trained.log_p, axis=1)

    def cost(log_factor: float) -> float:
        surprise = ((log_factor - usual) / _DOUBT) ** 2 / 2
        return heads.losses(scaled(log_factor), matrices).sum() + surprise

    best = minimize_scalar(cost, bounds=(-3, 2), options={"xatol": 0.02}).x
    predictors = [
        dataclasses.replace(own, inverse_temperature=math.exp(best)) for own in trained.predictors
    ]
    return Trained(trained.name, predictors, scaled(best))


def matching_shares(trained: Trained, crossfit: CrossFit, marks: Labels) -> Trained:
    """Shifts the offsets until the mean probabilities are the class shares (Sinkhorn's scaling)."""
    rows = np.arange(0, len(crossfit.inputs), len(crossfit.inputs) // _SAMPLE_ROWS + 1)
    weights = marks.weights[rows, None] / marks.weights[rows].sum()

    def shifted(predictor: Predictor) -> Predictor:
        log_p = predictor.log_probabilities(crossfit.inputs, rows)
        shares = predictor.assumptions.class_shares
        shift = np.zeros(len(shares))
        for _ in range(100):
            step = np.log(shares) - logsumexp(log_softmax(log_p + shift, axis=1), 0, b=weights)
            shift += step
            if np.abs(step).max() < 1e-3:
                break
        offsets = predictor.offsets + shift / predictor.inverse_temperature
        return dataclasses.replace(predictor, offsets=offsets)

    predictors = [shifted(own) for own in trained.predictors]
    return Trained(trained.name, predictors, crossfit.held_out(predictors))
