"""The forward correction for all that is said about a row: any labels, and a true class."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp, softmax

from cll_jax.corrections import safe_divide
from cll_jax.data.marks import Marks
from cll_jax.methods import Assumptions, Context, Method

# Training takes this share of labels to be drawn at random, which bounds what a wrong one costs.
ASSUMED_NOISE = 0.15
_NOISE_LEVELS = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7)
# Weight decay reaches every parameter. Scaled up, the classes' offsets hardly feel it.
OFFSET_SCALE = 2.0


def log_evidence(marks: Marks, t_hat: np.ndarray, noise: float) -> np.ndarray:
    """log P(a row's labels | class y) = Σ_j counts_j·log T[y, j] + log P(known | y), [n, K].

    A label of either kind is replaced by a random class with probability `noise`. With none, a
    class that the labels exclude gets −inf.
    """
    size = len(t_hat)
    said = ((marks.counts, t_hat), (marks.known_mask, np.eye(size)))
    evidence = np.zeros(marks.counts.shape)
    for counts, matrix in said:
        matrix = (1 - noise) * matrix + noise / size
        evidence += counts @ np.log(np.where(matrix > 0, matrix, 1)).T
        evidence[counts.astype(np.float32) @ (matrix == 0).T > 0] = -np.inf
    return evidence


def posterior(scores: np.ndarray, marks: Marks, t_hat: np.ndarray) -> np.ndarray:
    """P(y | x, labels) ∝ softmax(scores)_y·P(labels | y), [n, K], taking the labels as right.

    A known class overrules the other labels, and labels that leave no class possible are ignored.
    """
    evidence = log_evidence(marks, t_hat, noise=0.0)
    evidence[np.isneginf(evidence).all(1)] = 0
    known = marks.known >= 0
    evidence[known] = np.where(marks.known_mask[known], 0, -np.inf)
    return softmax(scores + evidence, axis=1)


def row_losses(log_p: np.ndarray, marks: Marks, t_hat: np.ndarray) -> np.ndarray:
    """[n] weighted −log P(labels | x) at the noise level that fits best, so it favours no model."""
    losses = (-logsumexp(log_p + log_evidence(marks, t_hat, noise), 1) for noise in _NOISE_LEVELS)
    return min((loss * marks.weights / marks.weights.mean() for loss in losses), key=np.mean)


def _objective(
    logits: jax.Array, evidence: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    """−mean log Σ_y p_y·P(labels | y). For one label j it is −log (Tᵀp)_j, the forward loss."""
    log_p = jax.nn.log_softmax(logits + OFFSET_SCALE * context.params[None])
    return -safe_divide(weights @ jax.nn.logsumexp(log_p + evidence, -1), weights.sum())


def _no_offsets(told: Assumptions) -> jax.Array:
    return jnp.zeros(len(told.t_hat))


# Its "labels" are the [n, K] `log_evidence`, which is why it is not in the registry.
LIKELIHOOD = Method("likelihood", _objective, init=_no_offsets)
