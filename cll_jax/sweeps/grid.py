"""From lists of settings to checked runs. Bad settings are refused before anything trains."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.methods import Method, registry
from cll_jax.models import build_model
from cll_jax.models.building import weights_digest
from cll_jax.sweeps.kinds import RunKind, kind_of
from cll_jax.sweeps.labelling import Labelling
from cll_jax.sweeps.labelling.labellers import MatrixLabeller
from cll_jax.sweeps.records import NOT_SETTINGS, Record
from cll_jax.sweeps.settings import (
    MATRIX_SETTINGS,
    MAX_RUNS,
    OPTIONS,
    Grid,
    Settings,
    as_columns,
    is_function,
    is_named,
)
from cll_jax.training import optimizers
from cll_jax.training.protocols import HIGH_EFFORT, training_defaults

# A record may hold these, which no hyper-parameter's column must replace.
_ENTRIES = {
    *OPTIONS,
    *NOT_SETTINGS,
    "encoder_revision",
    "encoder_precision",
    "auto_version",
    "code",
}

_log = logging.getLogger("cll_jax")


class RunSpec(NamedTuple):
    """One run, ready to train.

    Attributes:
        described: The settings as JSON data.
        id: A hash of those, and of the contents of the data, the files and the user's own code.
    """

    settings: Settings
    kind: RunKind
    described: Record
    id: str


def specify(settings: Settings, kind: RunKind, simulation: Labelling) -> RunSpec:
    """Identifies a run whose settings are complete. Stored runs depend on every part of the id."""
    dataset, labeller = simulation.dataset, simulation.labeller(settings)
    # One matrix and the seed decide their labels. Any other noise is known by the labels it gave.
    labelling = (
        labeller.true_matrix() if isinstance(labeller, MatrixLabeller) else kind.labels(settings)
    )
    t_hat = simulation.assumptions(settings).t_hat
    described = _described(settings, kind, simulation)
    # Unset settings are left out, so that adding an optional one leaves stored runs valid. So is
    # float32, which was the only precision of the first runs.
    identifying = {name: value for name, value in described.items() if value is not None}
    if settings.precision == "float32":
        del identifying["precision"]
    identity = digest(
        identifying,
        dataset.fingerprint,
        # The arrays are rounded, as the last bits of a product differ between machines.
        [np.round(np.asarray(array, float), 5) for array in (labelling, t_hat)],
        kind.code_digests(settings),
    )
    described |= as_columns(described.pop("hyperparameters") or {}, _ENTRIES)
    described["code"] = kind.code(settings)
    return RunSpec(settings, kind, described, identity)


def recorded_name(value: object) -> str:
    """The name of a method, a loss or a model. A module's name includes its fields or weights."""
    if weights := weights_digest(value):
        return f"{type(value).__name__} {weights[:6]}"
    if isinstance(value, type | Method) or not dataclasses.is_dataclass(value):
        return registry.name_of(value)
    names = [field.name for field in dataclasses.fields(value)]
    fields = [getattr(value, name) for name in names if name not in ("parent", "name")]
    shown = [registry.name_of(field) if callable(field) else repr(field) for field in fields]
    return f"{type(value).__name__}({', '.join(shown)})"


def _described(settings: Settings, kind: RunKind, simulation: Labelling) -> Record:
    dataset = simulation.dataset
    recorded = simulation.labeller(settings).recorded | kind.recorded(settings)
    described: Record = {}
    for name in OPTIONS:
        value = dataset.name if name == "dataset" else getattr(settings, name)
        if name in recorded:
            described[name] = recorded[name]
        elif value is None or isinstance(value, str | int | float | dict):
            described[name] = value
        elif name in MATRIX_SETTINGS and not callable(value):
            described[name] = f"matrix {digest(np.asarray(value, np.float32))[:6]}"
        elif isinstance(value, tuple):
            described[name] = np.asarray(value).tolist()
        else:
            described[name] = recorded_name(value)
    if isinstance(dataset, EmbeddedDataset):
        described["encoder_revision"] = dataset.encoder.revision
    return described


