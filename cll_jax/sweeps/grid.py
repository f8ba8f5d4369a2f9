"""From lists of settings to checked runs. Whatever can be refused is, before anything trains."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.plugins import source_digest
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.methods import registry
from cll_jax.models import MODELS, build_model
from cll_jax.models.adapter import Network
from cll_jax.sweeps.settings import OPTIONS, Settings
from cll_jax.sweeps.simulation import Simulation, validation_size
from cll_jax.training.protocols import training_defaults
from cll_jax.training.step import Program

_log = logging.getLogger("cll_jax")
MAX_RUNS = 100_000
# Method auto chooses its own training, and judges it by cross-fitting over all the rows.
_NOT_FOR_AUTO = (
    *("loss", "beta", "gamma", "gce_q", "sl_alpha", "sl_a", "label_shares", "protocol", "model"),
    *("epochs", "batch_size", "optimizer", "learning_rate", "schedule", "weight_decay"),
    "validation_share",
)


@dataclasses.dataclass(frozen=True, eq=False)
class RunSpec:
    """One run, ready to train.

    `described` is its settings as plain data. `id` also covers the contents of its data, of its
    files and of the user's own functions. A run of method auto has no program.
    """

    settings: Settings
    program: Program | None
    described: dict[str, Any]
    id: str


def check_names(options: Mapping[str, list[Any]]) -> None:
    """Refuses unknown names at once, before a data set is downloaded or read."""
    for method in options.get("method", ()):
        if method != registry.AUTO:
            registry.get_method(method)
    for loss in options.get("loss", ()):
        registry.get_loss(loss)
    for model in options.get("model", ()):
        build_model(model, 2)
    for kind in ("method", "loss", "model"):
        named: dict[str, Any] = {}
        for value in options.get(kind, ()):
            name = _plain(kind, value)
            if named.setdefault(name, value) != value:
                raise InputError(
                    f"Two values of {kind} are both called {name}, so their results could not be "
                    "told apart. Give them different names, or use functools.partial."
                )


def expand(options: Mapping[str, list[Any]], simulation: Simulation) -> list[RunSpec]:
    """Every combination of the options, less repeats and pairs that make no sense."""
    names = [name for name in OPTIONS if name in options]
    count = np.prod([len(options[name]) for name in names], dtype=float)
    if count > MAX_RUNS:
        raise InputError(f"These lists multiply to {count:,.0f} runs; the limit is {MAX_RUNS:,}.")
    dataset = simulation.dataset
    protocol = options.get("protocol", [None])[0]
    # No paper's protocol is for an encoder's features.
    name = "" if "encoder" in options else dataset.name
    defaults = training_defaults(protocol, name, dataset.x_train.shape)
    _check_lone_method(options)
    specs: dict[str, RunSpec] = {}
    skipped: dict[str, None] = {}
    for values in itertools.product(*(options[name] for name in names)):
        settings = Settings(**defaults | dict(zip(names, values, strict=True)))
        method = None if settings.is_auto else registry.get_method(settings.method)
        if method is not None and method.default_loss is not None:
            loss = registry.get_loss(settings.loss or method.default_loss)
            if reason := registry.unusable_loss(method, loss):
                skipped[reason] = None
                continue
        spec = _specify(_completed(settings), simulation)
        specs.setdefault(spec.id, spec)
    if not specs:
        raise InputError(next(iter(skipped)))
    for reason in skipped:
        _log.warning("Skipped: %s", reason)
    return list(specs.values())


def _check_lone_method(options: Mapping[str, list[Any]]) -> None:
    """Beside other methods, a setting that one has no use for is simply meant for the others."""
    if len(options.get("method", ())) != 1:
        return
    (method,) = options["method"]
    is_auto = method == registry.AUTO
    if "loss" in options and (is_auto or registry.get_method(method).default_loss is None):
        raise registry.takes_no_loss(registry.name_of(method))
    if is_auto and (unused := [name for name in _NOT_FOR_AUTO if name in options]):
        _log.warning("Method auto chooses its own training, and ignores %s.", ", ".join(unused))


def _completed(settings: Settings) -> Settings:
    """Fills the defaults that depend on other settings, and blanks the settings with no effect."""
    changes = dict.fromkeys(_NOT_FOR_AUTO) if settings.is_auto else _method_changes(settings)
    changes["assume"] = settings.assumed
    if settings.noise != "asymmetric":
        changes["noise_pairs"] = None
    if settings.labels_file is not None:
        if settings.noise_rate or not settings.is_named("transition", "uniform"):
            raise InputError("Labels from a file are not drawn: leave out transition and noise.")
        if settings.is_named("assume", "true"):
            raise InputError("Labels from a file have no true matrix to assume.")
        changes["transition"] = None
    return dataclasses.replace(settings, **changes)


def _method_changes(settings: Settings) -> dict[str, Any]:
    method = registry.get_method(settings.method)
    loss = method.default_loss and (settings.loss or method.default_loss)
    loss_name = loss and registry.name_of(loss)
    changes: dict[str, Any] = {"loss": loss}
    if not method.ascends:
        changes |= {"beta": None, "gamma": None}
    if loss_name != "gce":
        changes["gce_q"] = None
    if loss_name != "sl":
        changes |= {"sl_alpha": None, "sl_a": None}
    return changes


def _specify(settings: Settings, simulation: Simulation) -> RunSpec:
    dataset = simulation.dataset
    rows, size = len(dataset.y_train), dataset.num_classes
    if settings.labels_file is not None:
        labelling = simulation.labels(settings)
    elif settings.labels_per_example >= size:
        raise InputError(f"With {size} classes, labels_per_example is at most {size - 1}.")
    else:
        labelling = simulation.transition(settings)
    told = simulation.assumptions(settings)
    settings = dataclasses.replace(settings, dataset=dataset.name)
    program, definitions = None, []
    if not settings.is_auto:
        has_images = dataset.x_train.ndim == 4 and dataset.x_train.dtype == np.uint8
        method, loss = registry.method_and_loss(settings.method, settings.loss, told, has_images)
        module = build_model(settings.model, size)
        batch_size = min(settings.batch_size, rows - validation_size(settings, rows))
        settings = dataclasses.replace(settings, batch_size=batch_size)
        program = Program(Network(module), method, loss, settings.optimizer, batch_size)
        definitions = [
            registry.user_definition("loss", settings.loss),
            registry.user_definition("method", settings.method),
            None if type(module) in MODELS.values() else type(module),
        ]
    elif jax.process_count() > 1:
        raise InputError("Method auto runs in one process. Give it a command of its own.")
    described = {name: _plain(name, getattr(settings, name)) for name in OPTIONS}
    if isinstance(dataset, EmbeddedDataset):
        described["encoder_revision"] = dataset.encoder.revision
    identity = digest(
        # Without the unset ones, so that a new optional setting leaves stored runs valid.
        {name: value for name, value in described.items() if value is not None},
        dataset.fingerprint,
        # Rounded, as the last bits of a product differ between machines.
        [np.round(array.astype(float), 5) for array in (labelling, told.t_hat)],
        [source_digest(definition) for definition in definitions if definition],
    )
    return RunSpec(settings, program, described, identity)


def _plain(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if name in ("transition", "assume"):
        return f"matrix {digest(np.asarray(value, np.float32))[:6]}"
    if isinstance(value, tuple):
        return np.asarray(value).tolist()
    if name == "model" and not isinstance(value, type) and dataclasses.is_dataclass(value):
        fields = [f.name for f in dataclasses.fields(value) if f.name not in ("parent", "name")]
        items = [getattr(value, field) for field in fields]
        shown = [registry.name_of(item) if callable(item) else repr(item) for item in items]
        return f"{type(value).__name__}({', '.join(shown)})"
    return registry.name_of(value)
