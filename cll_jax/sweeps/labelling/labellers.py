"""The ways in which a sweep's training rows get their labels, behind one contract."""

import abc
import functools
import inspect
import logging
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax._base.plugins import import_object
from cll_jax.datasets import Dataset
from cll_jax.datasets.label_files import LabelTable
from cll_jax.maths.counts import NO_LABEL
from cll_jax.maths.transition import check_matrices, check_matrix
from cll_jax.methods.registry import name_of
from cll_jax.simulation import noise
from cll_jax.simulation.noise import draw_labels, draw_labels_by_row
from cll_jax.sweeps.labelling.matrices import (
    FOR_LABELS,
    FOR_MATRIX,
    FOR_NOISE,
    label_noise,
    one_matrix,
    stack_of,
    true_matrix,
)
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.settings import MATRIX_NOISES, NOISE_NAMES, Settings, is_named
from cll_jax.training.trainer import seed_key

_log = logging.getLogger("cll_jax")
# People who agree with the true classes hardly more than chance have labelled other rows.
_LEAST_AGREEMENT_ABOVE_CHANCE = 0.05

ARGUMENTS = ("key", "x", "y", "labels", "num_classes", "noise_rate")


class Labeller(abc.ABC):
    """Labels the n training rows of a data set with K classes, as one run's settings say."""

    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        self.settings, self.dataset = settings, dataset

    @property
    @abc.abstractmethod
    def labels(self) -> np.ndarray:
        """The [n, K] counts of the complementary labels, as uint8."""

    @abc.abstractmethod
    def true_matrix(self) -> np.ndarray:
        """The [K, K] chances of each label for each class, averaged over the class's rows."""

    @functools.cached_property
    def measured_matrix(self) -> np.ndarray:
        """The [K, K] shares of the labels that each true class was given, as libcll counts them."""
        counts = self._true_classes().T @ self.labels.astype(float)
        if not counts.any(1).all():
            raise InputError(f"No row of class {counts.any(1).argmin()} has a label to measure by.")
        _log.info("With assume=measured the runs see true labels: the matrix is counted from them.")
        return counts / counts.sum(1, keepdims=True)

    @property
    def recorded(self) -> Record:
        """What the run's record holds in place of some of its settings."""
        return {}

    def _training_rows(self, array: np.ndarray, name: str, what: str) -> np.ndarray:
        """The part of an array with an entry for each row that `train_size` keeps."""
        dataset = self.dataset
        if len(array) not in (len(dataset.y_train), dataset.full_train_size):
            raise InputError(
                f"{name} has {what} for {len(array):,} rows, "
                f"but {dataset.name} has {dataset.full_train_size:,} training rows."
            )
        return array[: len(dataset.y_train)]

    def _stack(self, stack: np.ndarray, name: str) -> np.ndarray:
        """Checks [n, K, K] matrices, one for each row."""
        size = self.dataset.num_classes
        if stack.shape[1:] != (size, size):
            raise InputError(
                f"{name} has shape {list(stack.shape)}, but with {size} classes a matrix for each "
                f"example needs [n, {size}, {size}]."
            )
        return check_matrices(self._training_rows(stack, name, "matrices"), name)

    def _transition(self) -> np.ndarray:
        """The matrix before noise: [K, K], or [n, K, K]."""
        source = self.settings.transition
        if (stack := stack_of(source)) is not None:
            return self._stack(stack, "transition")
        return one_matrix(source, self.dataset.num_classes, self.settings)

    def _true_classes(self) -> np.ndarray:
        """An [n, K] mask."""
        return self.dataset.y_train[:, None] == np.arange(self.dataset.num_classes)

    def _draw(self, chances: np.ndarray) -> np.ndarray:
        """Draws by [n, K] chances. Every noise takes the same key, so comparisons are paired."""
        key, count = seed_key(self.settings.seed, FOR_LABELS), self.settings.labels_per_example
        return draw_labels_by_row(key, chances, count).astype(np.uint8)


class MatrixLabeller(Labeller):
    """Draws from one matrix. That is quick, so the labels of a large sweep are not kept."""

    @property
    def labels(self) -> np.ndarray:
        key, count = seed_key(self.settings.seed, FOR_LABELS), self.settings.labels_per_example
        return draw_labels(key, self.dataset.y_train, self.true_matrix(), count).astype(np.uint8)

    def true_matrix(self) -> np.ndarray:
        return true_matrix(self.settings, self.dataset.num_classes)

    @property
    def recorded(self) -> Record:
        if is_named(self.settings.noise, *MATRIX_NOISES):
            return {}
        return _mean_rate(label_noise(self.settings, self.dataset.num_classes))


