"""The forward correction for all that is said about a row: any labels, and a true class."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from cll_jax.labels.statements import Labels
from cll_jax.maths.corrections import safe_divide
from cll_jax.methods import Assumptions, Context, Method

# Fitted models take this share of labels to be random, which bounds what a wrong one costs.
ASSUMED_NOISE = 0.15
_KNOWN_NOISE = 0.02
# Weight decay reaches every parameter. Scaled up, the classes' offsets hardly feel it.
OFFSET_SCALE = 2.0


def log_evidence(counts: np.ndarray, matrix: np.ndarray, noise: float = 0.0) -> np.ndarray:
    """log P(a row's labels | class y) = Σ_j counts_j·log T[y, j], [n, K].

    A label is replaced by a random class with probability `noise`. With none, a class that the
    labels exclude gets −inf.
    """
    matrix = (1 - noise) * matrix + noise / len(matrix)
    evidence = counts @ np.log(np.where(matrix > 0, matrix, 1)).T
    evidence[counts.astype(np.float32) @ (matrix == 0).T > 0] = -np.inf
    return evidence


def known_evidence(marks: Labels) -> np.ndarray:
    """log P(a row's true label | class y), [n, K], allowing for a few wrong ones; 0 without."""
    return log_evidence(marks.known_mask, np.eye(len(marks.classes)), _KNOWN_NOISE)


def all_evidence(marks: Labels, matrix: np.ndarray) -> np.ndarray:
    """log P(labels of both kinds | class y), [n, K], with no class ruled out for certain."""
    return log_evidence(marks.counts, matrix, _KNOWN_NOISE / 2) + known_evidence(marks)


def posterior(scores: np.ndarray, marks: Labels, t_hat: np.ndarray) -> np.ndarray:
    """P(y | x, labels) ∝ softmax(scores)_y·P(labels | y), [n, K], taking the labels as right.

    A known class overrules the other labels, and labels that leave no class possible are ignored.
    """
    evidence = log_evidence(marks.counts, t_hat)
    evidence[np.isneginf(evidence).all(1)] = 0
    known = marks.known >= 0
    evidence[known] = np.where(marks.known_mask[known], 0, -np.inf)
    return softmax(scores + evidence, axis=1)


def _objective(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    """−mean [log Σ_y p_y·P(labels | y) + Σ_y target_y·log p_y].

    For one label j and no targets it is −log (Tᵀp)_j, the forward loss.
    """
    evidence, targets = jnp.split(labels, 2, axis=-1)
    log_p = jax.nn.log_softmax(logits + OFFSET_SCALE * context.params[None])
    fit = jax.nn.logsumexp(log_p + evidence, -1) + (targets * log_p).sum(-1)
    return -safe_divide(weights @ fit, weights.sum())


def _no_offsets(told: Assumptions) -> jax.Array:
    return jnp.zeros(len(told.t_hat))


# Its "labels" are the log-evidence and the targets side by side, so it is not in the registry.
LIKELIHOOD = Method("likelihood", _objective, init=_no_offsets)
