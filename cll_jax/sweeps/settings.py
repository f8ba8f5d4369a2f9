"""The settings of a run. One table serves the flags, `sweep`'s keywords and results.json.

The command line's help is made from it, so this module imports no JAX.
"""

# ruff: noqa: RUF009 (`_setting` only wraps `dataclasses.field`)
from __future__ import annotations

import dataclasses
import itertools
import math
import numbers
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cll_jax._base import checks
from cll_jax._base.errors import InputError, unknown_name
from cll_jax.training.protocols import (
    EFFORTS,
    HIGH_EFFORT,
    OPTIMIZERS,
    PRECISIONS,
    PROTOCOLS,
    SCHEDULES,
    named_or_own,
)

if TYPE_CHECKING:
    import flax.linen as nn

    from cll_jax.methods.registry import MethodLike
    from cll_jax.training.optimizers import Optimizer, RateSchedule

MAX_RUNS = 100_000

# These noises are one matrix for all examples.
MATRIX_NOISES = ("symmetric", "asymmetric")
NOISE_NAMES = (*MATRIX_NOISES, "instance", "candidates", "human")
# The setting that only one noise uses, by the noise's name.
NOISE_SETTINGS = {
    "asymmetric": "noise_pairs",
    "candidates": "candidate_rate",
    "human": "human_labels",
}
MATRIX_SETTINGS = ("transition", "assume", "noise")
# The checked values of each setting that was given. Their type depends on the setting.
Grid = dict[str, list[Any]]


def combinations(given: object) -> list[dict[str, object]]:
    """Every combination of the values in a mapping such as {"tau": [1, 2], "alpha": 0.1}.

    A list of mappings gives the combinations of each. Text is read as tau=1,2,alpha=0.1.
    """
    items = given.split(",") if isinstance(given, str) else given
    if isinstance(items, Sequence) and items and all(isinstance(item, str) for item in items):
        items = from_texts(items)
    if isinstance(items, Sequence):
        return [combination for item in items for combination in combinations(item)]
    if not isinstance(items, Mapping):
        raise InputError(f'hyperparameters must be such as {{"tau": [0.5, 1]}}, got {given!r}.')
    lists = [
        list(values) if np.iterable(values) and not isinstance(values, str) else [values]
        for values in items.values()
    ]
    if (count := math.prod(map(len, lists))) > MAX_RUNS:
        raise InputError(f"These lists multiply to {count:,} runs; the limit is {MAX_RUNS:,}.")
    return [dict(zip(items, values, strict=True)) for values in itertools.product(*lists)]


def from_texts(items: Sequence[str]) -> dict[str, list[str]]:
    """Reads the items of a comma list. One without a name is another value for the name before."""
    values: dict[str, list[str]] = {}
    name = ""
    for item in items:
        named, _, value = item.rpartition("=")
        if not (name := named.strip() or name):
            raise InputError(f"hyperparameters are written as tau=0.5,alpha=1, got {item}.")
        values.setdefault(name, []).append(value)
    return values


def as_columns(values: Mapping[str, float], taken: Collection[str]) -> dict[str, float]:
    """The entries of a run's record. A name that means something else there gets a prefix."""
    return {f"method_{name}" if name in taken else name: value for name, value in values.items()}


class Option(NamedTuple):
    """How a setting is checked and explained, and whether it takes a list to sweep over."""

    default: object
    parse: checks.Parser
    help: str
    sweeps: bool


def _setting(default: object, parse: checks.Parser, text: str, *, sweeps: bool = False) -> Any:
    option = Option(default, parse, text, sweeps)
    return dataclasses.field(default=default, metadata={"option": option})


