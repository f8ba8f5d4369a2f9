"""Logistic regressions on embeddings, fitted to the labels' likelihood.

A ridge regression of the signal treats each statement alone. This also lets the model decide what
a statement means: a "no" to one of two likely classes is nearly a "yes" to the other.
"""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.optimise import minimise
from cll_jax.auto.problem import Problem, Proposal, standardised
from cll_jax.auto.sampling import sample_rows

# More labelled rows than these would cost time, and are left to the student.
_MOST_ROWS = 30_000
# The predictions have settled long before the slopes have.
_EVALUATIONS = 25


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """One regression for each of the tuning's precisions, each starting from the one before."""
    assert earlier is not None
    if problem.embedding_scales is None or problem.only_complementary or not problem.label_share:
        return
    tuning, folds = problem.tuning, len(problem.fold_weights)
    x = problem.features * problem.embedding_scales
    x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
    labelled = problem.labels.labelled_rows
    rows = labelled[sample_rows(len(labelled), _MOST_ROWS)]
    labels = problem.labels.select(rows)
    slopes = np.zeros((folds, x.shape[1], len(labels.classes)), np.float32)
    for index, precision in enumerate(tuning.linear_precisions):
        on_progress(index / len(tuning.linear_precisions), "training")
        for fold, weights in enumerate(problem.fold_weights[:, rows].astype(np.float32)):
            evidence = earlier.label_fit.teaching().log_evidence(labels, fold)
            slopes[fold] = regress(x[rows], evidence, weights, precision, slopes[fold])
        scores = standardised(np.stack(x @ slopes, 1))
        weight = tuning.linear_weight * problem.label_share
        yield Proposal("a linear model fitted to the labels", scores, weight)


def regress(
    x: np.ndarray, evidence: np.ndarray, weights: np.ndarray, precision: float, start: np.ndarray
) -> np.ndarray:
    """The [d, K] slopes W that minimise −Σ weight·log Σ_y p_y·exp(evidence_y) + precision·‖W‖²/2.

    Here p = softmax(x·W). The gradient in the logits is p less the posterior given the labels.
    """
    chances = np.exp(evidence - evidence.max(1, keepdims=True))

    def loss_and_gradient(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logits = x @ slopes
        p = np.exp(logits - logits.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        joint = p * chances
        likelihood = joint.sum(1, keepdims=True) + 1e-30
        loss = precision * np.square(slopes).sum() / 2 - weights @ np.log(likelihood[:, 0])
        return loss, precision * slopes + x.T @ (weights[:, None] * (p - joint / likelihood))

    return minimise(loss_and_gradient, start, 1.0, _EVALUATIONS)