class ExampleLabeller(Labeller):
    """Draws from `transition` · U, where either or both have a matrix for each example."""

    @functools.cached_property
    def labels(self) -> np.ndarray:
        return self._draw(self._chances())

    def true_matrix(self) -> np.ndarray:
        return noise.mean_by_class(self._chances(), self.dataset.y_train)

    @functools.cached_property
    def recorded(self) -> Record:
        return {} if is_named(self.settings.noise, *MATRIX_NOISES) else _mean_rate(self._noise())

    def _chances(self) -> np.ndarray:
        clean = noise.through(self._true_classes(), self._transition())
        return noise.through(clean, self._noise())

    def _noise(self) -> np.ndarray:
        if (stack := stack_of(self.settings.noise)) is not None:
            return self._stack(stack, "noise")
        return label_noise(self.settings, self.dataset.num_classes)


class MistakenLabeller(Labeller):
    """Takes each row for some class, perhaps a wrong one, and then labels it as one of those."""

    @abc.abstractmethod
    def _beliefs(self) -> np.ndarray:
        """The [n, K] chances of the class that each row is taken for."""

    @functools.cached_property
    def labels(self) -> np.ndarray:
        taken_for = draw_labels_by_row(seed_key(self.settings.seed, FOR_NOISE), self._beliefs(), 1)
        return self._draw(noise.through(taken_for, self._transition()))

    def true_matrix(self) -> np.ndarray:
        chances = noise.through(self._beliefs(), self._transition())
        return noise.mean_by_class(chances, self.dataset.y_train)


class InputLabeller(MistakenLabeller):
    """The noise `instance`: the inputs decide which rows are mistaken, and for what."""

    def _beliefs(self) -> np.ndarray:
        dataset, settings = self.dataset, self.settings
        generator = np.random.default_rng(seed_key(settings.seed, FOR_MATRIX))
        inputs, size = dataset.rows(dataset.x_train), dataset.num_classes
        return noise.confusions(generator, inputs, dataset.y_train, size, settings.noise_rate)


class HumanLabeller(MistakenLabeller):
    """The noise `human`: a row is taken for the class that one of its real annotators gave it."""

    def _beliefs(self) -> np.ndarray:
        return self._votes / np.maximum(self._votes.sum(1, keepdims=True), 1)

    @functools.cached_property
    def recorded(self) -> Record:
        beliefs = self._beliefs()
        agreement = float(beliefs[self._true_classes()].sum() / beliefs.sum())
        if agreement < 1 / self.dataset.num_classes + _LEAST_AGREEMENT_ABOVE_CHANCE:
            warn(
                f"Only {agreement:.0%} of human_labels equal the true class. They must be ordinary "
                f"labels, in the order of {self.dataset.name}'s training rows."
            )
        name = _name_of_source(self.settings.human_labels, self._votes)
        return {"noise_rate": round(1 - agreement, 6), "human_labels": name}

    @functools.cached_property
    def _votes(self) -> np.ndarray:
        table = LabelTable.read(
            self.settings.human_labels, "human_labels", self.dataset.num_classes
        )
        return _not_empty(self._training_rows(table.counts(), table.name, "labels"), table.name)


class CandidateLabeller(Labeller):
    """The noise `candidates`: a row's labels are all the classes outside its candidate set."""

    @functools.cached_property
    def labels(self) -> np.ndarray:
        generator = np.random.default_rng(seed_key(self.settings.seed, FOR_LABELS))
        is_candidate = noise.candidate_sets(generator, self._true_classes(), *self._rates())
        return _not_empty(~is_candidate, "This candidate_rate").astype(np.uint8)

    def true_matrix(self) -> np.ndarray:
        return noise.candidates_matrix(self.dataset.num_classes, *self._rates())

    @property
    def recorded(self) -> Record:
        return {"labels_per_example": None}

    def _rates(self) -> tuple[float, float]:
        assert self.settings.candidate_rate is not None  # Only other noises blank it.
        return self.settings.candidate_rate, self.settings.noise_rate


class FileLabeller(Labeller):
    """The labels of `labels_file`."""

    @functools.cached_property
    def labels(self) -> np.ndarray:
        table = self._table
        counts = table.counts(self.settings.labels_per_example)
        counts = _not_empty(self._training_rows(counts, table.name, "labels"), table.name)
        wrong = counts[self._true_classes()].astype(bool).mean()
        if wrong > 0.5 and is_named(self.settings.assumed, "uniform"):
            raise InputError(
                f"{table.name} rules out the true class in {wrong:.0%} of the rows. Give ordinary "
                "labels as human_labels, and a mask of candidates as ~mask."
            )
        return counts

    def true_matrix(self) -> np.ndarray:
        raise InputError("Labels from a file have no true matrix to assume. Try assume=measured.")

    @functools.cached_property
    def recorded(self) -> Record:
        name = {"labels_file": _name_of_source(self.settings.labels_file, self.labels)}
        return name | {"labels_per_example": None} if self._table.is_mask else name

    @functools.cached_property
    def _table(self) -> LabelTable:
        return LabelTable.read(self.settings.labels_file, "labels_file", self.dataset.num_classes)


