"""A noise that is a function of the user's own."""

import functools
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.plugins import import_object
from cll_jax.datasets.label_files import LabelTable
from cll_jax.maths.counts import NO_LABEL
from cll_jax.maths.transition import check_matrix
from cll_jax.methods.registry import name_of
from cll_jax.simulation import noise
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.settings import NOISE_NAMES
from cll_jax.sweeps.simulation.labellers import Labeller
from cll_jax.sweeps.simulation.seeds import FOR_NOISE
from cll_jax.training.trainer import seed_key

ARGUMENTS = ("key", "x", "y", "labels", "num_classes", "noise_rate")


class ByFunction(Labeller):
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
