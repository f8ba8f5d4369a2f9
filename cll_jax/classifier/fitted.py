"""A fitted model without the estimator around it, so that predicting needs no scikit-learn."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, counted, listed, quietly, warn
from cll_jax.auto.noise import LabelNoise, posterior
from cll_jax.classifier.copies import Copies, TrainingRows
from cll_jax.classifier.report import Report
from cll_jax.inputs import arrays
from cll_jax.inputs.columns import Column
from cll_jax.inputs.preprocessing import Preprocessor, as_inputs
from cll_jax.inputs.rows import Rows
from cll_jax.labels.arrays import as_later_labels
from cll_jax.labels.groups import with_answers_shared
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import other_index
from cll_jax.serving.guards import Guards, Reach
from cll_jax.training.predictor import Predictor

FileName: TypeAlias = str | os.PathLike[str]

# An array, images, a sparse matrix, a table, or a list of texts or of pictures' files.
Inputs: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix | pd.DataFrame | Sequence[FileName]

# An entry for each row, a mask of rows by classes, or labels that have been read already.
LabelsLike: TypeAlias = Labels | ArrayLike | pd.DataFrame | Sequence[object]

# A built-in name or "module:Class", a Flax module, or a class or function that makes one. An NNX
# module is among the callables.
ModelLike: TypeAlias = str | nn.Module | Callable[..., object]

IN_TRAINING = "Give a lower batch_size, fewer folds or a smaller model, or set JAX_PLATFORMS=cpu."
IN_PREDICTING = "Stop the other programs that use it, or set JAX_PLATFORMS=cpu."


@contextlib.contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turns that failure into an `InputError` with this advice."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error).partition("\n")[0]:
            raise
        raise InputError(f"The device ran out of memory. {advice}") from error


class FittedModel(NamedTuple):
    """All that `fit` produces, and that a model file holds besides the estimator's parameters.

    Attributes:
        classes: `[K]`, in the order of the predictor's scores.
        preprocessor: Turns a user's rows into the predictor's inputs.
        predictor: The trained network.
        report: What held-out labels said about it.
        has_feature_names: Whether it was fitted on a table whose columns all had text as names.
        noise: How the labels were found to err. Without it, later labels are taken as right.
        taught: The rows that it learned from. Model files before format 5 do not say.
        reach: How far from those it is trusted. Only "auto" has that.
    """

    classes: np.ndarray
    preprocessor: Preprocessor
    predictor: Predictor
    report: Report
    has_feature_names: bool
    noise: LabelNoise | None = None
    taught: TrainingRows | None = None
    reach: Reach | None = None

    @property
    def guards(self) -> Guards:
        """What may overrule the predictor."""
        report, other = self.report, other_index(self.classes)
        return Guards(report.decisive_columns, report.prediction_counts, other, self.reach)

    @property
    def mark(self) -> str:
        """What binds an audit to this model: a digest of its weights."""
        weights = [self.predictor.offsets, *jax.tree.leaves(self.predictor.weights)]
        return "m" + digest([np.asarray(leaf, np.float32) for leaf in weights])[:10]

    @property
    def columns(self) -> tuple[Column, ...]:
        """How each column of a table is read. It is empty for an array."""
        return self.preprocessor.columns

    @property
    def transition(self) -> np.ndarray:
        """`[K, K]`, the matrix that training assumed."""
        return np.asarray(self.predictor.assumptions.t_hat)

    @memory_advice(IN_PREDICTING)
    def predict_proba(
        self,
        X: Inputs,
        not_labels: LabelsLike | None = None,
        known: ArrayLike | None = None,
        *,
        on_embedding: OnProgress | None = None,
    ) -> np.ndarray:
        """`[n, K]` probabilities, as `ComplementaryClassifier.predict_proba` describes them."""
        x = as_inputs(X)
        log_p = self.log_probabilities(x, self.preprocessor.transform(x, on_embedding or quietly))
        if not_labels is None and known is None:
            return np.exp(log_p)
        labels = as_later_labels(len(log_p), not_labels, known, None, self.classes)
        said, size = labels.statements, len(self.classes)
        if unused := int(np.sum(said.label >= size)):
            warn(
                f"The model lacks {listed(labels.classes[size:])}, so it leaves out "
                f"{counted(unused, 'label')}. Fit it again to use them."
            )
        labels = dataclasses.replace(
            labels, classes=self.classes, statements=said.where(said.label < size)
        )
        labels = with_answers_shared(labels)
        if self.noise:
            return self.noise.posterior(log_p, labels)
        return posterior(log_p, labels, self.transition)

    def log_probabilities(self, x: arrays.Inputs, inputs: Rows) -> np.ndarray:
        """`[n, K]`, for the rows and the inputs that were made of them."""
        return self.guards.applied(
            self.predictor.log_probabilities(inputs), x, inputs, self.columns
        )


class FairPredictions(NamedTuple):
    """Predictions for m rows, none of which owes anything to its row's labels.

    Attributes:
        probabilities: `[m, K]`. A row that taught the model has those from when it was held out,
            or 0 if it never was.
        is_taught: `[m]`, whether the row or a near-copy of it taught the model.
        inputs: The rows as the model reads them.
    """

    probabilities: np.ndarray
    is_taught: np.ndarray
    inputs: Rows


class HeldOutPredictor:
    """Predicts rows of a table, of which some may have been the model's training rows."""

    def __init__(self, fitted: FittedModel, x: arrays.Inputs, on_embedding: OnProgress) -> None:
        self._fitted, self._x, self._on_embedding = fitted, x, on_embedding
        # Without a grid, rows are known by their turn among their equals, which takes all of them.
        self.is_coarse = fitted.taught is not None and not fitted.taught.width

    def predict(self, rows: np.ndarray, labels: Labels) -> tuple[FairPredictions, Labels]:
        """The predictions for these rows, and the table's labels with their copies grouped."""
        taught, x = self._fitted.taught, self._x
        some = x.iloc[rows] if isinstance(x, pd.DataFrame | pd.Series) else x[rows]
        if self.is_coarse:
            inputs, copies = self._whole
            inputs, keys = inputs.select(rows), copies.keys[rows]
            labels = copies.grouped(labels, np.arange(len(labels)))
        else:
            inputs = self._fitted.preprocessor.transform(some, self._on_embedding)
            copies = Copies(inputs, taught and taught.width)
            keys, labels = copies.keys, copies.grouped(labels, rows)
        probabilities = np.exp(self._fitted.log_probabilities(some, inputs))
        found = taught.find(keys) if taught else np.full(len(rows), -1)
        if taught and (places := found[found >= 0]).size:
            size, sure = probabilities.shape[1], taught.confidence[places, None]
            is_predicted = taught.predictions[places, None] == np.arange(size)
            # The rest is made a little smaller, so that an even guess keeps its class.
            probabilities[found >= 0] = np.where(
                is_predicted, sure, 0.999 * (1 - sure) / (size - 1) * (sure > 0)
            )
        return FairPredictions(probabilities, found >= 0, inputs), labels

    @functools.cached_property
    def _whole(self) -> tuple[Rows, Copies]:
        inputs = self._fitted.preprocessor.transform(self._x, self._on_embedding)
        return inputs, Copies(inputs, 0.0)
