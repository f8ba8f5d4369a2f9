"""A prediction combined with labels that the user vouches for."""

import numpy as np
from scipy.special import softmax

from cll_jax.auto.label_models.by_class import exact_log_evidence
from cll_jax.labels.statements import Labels


def posterior(scores: np.ndarray, labels: Labels, t_hat: np.ndarray) -> np.ndarray:
    """P(y | x, labels) ∝ softmax(scores)_y·P(labels | y), [n, K], taking the labels as right.

    A known class overrules the other labels, and labels that leave no class possible are ignored.
    """
    evidence = exact_log_evidence(labels.counts, t_hat)
    evidence[np.isneginf(evidence).all(1)] = 0
    known = labels.known >= 0
    evidence[known] = np.where(labels.known_mask[known], 0, -np.inf)
    return softmax(scores + evidence, axis=1)
