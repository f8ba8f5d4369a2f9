"""How much the classes' names are worth beside the labels."""

import math

import numpy as np
from scipy.special import entr, expit, log_softmax, logsumexp, softmax

from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels
from cll_jax.training.crossfit import held_out_weights


def guess_share(scores: np.ndarray, labels: Labels, fit: LabelFit, tuning: Tuning) -> float:
    """The names' part of all that is known, from 0 to 1.

    Names that mean something are worth a few true labels for each class. Whether they do is
    decided by Bayes' rule, against names that say nothing.

    Args:
        scores: [n, K], the rows' standardised likeness to the names.
        fit: the label models, before they have been fitted.
    """
    rows = labels.labelled_rows
    if not len(rows):
        return 1.0
    labels, size = labels.select(rows), len(labels.classes)
    evidence, weights = fit.log_evidence(labels), held_out_weights(labels)

    def log_likelihood(factor: float) -> float:
        return weights @ logsumexp(log_softmax(factor * scores[rows], axis=1) + evidence, axis=1)

    meaningful = [log_likelihood(factor) for factor in tuning.guess_factors]
    trust = expit(logsumexp(meaningful) - math.log(len(meaningful)) - log_likelihood(0))
    entropy = entr(softmax(fit.teaching().log_evidence(labels), axis=1)).sum(1)
    labels_per_class = weights @ (1 - entropy / math.log(size)) / size
    return float(trust * tuning.guess_worth / (tuning.guess_worth + max(labels_per_class, 0)))
