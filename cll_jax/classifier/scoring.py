"""A score for searching and cross-validating that needs no true labels."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from cll_jax._base.errors import InputError
from cll_jax.classifier import intervals
from cll_jax.classifier.fitted import Inputs, LabelsLike
from cll_jax.labels.arrays import as_labels
from cll_jax.labels.statements import Origin, of_origin
from cll_jax.maths.transition import uniform_matrix


def complementary_scorer(
    estimator: BaseEstimator,
    X: Inputs,
    not_labels: LabelsLike,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Scores a fitted classifier by complementary labels. Give it to scikit-learn as `scoring=`.

    The score is 1 − (K − 1)·h, where h is the share of the labels that equal their row's
    prediction. For uniform labels it estimates the accuracy. Symmetric noise makes it a lower
    bound that still ranks models rightly. If the classifier has a `transition` T, the score is
    the mean of T⁻¹[label, prediction], of which the first is a special case. On few rows it can be
    negative.

    Args:
        estimator: Anything with `predict` and `classes_`, such as a pipeline.
        X: The n rows to predict.
        not_labels: The classes that each row is not, in any form that `fit` takes. A label that a
            row repeats counts once, and true labels do not count. Nor do rules, suggestions,
            candidates, audits and chosen questions, which are not uniform.
        sample_weight: `[n]`, how much each row counts.

    Returns:
        The score. Higher is better.

    Examples:
        One of four labels names the predicted class, and there are three classes:

        >>> import cll_jax
        >>> from sklearn.dummy import DummyClassifier
        >>> x = [[0], [1], [2], [3]]
        >>> always_cat = DummyClassifier().fit(x, ["cat", "cat", "dog", "eel"])
        >>> cll_jax.complementary_scorer(always_cat, x, ["dog", "eel", "cat", "dog"])
        0.5
    """
    predictions = np.asarray(estimator.predict(X))
    labels = as_labels(len(predictions), not_labels, None, sample_weight, estimator.classes_)
    is_predicted = predictions[:, None] == labels.classes
    uniform = uniform_matrix(len(labels.classes))
    uniform_inverse = 1 - (len(uniform) - 1) * np.eye(len(uniform))
    # Random questions follow no matrix.
    matrices = {Origin.GIVEN: _transition_of(estimator, uniform), Origin.ASKED: uniform}
    total = weight = 0.0
    for origin, matrix in matrices.items():
        label_weights = (of_origin(labels, origin).counts > 0) * labels.weights[:, None]
        inverse = uniform_inverse if intervals.is_uniform(matrix) else np.linalg.inv(matrix)
        total += np.sum(label_weights * (is_predicted @ inverse.T))
        weight += label_weights.sum()
    if not weight:
        raise InputError("None of the rows to score has a complementary label that is random.")
    return float(total / weight)


def _transition_of(estimator: BaseEstimator, uniform: np.ndarray) -> np.ndarray:
    """The matrix of the classifier, which a search or a pipeline may hold."""
    inner = getattr(estimator, "best_estimator_", None)
    inner = estimator.steps[-1][1] if hasattr(estimator, "steps") else inner
    if inner is not None:
        return _transition_of(inner, uniform)
    return np.asarray(getattr(estimator, "transition_", uniform), float)
