"""Each paper's way of training, and defaults for data that no paper used.

The command line's help is made from these names, so this module imports no JAX.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from cll_jax._base import checks
from cll_jax._base.errors import unknown_name

PAPER_DATASETS = ("mnist", "fashion_mnist", "kmnist", "cifar10")
_PAPER_ROWS = 60_000
# Ishiguro chooses among five rates. On CIFAR-10, validation prefers this one to the MLP's.
_CNN_RATE = 1e-3
# At that rate the network never settles, and validation prefers a lower one at the end.
_CNN_SCHEDULE = "tenth_at_three_quarters"

HIGH_EFFORT = "high"
EFFORTS = ("normal", HIGH_EFFORT)

OPTIMIZERS = ("adam", "sgd", "momentum")
PRECISIONS = ("float32", "bfloat16")
# The validation figures that can choose a learning rate.
CRITERIA = ("loss", "hit_rate", "brier")

# Each maps the share of the epochs that are done to a factor on the learning rate.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "halve_each_quarter": lambda done: 0.5 ** np.floor(4 * done),
    "tenth_at_three_quarters": lambda done: 0.1 ** np.digitize(done, [0.75]),
    "tenth_at_half_and_three_quarters": lambda done: 0.1 ** np.digitize(done, [0.5, 0.75]),
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
}

_ISHIGURO = {
    "optimizer": "adam",
    "learning_rate": 1e-4,
    "schedule": "constant",
    "epochs": 300,
    "batch_size": 256,
    "weight_decay": 0.0,
    "validation_share": 0.1,
}
PROTOCOLS: dict[str, dict[str, Any]] = {
    "ishiguro": _ISHIGURO,
    "exclusion": _ISHIGURO
    | {
        "model": "exclusion_net",
        "optimizer": "sgd",
        "learning_rate": 0.1,
        "schedule": "halve_each_quarter",
        "epochs": 200,
        "batch_size": 64,
    },
    "pocr": _ISHIGURO
    | {
        "model": "preact_resnet18",
        "optimizer": "momentum",
        "learning_rate": 0.1,
        "schedule": "tenth_at_half_and_three_quarters",
        "epochs": 200,
        "batch_size": 64,
        "weight_decay": 1e-4,
    },
}


def named_or_own(names: Collection[str]) -> checks.Parser:
    """A parser of an optimiser or a schedule: one of these names, or else the user's own."""

    def parse(setting: str, value: object) -> object:
        if isinstance(value, str) and value not in names and ":" not in value:
            raise unknown_name(setting, value, [*names, "module:attribute"])
        return value

    return parse


def training_defaults(
    protocol: str | None, dataset: str, shape: tuple[int, ...], model: object = None
) -> dict[str, Any]:
    """The defaults for training inputs of `shape`. They never depend on the method.

    Without a protocol, other data gets Ishiguro's with rate × steps kept near the paper's: a
    higher rate for fewer rows, and fewer epochs for more. Unless the protocol is named, the
    convolutional network's rate also falls for the last quarter.
    """
    rows, *example = shape
    name = dataset.removeprefix("tfds:")
    # The convolutional network halves each side three times.
    colour_images = len(example) == 3 and example[2] > 1 and min(example[:2]) >= 8
    usual = "cnn" if colour_images else "mlp"
    defaults = {"model": usual, "sl_alpha": 0.1 if name == "cifar10" else 0.01}
    if protocol is not None and protocol != "ishiguro":
        return defaults | PROTOCOLS[protocol] | {"protocol": protocol}
    is_cnn = (model or usual) == "cnn"
    least_rate = _CNN_RATE if is_cnn else 1e-4
    defaults |= _ISHIGURO | ({"schedule": _CNN_SCHEDULE} if is_cnn and protocol is None else {})
    if protocol is not None or name in PAPER_DATASETS:
        return defaults | {"protocol": "ishiguro", "learning_rate": least_rate}
    exact_rate = np.clip(1e-4 * _PAPER_ROWS / rows, least_rate, 3e-3)
    rate = float(f"{exact_rate:.0e}")  # One significant digit is kept.
    epochs = int(np.clip(300 * _PAPER_ROWS // rows, 10, 300))
    return defaults | {"learning_rate": rate, "epochs": epochs}


def selection_criterion(protocol: str | None) -> str:
    """The validation figure whose lowest value picks an epoch or a learning rate."""
    return "validation_hit_rate" if protocol == "exclusion" else "validation_loss"


def learning_rates(schedule: str, first: float, epochs: int) -> np.ndarray:
    """The [epochs] rates. A schedule keeps its shape when the run is shortened."""
    return first * SCHEDULES[schedule](np.arange(epochs) / epochs)
