"""The scikit-learn face: a classifier that learns from "this row is not X"."""

import numbers
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import counted, warn
from cll_jax._base.progress import Progress, quietly
from cll_jax.auto.likelihood import posterior
from cll_jax.classifier import model_file
from cll_jax.classifier.assessment import assess
from cll_jax.classifier.learner import learn
from cll_jax.inputs.encoders.inputs import EmbeddingEncoder, encoder_names, fit_embeddings
from cll_jax.inputs.preprocessing import Encoder, TableEncoder, as_inputs, fit_encoder
from cll_jax.inputs.rows import Rows
from cll_jax.labels.class_order import ordered_matrix, ordered_shares
from cll_jax.labels.reading import read_marks
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions, registry
from cll_jax.training.choices import Choices
from cll_jax.training.trainer import seed_key

_TRAINING_SETTINGS = {
    "epochs": checks.COUNT,
    "batch_size": checks.COUNT,
    "learning_rate": checks.POSITIVE,
    "weight_decay": checks.NON_NEGATIVE,
}


class ComplementaryClassifier(ClassifierMixin, BaseEstimator):
    """Learns to classify from labels that say which class a row is not.

    Never score it with scikit-learn's "accuracy", which would reward predicting the class that is
    ruled out. Use its own `score`, the default in a search, or `complementary_scorer`.

    Args:
        classes: all the classes, in the order of `classes_`. By default, those that labels name.
        method: "auto" pools the labels of similar rows, and finds their noise and bias itself.
            Otherwise any method of `cll-jax run`, or a function.
        loss: the base loss of such a method.
        model: a name such as "linear", "mlp" or "cnn", or a Flax module.
        transition: [K, K] with P(label j | class i) in row i, or its file; uniform by default.
        class_shares: [K], or a mapping from each class to its share, if they are known.
        epochs, batch_size, learning_rate, weight_decay: by default chosen from the data.
        folds: each row is judged by a model trained without its fold; one more model is kept.
        random_state: decides the folds, the initialisation and the batches.
        image_column, text_column: a DataFrame's columns of pictures' file names and of free text;
            each a name or a list of names.
        encoder: a Hugging Face model's name, its folder, or "tfidf"; a list for both pictures and
            texts. By default DINOv2-small and MiniLM. An array of images gets one only if given.

    Attributes:
        classes_: [K], the order of the probabilities, of `transition` and of `class_shares`.
        transition_: [K, K], the matrix that was assumed.
        report_: bounds on accuracy and on the share of wrong labels, with warnings; print it.
        columns_: for a table, each column's name, how it was read and what was found.

    Example:
        >>> x = [[0.0], [0.1], [0.9], [1.0]] * 10
        >>> clf = ComplementaryClassifier().fit(x, ["high", "high", "low", "low"] * 10)
        >>> clf.predict([[0.05]]).tolist()
        ['low']
    """

    # These are scikit-learn's y, and not metadata for it to route.
    __metadata_request__fit = dict.fromkeys(("not_labels", "on_progress", "on_embedding"), UNUSED)
    __metadata_request__predict_proba = {"on_embedding": UNUSED}  # noqa: RUF012
    __metadata_request__score = {"not_labels": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        classes: Any = None,
        *,
        method: Any = "auto",
        loss: Any = None,
        model: Any = None,
        transition: Any = None,
        class_shares: Any = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        folds: int = 5,
        random_state: Any = 0,
        image_column: Any = None,
        text_column: Any = None,
        encoder: Any = None,
    ) -> None:
        self.classes = classes
        self.method = method
        self.loss = loss
        self.model = model
        self.transition = transition
        self.class_shares = class_shares
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.folds = folds
        self.random_state = random_state
        self.image_column = image_column
        self.text_column = text_column
        self.encoder = encoder

    def fit(
        self,
        X: Any,
        not_labels: Any,
        known: Any = None,
        sample_weight: Any = None,
        *,
        on_progress: Callable[[float], None] | None = None,
        on_embedding: Progress | None = None,
    ) -> Self:
        """Trains, and judges the result on held-out labels.

        Args:
            X: an array, images, a sparse matrix, a DataFrame, or a list of texts or of paths.
            not_labels: for each row a class, several or none (None, NaN); or an [n, K] mask.
            known: for each row its true class, or None.
            sample_weight: [n]; a row of weight 0 is left out.
            on_progress: is called with the share of the training that is done.
            on_embedding: before that, with the share and the name of each stage of embedding.
        """
        if not_labels is None and known is None:
            raise InputError("fit requires y to be passed, but the target y is None: no labels.")
        x = as_inputs(X)
        check_limit("rows", x.shape[0])
        marks = read_marks(x.shape[0], not_labels, known, sample_weight, self.classes)
        choices = self._choices(marks.classes)
        _warn_of_contradictions(marks)
        encoder, inputs = self._fit_inputs(x, marks.weights > 0, on_embedding or quietly)
        learned = learn(
            inputs,
            marks,
            choices,
            (lambda share, _: on_progress(share)) if on_progress else quietly,
        )
        t_hat, text = choices.assumptions.t_hat, learned.description
        if isinstance(encoder, EmbeddingEncoder):
            text += f", on {' and '.join(dict.fromkeys(str(e.model) for e in encoder.embeddings))}"
        report = assess(np.exp(learned.log_p), marks, t_hat, text, learned.candidates)
        return self._adopt(
            model_file.Contents({}, marks.classes, encoder, learned.predictor, report)
        )

    def predict_proba(
        self,
        X: Any,
        not_labels: Any = None,
        known: Any = None,
        *,
        on_embedding: Progress | None = None,
    ) -> np.ndarray:
        """[n, K] probabilities, in the order of `classes_`.

        Labels given here are taken as right: a class that is ruled out gets 0, unless `transition`
        says how often that is a mistake, and a known class gets 1.
        """
        check_is_fitted(self)
        encoder, x = self._fitted.encoder, as_inputs(X)
        if isinstance(encoder, EmbeddingEncoder):
            inputs = encoder.encode(x, on_embedding or quietly)
        else:
            inputs = encoder.encode(x)
        log_p = self._fitted.predictor.log_probabilities(inputs)
        if not_labels is None and known is None:
            return np.exp(log_p)
        marks = read_marks(len(log_p), not_labels, known, classes=self.classes_)
        return posterior(log_p, marks, self.transition_)

    def predict(self, X: Any, not_labels: Any = None, known: Any = None) -> np.ndarray:
        """[n] classes: the likeliest, given what is already ruled out or known."""
        best = self.predict_proba(X, not_labels, known).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, not_labels: Any, sample_weight: Any = None) -> float:
        """`complementary_scorer` on these rows: higher is better."""
        return complementary_scorer(self, X, not_labels, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file for `cll_jax.load`. If that fails, an older file stays as it was."""
        check_is_fitted(self)
        told = self._fitted.predictor.assumptions
        # In place of a path, a set or a mapping, the values that they gave.
        resolved = {"classes": self.classes_, "transition": told.t_hat}
        resolved["class_shares"] = told.class_shares
        if not isinstance(self.encoder, str):
            resolved["encoder"] = encoder_names(self.encoder)
        settings = self.get_params(deep=False)
        settings |= {name: value for name, value in resolved.items() if settings[name] is not None}
        if not isinstance(self.random_state, numbers.Integral):
            settings["random_state"] = None
        model_file.write_model(path, self._fitted._replace(settings=settings))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = inputs.three_d_array = True
        tags.classifier_tags.poor_score = True  # at predicting y, which it must not
        return tags

    def _fit_inputs(
        self, x: Any, kept: np.ndarray, on_embedding: Progress
    ) -> tuple[Encoder | EmbeddingEncoder, Rows]:
        if embedded := fit_embeddings(x, kept, self.get_params(deep=False), on_embedding):
            return embedded
        # A user's own module gets the features that it was written for.
        may_project = isinstance(self.model, str | None)
        encoder = fit_encoder(x if kept.all() else x[kept], may_project)
        return encoder, encoder.encode(x)

    def _adopt(self, fitted: model_file.Contents) -> Self:
        self._fitted, self.classes_, self.report_ = fitted, fitted.classes, fitted.report
        self.transition_ = fitted.predictor.assumptions.t_hat
        self.n_features_in_ = fitted.encoder.num_columns
        base = getattr(fitted.encoder, "base", fitted.encoder)
        self.columns_ = base.columns if isinstance(base, TableEncoder) else ()
        self.__dict__.pop("feature_names_in_", None)
        if self.columns_:
            self.feature_names_in_ = np.array([column.name for column in self.columns_], object)
        return self

    def _choices(self, classes: np.ndarray) -> Choices:
        if not isinstance(self.folds, numbers.Integral) or not 2 <= self.folds <= 20:
            raise InputError(f"folds must be a whole number from 2 to 20, got {self.folds}.")
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        seed = checks.SEED("random_state", seed)
        source = "uniform" if self.transition is None else self.transition
        t_hat = ordered_matrix(source, classes, seed_key(seed, 1))
        shares = ordered_shares(self.class_shares, classes)
        if self.method != registry.AUTO:  # a misspelt name must not wait for the embedding
            registry.get_method(self.method)
        return Choices(
            method=self.method,
            loss=self.loss,
            model=self.model,
            **{
                name: _parsed(check, name, getattr(self, name))
                for name, check in _TRAINING_SETTINGS.items()
            },
            folds=self.folds,
            seed=seed,
            assumptions=Assumptions.of(t_hat, _parsed(checks.shares, "class_shares", shares)),
            match_shares=shares is not None,
            transition_known=not (isinstance(source, str) and source == "uniform"),
        )


def complementary_scorer(
    estimator: Any, X: Any, not_labels: Any, sample_weight: Any = None
) -> float:
    """1 − (K − 1)·h, where h is the share of labels that equal their row's prediction.

    Give it to scikit-learn as `scoring=`. For uniform labels it estimates the accuracy; symmetric
    noise makes it a lower bound that still ranks models rightly. On few rows it can be negative.
    """
    predictions = estimator.predict(X)
    marks = read_marks(len(predictions), not_labels, None, sample_weight, estimator.classes_)
    counts = (marks.counts > 0) * marks.weights[:, None]
    if not counts.any():
        raise InputError("None of the rows to score has a complementary label.")
    hits = counts[np.asarray(predictions)[:, None] == marks.classes].sum()
    return float(1 - (len(marks.classes) - 1) * hits / counts.sum())


def load(
    path: str | os.PathLike[str], model: Any = None, encoder: Any = None
) -> ComplementaryClassifier:
    """Reads a file that `save` or `cll-jax fit` wrote.

    A file holds no code, so if the network was your own Flax module, give it again as `model`.
    If its encoder was a folder that has since moved, give the new place as `encoder`.
    """
    contents = model_file.read_model(path, model, encoder_names(encoder))
    names = ComplementaryClassifier().get_params()
    settings = {name: value for name, value in contents.settings.items() if name in names}
    return ComplementaryClassifier(**settings)._adopt(contents)


def _parsed(check: checks.Parser, name: str, value: Any) -> Any:
    """Checks a parameter as `cll-jax run` checks the same setting."""
    try:
        return None if value is None else check(name, value)
    except TypeError:
        raise InputError(f"{name} must be a list, got {value!r}.") from None


def _warn_of_contradictions(marks: Labels) -> None:
    if len(rows := marks.contradictory_rows):
        warn(
            f"The labels of {counted(len(rows), 'row')} rule out every class or the row's own true "
            f"class, first in {marks.place(rows[0])}. They are kept as noise."
        )