def check_grid(grid: Grid) -> None:
    """Refuses what it can at once, before a data set is downloaded or read."""
    count = math.prod(len(values) for values in grid.values())
    if count > MAX_RUNS:
        raise InputError(f"These lists multiply to {count:,} runs; the limit is {MAX_RUNS:,}.")
    for loss in grid.get("loss", ()):
        registry.get_loss(loss)
    for model in grid.get("model", ()):
        build_model(model, 2)
    for augment in grid.get("augment", ()):
        registry.get_augmentation(augment)
    for method in grid.get("method", ()):
        kind_of(method).check_method(method, grid)
    if HIGH_EFFORT in grid.get("effort", ()) and not any(
        is_named(method, registry.AUTO) for method in grid["method"]
    ):
        raise registry.takes_no_effort()
    for setting in ("method", "loss", "model", "augment"):
        _check_distinct_names(setting, grid.get(setting, []))
    _check_distinct_names("noise", list(filter(is_function, grid.get("noise", []))))
    _check_hyperparameters(grid)
    _check_optimizers(grid)


def expand(
    grid: Grid, simulation: Labelling, kinds: Mapping[type[RunKind], RunKind]
) -> list[RunSpec]:
    """Every combination of the values, less repeats and pairs that make no sense."""
    dataset, grid = simulation.dataset, simulation.unstacked(grid)
    (protocol,) = grid.get("protocol", [None])
    # No paper's protocol was made for an encoder's features.
    known_as = "" if "encoder" in grid else dataset.name
    names = [name for name in OPTIONS if name in grid]
    specs: dict[str, RunSpec] = {}
    skipped = []
    for values in itertools.product(*(grid[name] for name in names)):
        given = dict(zip(names, values, strict=True))
        # The effort only chooses the kind of run, so no other kind's id depends on it.
        kind = kinds[kind_of(given.get("method"), given.pop("effort", None))]
        defaults = training_defaults(protocol, known_as, dataset.x_train.shape, given.get("model"))
        settings = Settings(**kind.defaults(defaults) | given)
        if reason := kind.reason_to_skip(settings):
            skipped.append(reason)
            continue
        settings = kind.complete(simulation.complete(settings, grid))
        spec = specify(settings, kind, simulation)
        specs.setdefault(spec.id, spec)
    if not specs:
        raise InputError(skipped[0])
    # Each pair is met again for every value of the other settings.
    for reason in dict.fromkeys(skipped):
        _log.warning("Skipped: %s", reason)
    return list(specs.values())


def _check_hyperparameters(grid: Grid) -> None:
    """Each name has to belong to some method of the sweep. The others ignore it."""
    methods = [method for method in grid.get("method", ()) if not is_named(method, registry.AUTO)]
    names = dict.fromkeys(name for values in grid.get("hyperparameters", ()) for name in values)
    registry.check_hyperparameter_names(names, map(registry.get_method, methods))


def _check_optimizers(grid: Grid) -> None:
    """Refuses a rate or a schedule that was given, and that every run would overrule."""
    given = {name: grid.get(name, [None]) for name in ("optimizer", "schedule")}
    overruled = [
        optimizers.overruled_settings(*pair) for pair in itertools.product(*given.values())
    ]
    for setting in grid:
        if all(setting in settings for settings, _ in overruled):
            raise InputError(overruled[0][1])
    for setting, values in given.items():
        _check_distinct_names(setting, [x for x in values if not optimizers.is_anonymous(x)])


def _check_distinct_names(setting: str, values: list[object]) -> None:
    by_name: dict[str, object] = {}
    for value in values:
        name = recorded_name(value)
        if by_name.setdefault(name, value) != value:
            raise InputError(
                f"Two values of {setting} are both called {name}, so their results could not be "
                "told apart. Give them different names, or use functools.partial."
            )