def _not_empty(labels: np.ndarray, source: str) -> np.ndarray:
    if not labels.any():
        raise InputError(f"{source} leaves all {len(labels):,} training rows without a label.")
    return labels


def _mean_rate(matrices: np.ndarray) -> Record:
    """Tables and plots place a noise matrix by its mean chance of changing a label."""
    unchanged = np.diagonal(matrices, axis1=-2, axis2=-1).mean(dtype=np.float64)
    return {"noise_rate": round(1 - float(unchanged), 6)}


def _name_of_source(source: object, contents: np.ndarray) -> str:
    return source if isinstance(source, str) else f"array {digest(contents)[:6]}"


class FunctionLabeller(Labeller):
    """Calls the function with the `ARGUMENTS` that it names. It gives labels, or noise matrices.

    It is called once, so the run keeps its labels even if the function would not repeat them.
    """

    @property
    def labels(self) -> np.ndarray:
        return self._outcome[0]

    def true_matrix(self) -> np.ndarray:
        if (matrix := self._outcome[1]) is None:
            raise InputError(f"{self._name} gives labels, so there is no true matrix to assume.")
        return matrix

    @property
    def recorded(self) -> Record:
        return {} if "noise_rate" in arguments_of(self.settings.noise) else {"noise_rate": None}

    @property
    def _name(self) -> str:
        return f"The noise {name_of(self.settings.noise)}"

    @functools.cached_property
    def _outcome(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The labels, and the true matrix if there is one."""
        size, name = self.dataset.num_classes, f"{self._name}'s result"
        clean = noise.through(self._true_classes(), self._transition())
        result = self._call(self._draw(clean))
        if result.ndim == 3:
            matrices = self._stack(result, name)
        elif result.shape == (size, size):
            matrices = check_matrix(result, name)
        else:
            return self._counts(result, name), None
        chances = noise.through(clean, matrices)
        return self._draw(chances), noise.mean_by_class(chances, self.dataset.y_train)

    def _call(self, clean: np.ndarray) -> np.ndarray:
        settings, dataset = self.settings, self.dataset
        # The function cannot spoil the data for the runs that follow.
        x = dataset.x_train.view()
        x.flags.writeable = False
        offered = {
            "key": jax.random.wrap_key_data(jnp.asarray(seed_key(settings.seed, FOR_NOISE))),
            "x": x,
            "y": dataset.y_train.copy(),
            "labels": _class_numbers(clean, settings.labels_per_example),
            "num_classes": dataset.num_classes,
            "noise_rate": settings.noise_rate,
        }
        arguments = {name: offered[name] for name in arguments_of(settings.noise)}
        result = _resolved(settings.noise)(**arguments)
        if not hasattr(result, "shape"):
            raise InputError(
                f"{self._name} must return an array of labels, a matrix, or a matrix for each "
                f"example, but returned a {type(result).__name__}."
            )
        return np.asarray(result)

    def _counts(self, labels: np.ndarray, name: str) -> np.ndarray:
        rows, size = len(self.dataset.y_train), self.dataset.num_classes
        if labels.shape == (rows, size) and np.isin(labels, (0, 1)).all():
            labels = labels.astype(bool)
        elif labels.shape[:1] != (rows,) or labels.shape[1:] >= (size,):
            raise InputError(
                f"{name} has shape {list(labels.shape)}. It must be [{rows}] class numbers, "
                f"[{rows}, m] of them with m below {size}, a [{rows}, {size}] mask of 0 and 1, or "
                f"[{size}, {size}] or [{rows}, {size}, {size}] matrices."
            )
        return LabelTable.read(labels, name, size).counts()


def arguments_of(source: object) -> list[str]:
    """Those of the `ARGUMENTS` that a noise function takes."""
    function = _resolved(source)
    if name_of(source) in NOISE_NAMES:
        raise InputError(f"{name_of(source)!r} is a built-in noise; rename your function.")
    signature = inspect.signature(function)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    # What a functools.partial has fixed stays fixed.
    free = [name for name in ARGUMENTS if name not in getattr(function, "keywords", ())]
    names = [name for name in free if takes_all or name in signature.parameters]
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"The noise {name_of(source)} may take {', '.join(ARGUMENTS)}, by those names: {error}."
        ) from None
    return names


def _resolved(source: object) -> Callable[..., object]:
    function = import_object(source) if isinstance(source, str) else source
    if not callable(function):
        raise InputError(f"The noise {source} must be a function.")
    return function


def _class_numbers(mask: np.ndarray, count: int) -> np.ndarray:
    """The labels of an [n, K] mask as [n] numbers, or as [n, count] padded with −1."""
    first = np.argsort(mask == 0, axis=1, kind="stable")[:, :count]
    numbers = np.where(np.take_along_axis(mask, first, axis=1), first, NO_LABEL)
    return numbers[:, 0] if count == 1 else numbers
