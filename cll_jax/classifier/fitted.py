"""A fitted model without the estimator around it, so that predicting needs no scikit-learn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cll_jax._base.progress import Progress, quietly
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.posterior import posterior
from cll_jax.classifier import memory
from cll_jax.classifier.report import Report
from cll_jax.classifier.types import Inputs, LabelsLike
from cll_jax.inputs.columns import Column
from cll_jax.inputs.preprocessing import Preprocessor, as_inputs
from cll_jax.labels.arrays import as_labels
from cll_jax.labels.groups import with_answers_shared
from cll_jax.training.predictor import Predictor


class FittedModel(NamedTuple):
    """All that `fit` produces, and that a model file holds besides the estimator's parameters.

    Attributes:
        classes: `[K]`, in the order of the predictor's scores.
        preprocessor: Turns a user's rows into the predictor's inputs.
        predictor: The trained network.
        report: What held-out labels said about it.
        has_feature_names: Whether it was fitted on a table whose columns all had text as names.
        noise: How the labels were found to err. Without it, later labels are taken as right.
    """

    classes: np.ndarray
    preprocessor: Preprocessor
    predictor: Predictor
    report: Report
    has_feature_names: bool
    noise: LabelNoise | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        """How each column of a table is read. It is empty for an array."""
        return self.preprocessor.columns

    @property
    def transition(self) -> np.ndarray:
        """`[K, K]`, the matrix that training assumed."""
        return np.asarray(self.predictor.assumptions.t_hat)

    @memory.advising(memory.IN_PREDICTING)
    def predict_proba(
        self,
        X: Inputs,
        not_labels: LabelsLike | None = None,
        known: ArrayLike | None = None,
        *,
        on_embedding: Progress | None = None,
    ) -> np.ndarray:
        """`[n, K]` probabilities, as `ComplementaryClassifier.predict_proba` describes them."""
        inputs = self.preprocessor.transform(as_inputs(X), on_embedding or quietly)
        log_p = self.predictor.log_probabilities(inputs)
        if not_labels is None and known is None:
            return np.exp(log_p)
        labels = with_answers_shared(as_labels(len(log_p), not_labels, known, classes=self.classes))
        if self.noise:
            return self.noise.posterior(log_p, labels)
        return posterior(log_p, labels, self.transition)