def _name_or_object(name: str, value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _noise(name: str, value: object) -> object:
    value = _name_or_object(name, value)
    is_name = isinstance(value, str) and not (is_function(value) or os.path.splitext(value)[1])
    if is_name and value not in NOISE_NAMES:
        raise unknown_name(name, value, [*NOISE_NAMES, "FILE.csv", "module:function"])
    return value


def _pairs(name: str, value: str | Sequence) -> tuple[tuple[int, int], ...]:
    try:
        items = value.split(",") if isinstance(value, str) else value
        pairs = [item.split(":") if isinstance(item, str) else item for item in items]
        return tuple((int(source), int(target)) for source, target in pairs)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be pairs of classes such as 2:7,3:8, got {value}.") from None


@dataclasses.dataclass(frozen=True, eq=False)
class Settings:
    """One run. None means "use the default" before `grid.expand`, and "does not apply" after it."""

    dataset: str | Mapping[str, ArrayLike] = _setting(
        "digits",
        _name_or_object,
        "digits, mnist, fashion_mnist, kmnist, cifar10, cifar100, cifar20 (its superclasses), "
        "tfds:NAME (tfds:NAME#FEATURE picks another class feature), or a FILE.npz with x_train, "
        "y_train, x_test and y_test.",
    )
    train_size: int | None = _setting(
        None, checks.COUNT, "Use only the first so many training rows."
    )
    encoder: str | None = _setting(
        None,
        _name_or_object,
        "Train on the features of this pretrained image model, such as facebook/dinov2-small, or "
        "of the one in this folder.",
    )
    method: MethodLike = _setting(
        "backward_ga",
        _name_or_object,
        "A method's name, such as backward_ga, forward or exclusion; module:attribute for your "
        "own; or auto, which chooses its own training and ignores the settings for it.",
        sweeps=True,
    )
    hyperparameters: Mapping[str, float] | None = _setting(
        None,
        _name_or_object,
        "Values for the method's hyper-parameters, such as tau=0.5,1,alpha=0.1. "
        "Each name gets a column in the results.",
        sweeps=True,
    )
    effort: str | None = _setting(
        None,
        checks.choice(EFFORTS),
        "For method auto on images: high goes on to train a convolutional network from scratch, "
        "which takes minutes to hours, and for --epochs if that is given. Default: normal.",
        sweeps=True,
    )
    loss: str | Callable | None = _setting(
        None,
        _name_or_object,
        "mae, cce, wmae, gce, sl, mse or module:function. Each method has its default, and a "
        "method and loss that do not fit are skipped with a note.",
        sweeps=True,
    )
    transition: ArrayLike | None = _setting(
        "uniform",
        _name_or_object,
        "The matrix that draws the labels, before noise: uniform, perturbed, random, libcll's weak "
        "or strong, a FILE.csv whose row i holds P(label | class i), or a FILE.npy with such a "
        "matrix for each training example.",
        sweeps=True,
    )
    assume: ArrayLike | None = _setting(
        None,
        _name_or_object,
        "The one matrix that the learner assumes: the same choices, true for an oracle, or "
        "measured, which is counted with the true classes. Default: --transition, without noise.",
        sweeps=True,
    )
    noise: ArrayLike | Callable = _setting(
        "symmetric",
        _noise,
        "How labels go wrong: symmetric (to any other), asymmetric (along --noise_pairs), instance "
        "(by the input), candidates (sets of them), human (as in --human_labels), module:function, "
        "or a FILE.csv whose row i holds P(new label | label i), which takes no --noise_rate. A "
        "FILE.npy may hold such a matrix for each training example.",
        sweeps=True,
    )
    noise_rate: float = _setting(
        0.0, checks.SHARE, "The noise rate η: the chance that a label is changed.", sweeps=True
    )
    noise_pairs: tuple[tuple[int, int], ...] | None = _setting(
        None,
        _pairs,
        "For asymmetric noise, pairs such as 2:7,3:8, which turn label 2 into 7 and 3 into 8. "
        "Default: those of Ishiguro et al., for 10 classes.",
    )
    candidate_rate: float | None = _setting(
        0.5,
        checks.SHARE,
        "For the noise candidates, the chance that a wrong class is in an example's candidate set. "
        "The true class is missing from it with chance --noise_rate.",
        sweeps=True,
    )
    human_labels: ArrayLike | None = _setting(
        None,
        _name_or_object,
        "For the noise human, the ordinary labels that people gave, with a column for each person, "
        "in a file as for --labels_file. Each example is labelled as one of them saw it.",
    )
    labels_per_example: int = _setting(
        1,
        checks.COUNT,
        "Labels for each example: drawn without replacement, or the first so many columns of "
        "--labels_file, of which the default is all.",
        sweeps=True,
    )
    labels_file: ArrayLike | None = _setting(
        None,
        _name_or_object,
        "Real labels in place of drawn ones: an .npz, .npy or .csv file with a row of class "
        "numbers for each training example, and −1 for none; or with a mask of the ruled-out "
        "classes.",
    )
    label_shares: str | None = _setting(
        "implied",
        checks.choice(("implied", "observed")),
        "The label shares in the per-class risks: implied by the assumed matrix, or observed.",
        sweeps=True,
    )
    class_shares: tuple[float, ...] | None = _setting(
        None,
        checks.shares,
        "Each class's share, as 0.7,0.2,0.1. Default: equal, unless the labels show otherwise.",
    )
    seed: int = _setting(
        0,
        checks.SEED,
        "Decides the labels, the split, the initialisation and the batches.",
        sweeps=True,
    )
    beta: float | None = _setting(
        0.0, checks.NON_NEGATIVE, "Ascend when a class's risk is below −β.", sweeps=True
    )
    gamma: float | None = _setting(
        1.0, checks.NON_NEGATIVE, "The scale γ of an ascent step.", sweeps=True
    )
    gce_q: float | None = _setting(
        0.7,
        checks.number(float, "above 0 and at most 1", lambda x: 0 < x <= 1),
        "The exponent q of the loss gce.",
        sweeps=True,
    )
    sl_alpha: float | None = _setting(
        None,
        checks.NON_NEGATIVE,
        "The weight α of the cross-entropy in the loss sl. Default: 0.01, and 0.1 on cifar10.",
        sweeps=True,
    )
    sl_a: float | None = _setting(
        -4.0,
        checks.number(float, "a number below 0", lambda x: x < 0),
        "The value A that stands for log 0 in the loss sl.",
        sweeps=True,
    )
    protocol: str | None = _setting(
        None,
        checks.choice(PROTOCOLS),
        f"The paper whose training gives the defaults below: {', '.join(PROTOCOLS)}. Default: "
        "ishiguro, with the rate and the epochs fitted to the rows of data that it did not use.",
    )
    model: str | nn.Module | Callable | None = _setting(
        None,
        _name_or_object,
        "linear, mlp, cnn, exclusion_net, preact_resnet18 or module:Class. Under ishiguro: mlp, "
        "and cnn for colour images.",
        sweeps=True,
    )
    epochs: int | None = _setting(
        None, checks.COUNT, "Passes over the training rows. Under ishiguro: 300."
    )
    batch_size: int | None = _setting(
        None, checks.COUNT, "Rows in a step. Under ishiguro: 256.", sweeps=True
    )
    optimizer: Optimizer | None = _setting(
        None,
        named_or_own(OPTIMIZERS),
        "adam, sgd, momentum (SGD with a momentum of 0.9), or any of optax as module:attribute, "
        "such as optax:adamw. Under ishiguro: adam.",
        sweeps=True,
    )
    learning_rate: float | None = _setting(
        None,
        checks.POSITIVE,
        "The first epoch's rate. Under ishiguro: 1e-4; cnn, 1e-3.",
        sweeps=True,
    )
    schedule: RateSchedule | None = _setting(
        None,
        named_or_own(SCHEDULES),
        f"How the rate falls: {', '.join(SCHEDULES)}; or an optax schedule as module:attribute, "
        "which gives the rate of each step. Under ishiguro: constant. For cnn with no --protocol: "
        "tenth_at_three_quarters.",
        sweeps=True,
    )
    weight_decay: float | None = _setting(
        None,
        checks.NON_NEGATIVE,
        "An L2 penalty, added to the gradient. Under ishiguro: 0.",
        sweeps=True,
    )
    precision: str | None = _setting(
        "float32",
        checks.choice(PRECISIONS),
        "float32, or bfloat16 for those products in training that it makes faster on this device. "
        "Parameters, losses and scores stay in float32.",
        sweeps=True,
    )
    augment: str | Callable | None = _setting(
        None,
        _name_or_object,
        "Changes each training example at random, on the device: none, weak (shift and flip), "
        "strong (also a cutout and AutoAugment), or module:function. Default: none.",
        sweeps=True,
    )
    validation_share: float | None = _setting(
        None,
        checks.SHARE,
        "The share of the training rows that is held out, with its complementary labels. "
        "Default: 0.1.",
    )

    @property
    def assumed(self) -> ArrayLike:
        """`assume`, or its default."""
        return next(
            (each for each in (self.assume, self.transition) if each is not None), "uniform"
        )

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these settings that are not None, by name."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}


OPTIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(Settings)
}


