"""The scikit-learn estimator: a classifier that learns from "this row is not of that class"."""

import dataclasses
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import OnProgress, counted, listed, quietly, warn
from cll_jax.auto.label_models.sources import without_idle_annotators
from cll_jax.classifier import pickling
from cll_jax.classifier.assessment import assess, describe_sources
from cll_jax.classifier.column_effects import column_effects, decisive_columns
from cll_jax.classifier.copies import Copies, TrainingRows
from cll_jax.classifier.fitted import (
    IN_PREDICTING,
    IN_TRAINING,
    FileName,
    FittedModel,
    HeldOutPredictor,
    Inputs,
    LabelsLike,
    ModelLike,
    memory_advice,
)
from cll_jax.classifier.intervals import all_audits
from cll_jax.classifier.label_checks import (
    check_not_rejections,
    read_training_labels,
    without_label_columns,
)
from cll_jax.classifier.learner import first_guess, learn
from cll_jax.classifier.model_file import read_model, write_model
from cll_jax.classifier.parameters import checked_choices, stored_settings
from cll_jax.classifier.report import Report
from cll_jax.classifier.scoring import complementary_scorer
from cll_jax.inputs import arrays
from cll_jax.inputs.column_kinds import ColumnKinds, Names
from cll_jax.inputs.encoders.devices import leave_room_for_encoders
from cll_jax.inputs.encoders.pretrained import Pretrained
from cll_jax.inputs.preprocessing import as_inputs, fit_preprocessor, without_bad_pictures
from cll_jax.labels.arrays import as_later_labels
from cll_jax.labels.descriptions import DescriptionsLike, class_texts, read_descriptions
from cll_jax.labels.statements import Labels, Origin
from cll_jax.labels.vocabulary import other_index
from cll_jax.maths.transition import uniform_matrix
from cll_jax.methods.registry import AUTO, LossFunction, MethodLike
from cll_jax.serving.guards import Reach
from cll_jax.training.optimizers import Optimizer, RateSchedule
from cll_jax.training.protocols import HIGH_EFFORT


class ComplementaryClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that learns from labels that say which class a row is not.

    Never score it with scikit-learn's "accuracy", which would reward predicting the class that is
    ruled out. Use its own `score`, which is the default in a search, or `complementary_scorer`.

    Args:
        classes: All K classes, in the order of `classes_`. By default they are those that the
            labels name, sorted. Give them if one is never named, or to refuse any other name.
            `other`, for none of them, is added if a label names it.
        class_descriptions: A text for each class, as a mapping, or a table or a file with the
            columns `class` and `description`. For texts, and pictures whose encoder reads text,
            "auto" takes a first guess from them. By default they are the classes' names. Without
            `classes`, these are the classes.
        method: "auto" pools the labels of similar rows, estimates their noise and bias, and learns
            from unlabelled rows too. Otherwise it is any method of `cll-jax run`, or your own as
            for `register_method`. Those ignore unlabelled rows and use that command's defaults,
            which do not regularise.
        hyperparameters: A value for any of the method's hyper-parameters.
        effort: With "high", "auto" goes on to train a convolutional network on the pixels of an
            array of images or of one `image_column`, with no encoder. That takes minutes to hours,
            says how long on the logger `cll_jax`, and resumes if the same fit is stopped. `epochs`
            and the three settings after it are then that network's. None is the same as "normal".
        loss: The base loss of a method other than "auto", as a name or a function.
        model: A name such as "linear", "mlp" or "cnn", a Flax module of linen or NNX, a class or
            function that makes one, or "module:Class". By default it is chosen from the data.
        transition: `[K, K]`, with P(label j | class i) in row i, as an array, a DataFrame or a CSV
            file. Class names in it set its order. Given a matrix, "auto" looks for no other bias.
            None and "uniform" assume that every wrong class is named equally often. So does
            "random", with a warning, since it names no particular matrix.
        class_shares: Each class's share of the rows, if that is known, as a list or a mapping from
            the classes. "auto" then makes the mean probabilities equal to them.
        epochs: The number of passes over the rows. By default it is chosen from the data.
        batch_size: The number of rows in a step. By default it is chosen from the data.
        learning_rate: The optimiser's first learning rate. By default it is chosen from the data.
        weight_decay: The strength of the L2 penalty. By default "auto" chooses it.
        optimizer: For a method other than "auto": "adam", which is the default, "sgd",
            "momentum", a function from the rate to an optax optimiser, such as `optax.adamw`, or a
            ready-made one, which has its own rate.
        schedule: For a method other than "auto": a name as for `sweep`, or an optax schedule, which
            gives each step's rate in place of `learning_rate`. By default the rate is constant.
        precision: With "bfloat16", a method other than "auto" trains with products of that type.
            Parameters, losses and predictions stay in float32. None is the same as "float32".
        augment: For a method other than "auto": "weak" or "strong" for images, or a function from a
            key and one example to another. None is the same as "none".
        folds: From 2 to 20. For the report, each row is judged by a model that was trained without
            its fold. One more model is trained on all the rows, and kept.
        random_state: Decides the folds, the initial weights and the batches.
        image_column: A column, or a list of columns, that holds the names of pictures' files.
        text_column: A column, or a list of columns, that holds free text. The default is those
            that look so.
        encoder: What embeds those: a Hugging Face model's name, its folder, or "tfidf". Give a list
            to choose one for pictures and one for text. The defaults are DINOv2-small and MiniLM.
            An array of images is embedded only if an encoder is given.
        numbers: A column, or a list of columns, to read as numbers, whatever they look like.
            None of their values is then a code for missing. An array's columns go by position.
        categories: A column, or a list of columns, to read as categories, such as postcodes.
        ignore: A column, or a list of columns, to leave out.

    Attributes:
        classes_ (np.ndarray): `[K]`, in the order of the probabilities, of `transition` and of
            `class_shares`.
        transition_ (np.ndarray): `[K, K]`, the matrix that was assumed: `transition`, or the
            uniform one. It is not learned. For an estimate from the labels, see `report_.matrix`.
        report_ (Report): The accuracy with its interval, each source's reliability, and warnings.
        columns_ (tuple): For each column of a table, its `name`, the `kind` that it was read as,
            and a `note` on what was found. It is empty for an array.
        n_features_in_ (int): The number of columns, or of values in an image.
        feature_names_in_ (np.ndarray): The columns' names. It is set only if all of them are text.

    Examples:
        With two classes, "not high" means "low":

        >>> import cll_jax
        >>> x, not_labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
        >>> clf = cll_jax.ComplementaryClassifier().fit(x, not_labels)
        >>> clf.predict([[0.05], [0.95]]).tolist()
        ['low', 'high']
    """

    def __init__(
        self,
        classes: Iterable[Hashable] | None = None,
        *,
        class_descriptions: DescriptionsLike | None = None,
        method: MethodLike = "auto",
        hyperparameters: Mapping[str, float] | None = None,
        effort: str | None = None,
        loss: str | LossFunction | None = None,
        model: ModelLike | None = None,
        transition: ArrayLike | pd.DataFrame | FileName | None = None,
        class_shares: ArrayLike | Mapping[Hashable, float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        optimizer: Optimizer | None = None,
        schedule: RateSchedule | None = None,
        precision: str | None = None,
        augment: str | Callable | None = None,
        folds: int = 5,
        random_state: int | np.random.RandomState | None = 0,
        image_column: Names = None,
        text_column: Names = None,
        encoder: FileName | Sequence[FileName] | None = None,
        numbers: Names = None,
        categories: Names = None,
        ignore: Names = None,
    ) -> None:
        self.classes = classes
        self.class_descriptions = class_descriptions
        self.method = method
        self.hyperparameters = hyperparameters
        self.effort = effort
        self.loss = loss
        self.model = model
        self.transition = transition
        self.class_shares = class_shares
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.optimizer = optimizer
        self.schedule = schedule
        self.precision = precision
        self.augment = augment
        self.folds = folds
        self.random_state = random_state
        self.image_column = image_column
        self.text_column = text_column
        self.encoder = encoder
        self.numbers = numbers
        self.categories = categories
        self.ignore = ignore

    def fit(
        self,
        X: Inputs,
        not_labels: LabelsLike | None,
        known: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        on_progress: Callable[[float], None] | None = None,
        on_embedding: OnProgress | None = None,
    ) -> Self:
        """Trains the classifier, and judges it by held-out labels.

        Args:
            X: The n rows: an array with NaN for missing values, a sparse matrix, a DataFrame, a
                list of texts or of pictures' paths, or images of shape `[n, height, width]` or
                `[n, height, width, channels]`.
            not_labels: For each row, the class that it is not, a list or set of such classes, or
                None or NaN for no label. It may also be an `[n, K]` boolean mask, or `Labels`. The
                columns that `Labels` were read from are never used as inputs. None will do if
                there is `known`, or a first guess from the classes' names.
            known: For each row its true class, or None where that is unknown.
            sample_weight: `[n]`, how much each row counts. A row of weight 0 is left out.
            on_progress: Is called with the share of the training that is done.
            on_embedding: Is called before that, while pictures or texts are embedded, with the
                share of a stage that is done and the stage's name.

        Returns:
            The estimator itself. If fitting fails, it keeps the model that it had.

        Examples:
            >>> import cll_jax
            >>> x = [[0.0], [0.1], [0.9], [1.0]] * 10
            >>> not_labels, known = ["high", None, None, "low"] * 10, [None, "low", None, None] * 10
            >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
            >>> clf = clf.fit(x, not_labels, known)
            >>> clf.classes_.tolist(), clf.report_.labelled_rows
            (['high', 'low'], 30)
        """
        leave_room_for_encoders()
        x = as_inputs(X)
        check_limit("rows", x.shape[0])
        descriptions = read_descriptions(self.class_descriptions)
        classes = (list(descriptions) or None) if self.classes is None else self.classes
        labels = read_training_labels(x.shape[0], not_labels, known, sample_weight, classes)
        texts = class_texts(labels.classes, descriptions)
        choices = checked_choices(self._parameters(), labels.classes)
        if self.method == AUTO and choices.transition_known and not labels.has_not_labels:
            warn('The transition matrix is not used, since it describes only "not" labels.')
        kinds = ColumnKinds(
            numbers=self.numbers,
            categories=self.categories,
            ignore=self.ignore,
            image_column=self.image_column,
            text_column=self.text_column,
        )
        if isinstance(x, pd.DataFrame):
            x = without_label_columns(x, labels, kinds)
        # A picture that has no label is not worth a refusal.
        x, is_usable = without_bad_pictures(x, kinds, labels.labelled_rows, on_embedding or quietly)
        labels = dataclasses.replace(labels, weights=labels.weights * is_usable)
        preprocessor, inputs = fit_preprocessor(
            x,
            kinds,
            encoder=self.encoder,
            kept=labels.weights > 0,
            # A user's own module gets the features that it was written for.
            may_project=isinstance(self.model, str | None),
            as_pixels=choices.effort == HIGH_EFFORT,
            on_progress=on_embedding or quietly,
        )
        has_names = isinstance(x, pd.DataFrame) and all(isinstance(n, str) for n in x.columns)
        # A file's cells take several times the memory of the inputs that were read from them. This
        # frees them for the training, unless the caller still holds them.
        del X, x
        pa.default_memory_pool().release_unused()
        guess = None
        if self.method == AUTO:
            guess = first_guess(preprocessor, inputs, labels.classes, texts)
        if guess is None:
            _do_without_first_guess(labels, descriptions)
        kept = np.flatnonzero(labels.weights)
        copies = Copies(inputs.select(kept))
        labels = copies.grouped(labels, kept)
        if not choices.transition_known:
            check_not_rejections(labels.select(kept), copies.sketch)
        on_training = (lambda share, _: on_progress(share)) if on_progress else quietly
        given = labels
        labels, idle = without_idle_annotators(given) if self.method == AUTO else (given, [])
        with memory_advice(IN_TRAINING):
            learned = learn(inputs, labels, choices, on_training, guess)
        if noise := learned.noise:
            noise = dataclasses.replace(noise, sources=(*noise.sources, *idle))

        description = learned.description
        if encoders := dict.fromkeys(map(str, preprocessor.encoders)):
            description += f", on {' and '.join(encoders)}"
        report = assess(
            np.exp(learned.log_p),
            labels,
            np.asarray(choices.assumptions.t_hat),
            description,
            learned.candidates,
            inputs.select(learned.judged_rows(labels)),
            noise,
            learned.judged_rows(labels),
        )
        effects = column_effects(preprocessor, learned.predictor, inputs.select(kept))
        report = dataclasses.replace(
            report,
            sources=describe_sources(given, noise),
            column_effects=effects,
            decisive_columns=decisive_columns(effects, preprocessor, report.prediction_counts),
        )
        rows = labels.labelled_rows
        held_out = np.zeros((len(rows), len(labels.classes)), np.float32)
        held_out[np.searchsorted(rows, learned.judged_rows(labels))] = np.exp(learned.log_p)
        # With `other`, the learner itself sends far rows there.
        is_tight = other_index(labels.classes) < 0 and any(
            isinstance(encoder, Pretrained) for encoder in preprocessor.encoders
        )
        were_chosen = bool((labels.statements.origin == Origin.CHOSEN).any())
        taught = TrainingRows.of(
            copies, np.searchsorted(kept, rows), held_out, were_chosen, learned.candidates
        )
        self._adopt(
            FittedModel(
                labels.classes,
                preprocessor,
                learned.predictor,
                report,
                has_names,
                noise,
                taught,
                Reach.fit(inputs.select(kept), is_tight) if self.method == AUTO else None,
            )
        )
        self._descriptions = descriptions or None  # Their file may be gone by the time of `save`.
        return self

    def predict_proba(
        self,
        X: Inputs,
        not_labels: LabelsLike | None = None,
        known: ArrayLike | None = None,
        *,
        on_embedding: OnProgress | None = None,
    ) -> np.ndarray:
        """Gives each row's probability of each class.

        Labels that are given here enter by Bayes' rule. "auto" weighs them by the noise that it
        found in training, so a strong prediction can overrule a wrong label. Other methods, and
        model files of format 1 or 2, use the matrix `transition_`: a known class gets 1, and one
        that is ruled out gets 0 unless `transition` says how often that is a mistake.

        Args:
            X: The n rows, in the form that `fit` was given. A table's columns are matched by name.
            not_labels: What these rows are already known not to be, as for `fit`.
            known: The true classes that are already known, as for `fit`.
            on_embedding: Is called while pictures or texts are embedded, as for `fit`.

        Returns:
            `[n, K]` probabilities, in the order of `classes_`.

        Examples:
            >>> import cll_jax
            >>> x, labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
            >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
            >>> clf = clf.fit(x, labels)
            >>> clf.predict_proba([[0.5], [0.5]], not_labels=["high", "low"]).tolist()
            [[0.0, 1.0], [1.0, 0.0]]
        """
        check_is_fitted(self)
        return self._fitted.predict_proba(X, not_labels, known, on_embedding=on_embedding)

    def predict(
        self, X: Inputs, not_labels: LabelsLike | None = None, known: ArrayLike | None = None
    ) -> np.ndarray:
        """Gives each row's likeliest class, by `predict_proba`.

        Args:
            X: The n rows, in the form that `fit` was given.
            not_labels: What these rows are already known not to be, as for `fit`.
            known: The true classes that are already known, as for `fit`.

        Returns:
            `[n]` members of `classes_`.

        Examples:
            >>> import cll_jax
            >>> x, labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
            >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
            >>> clf = clf.fit(x, labels)
            >>> clf.predict([[0.1], [0.1]], not_labels=[None, "low"]).tolist()
            ['low', 'high']
        """
        likeliest = self.predict_proba(X, not_labels, known).argmax(1)
        return self.classes_[likeliest]

    def score(
        self, X: Inputs, not_labels: LabelsLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Estimates the accuracy from complementary labels, by `complementary_scorer`.

        Args:
            X: The n rows, in the form that `fit` was given.
            not_labels: The classes that each row is not, as for `fit`.
            sample_weight: `[n]`, how much each row counts.

        Returns:
            1 − (K − 1)·h, where h is the share of the labels that equal their row's prediction.
            With a `transition` T, it is the mean of T⁻¹[label, prediction].

        Examples:
            >>> import cll_jax
            >>> x, labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
            >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
            >>> clf = clf.fit(x, labels)
            >>> clf.score([[0.0], [1.0]], ["high", "high"])
            0.5
        """
        return complementary_scorer(self, X, not_labels, sample_weight)

    @memory_advice(IN_PREDICTING)
    def evaluate(
        self,
        X: Inputs,
        not_labels: LabelsLike | None = None,
        known: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        on_embedding: OnProgress | None = None,
    ) -> Report:
        """Judges the classifier by new labels, as `cll-jax evaluate` does.

        Rows that taught it would flatter it, and so would their near-copies. They are left out, or
        judged by what was predicted for them while they were held out. Unlike `fit`, this takes
        known classes to be right.

        Args:
            X: The n rows, in the form that `fit` was given. Only those with a label are predicted.
            not_labels: The classes that each row is not, as for `fit`.
            known: The rows' true classes, as for `fit`.
            sample_weight: `[n]`, how much each row counts.
            on_embedding: Is called while pictures or texts are embedded, as for `fit`.

        Returns:
            The report on these rows. `report_` stays as it is.

        Examples:
            >>> import cll_jax
            >>> x, labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
            >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
            >>> clf = clf.fit(x, labels)
            >>> report = clf.evaluate([[0.0], [0.1], [1.0]], known=["low", "high", "high"])
            >>> report.class_scores[0]
            ClassScore(name='high', rows=2, recall=0.5, precision=1.0)
        """
        check_is_fitted(self)
        x = as_inputs(X)
        labels = as_later_labels(x.shape[0], not_labels, known, sample_weight, self.classes_)
        if not len(labels.labelled_rows):
            raise InputError("No row has a label, so there is nothing to judge the model by.")
        return _evaluate(self._fitted, x, _with_known_trusted(labels), on_embedding or quietly)

    def save(self, path: FileName) -> None:
        """Writes the fitted classifier to one file, which `load` opens in every later release.

        This is the way to keep a model. Unlike a pickle, the file holds no code.

        Args:
            path: The file to write. If writing fails, an older file stays as it was.

        Examples:
            >>> import cll_jax
            >>> x, labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
            >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
            >>> clf.fit(x, labels).save("model.cll")
            >>> cll_jax.load("model.cll").classes_.tolist()
            ['high', 'low']
        """
        check_is_fitted(self)
        parameters = self._parameters() | {"class_descriptions": self._descriptions}
        write_model(path, self._fitted, stored_settings(parameters, self._fitted))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = inputs.three_d_array = True
        # scikit-learn's checks take y for the true classes, which are just what it is not.
        tags.classifier_tags.poor_score = True
        return tags

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not ComplementaryClassifier:
            return super().__reduce_ex__(protocol)
        return pickling.PublicClass("cll_jax:ComplementaryClassifier"), (), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__(), model=pickling.pack_model_parameter(self.model))
        state["method"] = pickling.pack_method(self.method)
        if "_fitted" in state:
            state["_fitted"] = pickling.pack_fitted(self._fitted)
            del state["report_"], state["columns_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state, model=pickling.unpack_model_parameter(state["model"]))
        state["method"] = pickling.unpack_method(state["method"])
        if "_fitted" in state:
            self._adopt(pickling.unpack_fitted(state.pop("_fitted")))
        super().__setstate__(state)

    def _parameters(self) -> dict[str, Any]:
        """This class's parameters. `get_params` would give a subclass's, which may be others."""
        return {name: getattr(self, name) for name in _PARAMETER_NAMES}

    def _adopt(self, fitted: FittedModel) -> None:
        """Sets all the fitted attributes at once, so that a failed fit changes none."""
        self._fitted = fitted
        self.classes_ = fitted.classes
        self.report_ = fitted.report
        self.transition_ = fitted.transition
        self.n_features_in_ = fitted.preprocessor.num_columns
        self.columns_ = fitted.columns
        if fitted.has_feature_names:
            self.feature_names_in_ = np.array([column.name for column in self.columns_], object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_


_PARAMETER_NAMES = sorted(inspect.signature(ComplementaryClassifier).parameters)
_ROWS_UNKNOWN = (
    "This model is from a release that did not record its training rows, and they would flatter "
    "it. Fit it again to have them left out."
)
_FIRST_GUESS = 'the method "auto", and texts or pictures whose encoder also reads text'


def _do_without_first_guess(labels: Labels, descriptions: Mapping[Hashable, str]) -> None:
    if not len(labels.statements.row):
        raise InputError(
            f"No row has a label. To learn from the classes' names alone takes {_FIRST_GUESS}. "
            "Give some labels, or collect them with `cll-jax ask`."
        )
    if any(descriptions.values()):
        warn(f"The descriptions of the classes are not used, since that takes {_FIRST_GUESS}.")


def _evaluate(
    fitted: FittedModel, x: arrays.Inputs, labels: Labels, on_embedding: OnProgress
) -> Report:
    audited, predictor = all_audits(labels).row, HeldOutPredictor(fitted, x, on_embedding)
    rows = np.union1d(labels.labelled_rows, audited[labels.weights[audited] > 0])
    fair, labels = predictor.predict(rows, labels)
    taught, is_audited = fitted.taught, np.isin(rows, audited)
    # To leave rows out of an audit, or to leave out the hard ones, would spoil the sample.
    must_stay = is_audited | predictor.is_coarse | bool(taught and taught.were_chosen)
    stands_in = fair.is_taught & must_stay & fair.probabilities.any(1)
    weights, is_left_out = labels.weights.copy(), fair.is_taught & ~stands_in
    weights[rows[is_left_out]] = 0
    labels = dataclasses.replace(labels, weights=weights)
    judged = np.searchsorted(rows, labels.labelled_rows)
    if not len(judged):
        raise InputError(
            f"All {counted(len(rows), 'labelled row')} taught the model, or are near-copies of "
            "rows that did, so they would flatter it. Give new rows, or audit these with `cll-jax "
            "ask --choose=audit`. The report of the fit has what their labels show."
        )
    candidates = taught.candidates if taught and (stands_in & ~is_audited).any() else 1
    added = labels.classes[len(fitted.classes) :]
    report = assess(
        np.pad(fair.probabilities[judged], ((0, 0), (0, len(added)))),
        labels,
        uniform_matrix(len(labels.classes)) if len(added) else fitted.transition,
        fitted.report.model,
        candidates,
        fair.inputs.select(judged),
        fitted.noise,
        mark=fitted.mark,
    )
    treatments = {
        "are left out": is_left_out.sum(),
        "are judged by what was predicted while they were held out": stands_in.sum(),
    }
    caveats = [
        f"Of the rows, {count:,} taught the model or are near-copies of such, and {treatment}."
        for treatment, count in treatments.items()
        if count
    ]
    lacking = [f"The model lacks {listed(added)}, so it is wrong on those rows."] * bool(len(added))
    return dataclasses.replace(
        report,
        caveats=(*(caveats if taught else [_ROWS_UNKNOWN]), *lacking, *report.caveats),
        training_rows=int(fair.is_taught.sum()),
    )


def _with_known_trusted(labels: Labels) -> Labels:
    said = labels.statements
    origin = np.where(said.yes & (said.origin == Origin.GIVEN), Origin.CERTAIN, said.origin)
    return dataclasses.replace(labels, statements=said._replace(origin=origin))


def load(
    path: FileName,
    model: ModelLike | None = None,
    encoder: FileName | Sequence[FileName] | None = None,
    method: MethodLike | None = None,
) -> ComplementaryClassifier:
    """Opens a model file that `ComplementaryClassifier.save` or `cll-jax fit` wrote.

    Args:
        path: The file. One that is damaged, or of a newer format, raises `InputError`.
        model: The network, if it was your own Flax module. A file holds its weights, but no code.
        encoder: The new place of the encoder's folder, or a list of them, if it has moved.
        method: Your own `Method`, if it has a `decode`.

    Returns:
        The fitted classifier, with its parameters and its report.

    Examples:
        >>> import cll_jax
        >>> x, not_labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
        >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
        >>> clf.fit(x, not_labels).save("model.cll")
        >>> cll_jax.load("model.cll").predict([[0.05]]).tolist()
        ['low']
    """
    leave_room_for_encoders()
    fitted, settings = read_model(path, model, encoder, method)
    parameters = {name: settings[name] for name in _PARAMETER_NAMES if name in settings}
    classifier = ComplementaryClassifier(**parameters)
    classifier._adopt(fitted)
    classifier._descriptions = settings.get("class_descriptions")
    return classifier
