"""The settings of a run: one table serves the flags, `sweep`'s keywords and results.json."""

# ruff: noqa: RUF009 (`_option` only wraps `dataclasses.field`)

import dataclasses
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cll_jax._base import checks
from cll_jax._base.errors import InputError, unknown_name
from cll_jax.methods.registry import AUTO
from cll_jax.training.protocols import PROTOCOLS, SCHEDULES
from cll_jax.training.step import OPTIMIZERS


def _name_or_object(name: str, value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _pairs(name: str, value: Any) -> tuple[tuple[int, int], ...]:
    try:
        items = [pair.split(":") for pair in value.split(",")] if isinstance(value, str) else value
        return tuple((int(source), int(target)) for source, target in items)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be pairs of classes such as 2:7,3:8, got {value}.") from None


def _option(default: Any, parse: checks.Parser, text: str, *, sweeps: bool = False) -> Any:
    return dataclasses.field(
        default=default, metadata={"parse": parse, "help": text, "sweeps": sweeps}
    )


@dataclasses.dataclass(frozen=True)
class Settings:
    """One run. None is "use the default" before `grid.expand`, and "does not apply" after it."""

    dataset: Any = _option(
        "digits",
        _name_or_object,
        "digits, mnist, fashion_mnist, kmnist, cifar10, tfds:NAME or FILE.npz.",
    )
    train_size: int | None = _option(
        None, checks.COUNT, "Use only the first so many training rows."
    )
    encoder: Any = _option(
        None,
        _name_or_object,
        "Train on the features of this pretrained image model, such as facebook/dinov2-small.",
    )
    method: Any = _option(
        "backward_ga", _name_or_object, "auto, a method's name, or module:function.", sweeps=True
    )
    loss: Any = _option(
        None,
        _name_or_object,
        "mae, cce, wmae, gce, sl, mse or module:function; each method has its default.",
        sweeps=True,
    )
    transition: Any = _option(
        "uniform",
        _name_or_object,
        "The matrix that draws the labels, before noise: uniform, perturbed, random, weak, strong "
        "or FILE.csv.",
        sweeps=True,
    )
    assume: Any = _option(
        None,
        _name_or_object,
        "The learner's matrix: the same names, or true for an oracle. It is perturbed with "
        "--transition=perturbed, and otherwise uniform.",
        sweeps=True,
    )
    noise: str = _option(
        "symmetric",
        checks.choice(("symmetric", "asymmetric")),
        "symmetric or asymmetric.",
        sweeps=True,
    )
    noise_rate: float = _option(0.0, checks.SHARE, "The noise rate η.", sweeps=True)
    noise_pairs: Any = _option(
        None, _pairs, "Pairs such as 2:7,3:8 for asymmetric noise; the paper's for 10 classes."
    )
    labels_per_example: int = _option(1, checks.COUNT, "Labels for each example.", sweeps=True)
    labels_file: str | None = _option(
        None, _name_or_object, "Real labels in place of drawn ones: an .npz, .npy or .csv file."
    )
    label_shares: str = _option(
        "implied",
        checks.choice(("implied", "observed")),
        "The label shares in the per-class risks: implied or observed.",
        sweeps=True,
    )
    class_shares: Any = _option(None, checks.shares, "Each class's share, if they are not equal.")
    seed: int = _option(
        0,
        checks.SEED,
        "Decides the labels, the split, the initialisation and the batches.",
        sweeps=True,
    )
    beta: Any = _option(0.0, checks.NON_NEGATIVE, "Ascend when a risk is below −β.", sweeps=True)
    gamma: Any = _option(1.0, checks.NON_NEGATIVE, "The scale γ of an ascent step.", sweeps=True)
    gce_q: Any = _option(
        0.7,
        checks.number(float, "above 0 and at most 1", lambda x: 0 < x <= 1),
        "GCE's q.",
        sweeps=True,
    )
    sl_alpha: Any = _option(
        None, checks.NON_NEGATIVE, "SL's α: 0.01, and 0.1 on cifar10.", sweeps=True
    )
    sl_a: Any = _option(
        -4.0, checks.number(float, "a number below 0", lambda x: x < 0), "SL's A.", sweeps=True
    )
    protocol: Any = _option(
        None, checks.choice(PROTOCOLS), f"A paper's defaults for training: {', '.join(PROTOCOLS)}."
    )
    model: Any = _option(
        None,
        _name_or_object,
        "linear, mlp, cnn, exclusion_net, preact_resnet18 or module:Class.",
        sweeps=True,
    )
    epochs: Any = _option(None, checks.COUNT, "Passes over the training rows.")
    batch_size: Any = _option(None, checks.COUNT, "Rows in a step.", sweeps=True)
    optimizer: Any = _option(
        None, checks.choice(OPTIMIZERS), f"{', '.join(OPTIMIZERS)}.", sweeps=True
    )
    learning_rate: Any = _option(None, checks.POSITIVE, "The first epoch's rate.", sweeps=True)
    schedule: Any = _option(None, checks.choice(SCHEDULES), f"{', '.join(SCHEDULES)}.", sweeps=True)
    weight_decay: Any = _option(
        None, checks.NON_NEGATIVE, "L2, added to the gradient.", sweeps=True
    )
    validation_share: Any = _option(
        None, checks.SHARE, "The share of training rows held out with their complementary labels."
    )

    def is_named(self, setting: str, name: str) -> bool:
        """Whether a setting that may also hold a matrix has this name."""
        value = getattr(self, setting)
        return isinstance(value, str) and value == name

    @property
    def is_auto(self) -> bool:
        return self.is_named("method", AUTO)

    @property
    def assumed(self) -> Any:
        """`assume`, or its default."""
        if self.assume is not None:
            return self.assume
        return "perturbed" if self.is_named("transition", "perturbed") else "uniform"


OPTIONS = {field.name: field for field in dataclasses.fields(Settings)}


def parse_options(options: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Checks keywords or flags' texts; gives the list of values of each one that is set."""
    parsed = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise unknown_name("setting", name, OPTIONS)
        if value is None:
            continue
        option = OPTIONS[name].metadata
        values = _listed(name, value) if option["sweeps"] else [value]
        if not values:
            raise InputError(f"{name} is an empty list, which leaves nothing to run.")
        parsed[name] = [option["parse"](name, item) for item in values]
    return parsed


def _listed(name: str, value: Any) -> list[Any]:
    if isinstance(value, str):
        items = [value] if os.path.isfile(value) else value.split(",")
        return [item.strip() for item in items if item.strip()]
    if hasattr(value, "ndim"):
        value = np.atleast_1d(value)
    elif not isinstance(value, Sequence):
        return [value]
    is_one_matrix = (
        name in ("transition", "assume")
        and len(value)
        and np.ndim(value[0]) == 1
        and isinstance(value[0][0], numbers.Number)
    )
    return [value] if is_one_matrix else list(value)