def is_named(value: object, *names: str) -> bool:
    """Whether a value is one of these names. `==` would compare a matrix entry by entry."""
    return isinstance(value, str) and value in names


def is_function(value: object) -> bool:
    """Whether a value is a function, or names one as `module:function`."""
    if isinstance(value, str):
        return re.fullmatch(r"[\w.]+:\w+", value) is not None
    return callable(value)


def parse_grid(given: Mapping[str, object]) -> Grid:
    """Checks keywords or the texts of flags, and gives the values of each one that is set."""
    grid = {}
    for name, value in given.items():
        if name not in OPTIONS:
            raise unknown_name("setting", name, OPTIONS)
        if value is None:
            continue
        option = OPTIONS[name]
        values = _as_list(name, value) if option.sweeps else [value]
        if not values:
            raise InputError(f"{name} is an empty list, which leaves nothing to run.")
        grid[name] = [option.parse(name, item) for item in values]
    if HIGH_EFFORT in grid.get("effort", ()):
        grid.setdefault("method", ["auto"])
    _imply_noises(grid)
    return grid


def _imply_noises(grid: Grid) -> None:
    """Makes a noise the default if its own setting is given, and refuses that beside others."""
    implied = [noise for noise in ("candidates", "human") if NOISE_SETTINGS[noise] in grid]
    for noise in implied:
        if not any(is_named(value, noise) for value in grid.setdefault("noise", implied)):
            raise InputError(f"{NOISE_SETTINGS[noise]} is only for the noise {noise}.")


def _as_list(name: str, value: object) -> list[object]:
    """The values to sweep over, from a comma list, a sequence, an array or a single value."""
    if name == "hyperparameters":
        return list(combinations(value))
    if isinstance(value, str):
        items = [value] if os.path.isfile(value) else value.split(",")
        return [item.strip() for item in items if item.strip()]
    if name in MATRIX_SETTINGS and getattr(value, "ndim", None) == 3:
        # Only the data can tell a matrix for each example from matrices to sweep over.
        return [value]
    if hasattr(value, "ndim"):
        values = list(np.atleast_1d(np.asarray(value)))
    # An optax optimiser is a named tuple.
    elif isinstance(value, Sequence) and not hasattr(value, "update"):
        values = list(value)
    else:
        return [value]
    if name in MATRIX_SETTINGS and values and _is_row_of_numbers(values[0]):
        return [values]
    return values


def _is_row_of_numbers(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, numbers.Number) for item in value)
    return getattr(value, "ndim", None) == 1
