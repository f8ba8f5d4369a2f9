"""Linear scores: logistic regressions, a row's likeness to the classes' names, and its question.

A regression is fitted to the labels' likelihood, and so lets the model decide what a statement
means: a "no" to one of two likely classes is nearly a "yes" to the other.
"""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.notices import OnProgress
from cll_jax.auto.blend import Blend
from cll_jax.auto.numerics import given_labels, minimise, sample_rows, softmax
from cll_jax.auto.problem import Problem, Proposal, standardised
from cll_jax.labels.statements import Origin

# More labelled rows than these would cost time, and are left to the student.
_MOST_ROWS = 30_000
# The predictions have settled long before the slopes have.
_EVALUATIONS = 25


def propose_logistic(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
    """One regression for each of the tuning's precisions, each starting from the one before."""
    assert earlier is not None
    if problem.only_complementary or not problem.label_share:
        return
    tuning, labelled = problem.tuning, problem.labels.labelled_rows
    rows = labelled[sample_rows(len(labelled), _MOST_ROWS)]
    weights = problem.fold_weights[:, rows].astype(np.float32)
    for x in _inputs(problem):
        chances, given = problem.chances(earlier.label_fit, rows), x[rows]
        slopes = np.zeros((len(weights), x.shape[1], len(problem.labels.classes)), np.float32)
        for precision in tuning.linear_precisions:
            for fold, start in enumerate(slopes):
                slopes[fold] = logistic_regression(
                    given, chances[fold], weights[fold], precision, start
                )
            scores = standardised(np.stack(x @ slopes, 1))
            weight = tuning.linear_weight * problem.label_share
            yield Proposal("a linear model fitted to the labels", scores, weight)


def _inputs(problem: Problem) -> Iterator[np.ndarray]:
    """The embeddings at length 1, and the columns at a fixed mean length beside a constant."""
    if problem.embedding_scales is not None:
        x = problem.features * problem.embedding_scales
        yield x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
    if len(problem.columns):
        x = problem.features[:, problem.columns]
        x = (x - x.mean(0)) * np.float32(
            problem.tuning.linear_column_length / np.sqrt(x.var(0).sum() + 1e-12)
        )
        yield np.column_stack([x, np.ones(len(x), np.float32)])


def logistic_regression(
    x: np.ndarray, chances: np.ndarray, weights: np.ndarray, precision: float, start: np.ndarray
) -> np.ndarray:
    """The [d, K] slopes W that minimise −Σ weight·log Σ_y p_y·chances_y + precision·‖W‖²/2.

    Here p = softmax(x·W), and the chances are [K, n].
    """

    def loss_and_gradient(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        p = softmax(slopes.T @ x.T, 0)
        posterior, likelihood = given_labels(p, chances, 0)
        loss = precision * np.square(slopes).sum() / 2 - weights @ np.log(likelihood, dtype=float)
        return loss, precision * slopes + ((weights * (p - posterior)) @ x).T

    return minimise(loss_and_gradient, start, 1.0, _EVALUATIONS)


def propose_names(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
    """The same scores for every fold, with the weight that the names have earned."""
    if problem.guess_scores is not None:
        scores = problem.guess_scores[:, None].repeat(len(problem.fold_weights), 1)
        weight = problem.tuning.guess_weight * (1 - problem.label_share)
        yield Proposal("the classes' names", scores, weight)


def propose_questions(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
    """The class that a row was first asked about, where a model chose it for being likely.

    That model knew more than a fold does. Without these scores, the many "yes" answers that it got
    would pass for an annotator's mistakes.
    """
    said, size = problem.labels.statements, len(problem.labels.classes)
    # A later question depends on the row's own answers, which are to weigh the scores.
    first = said.where(np.unique(said.row, return_index=True)[1])
    if len((first := first.where(first.origin == Origin.CHOSEN)).row):
        scores = np.zeros((len(problem.labels), len(problem.fold_weights), size), np.float32)
        scores[first.row] = (np.eye(size)[first.label, None] - 1 / size) * np.sqrt(size)
        yield Proposal("the choice of questions", scores, problem.tuning.question_weight)
