"""A score for searching and cross-validating that needs no true labels."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from cll_jax._base.errors import InputError
from cll_jax.classifier.types import Inputs, LabelsLike
from cll_jax.labels.arrays import as_labels
from cll_jax.labels.statements import Origin, of_origin


def complementary_scorer(
    estimator: BaseEstimator,
    X: Inputs,
    not_labels: LabelsLike,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Scores a fitted classifier by complementary labels. Give it to scikit-learn as `scoring=`.

    The score is 1 − (K − 1)·h, where h is the share of the labels that equal their row's
    prediction. For uniform labels it estimates the accuracy. Symmetric noise makes it a lower
    bound that still ranks models rightly. On few rows it can be negative.

    Args:
        estimator: Anything with `predict` and `classes_`, such as a pipeline.
        X: The n rows to predict.
        not_labels: The classes that each row is not, in any form that `fit` takes. A label that a
            row repeats counts once, and true labels do not count. Nor do rules, suggestions,
            candidates, audits and chosen questions, which are not uniform.
        sample_weight: `[n]`, how much each row counts.

    Returns:
        The score, which is at most 1. Higher is better.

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
    uniform = of_origin(labels, Origin.GIVEN, Origin.ASKED)
    label_weights = (uniform.counts > 0) * labels.weights[:, None]
    if not label_weights.any():
        raise InputError("None of the rows to score has a complementary label that is random.")
    hit_rate = label_weights[predictions[:, None] == labels.classes].sum() / label_weights.sum()
    return float(1 - (len(labels.classes) - 1) * hit_rate)
