"""A run as it is recorded: its settings as plain data, and the id that they give it."""

import dataclasses
from typing import NamedTuple

import numpy as np

from cll_jax._base.digests import digest
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.methods import Method, registry
from cll_jax.models.building import weights_digest
from cll_jax.sweeps.hyperparameters import as_columns
from cll_jax.sweeps.kinds import RunKind
from cll_jax.sweeps.records import NOT_SETTINGS, Record
from cll_jax.sweeps.settings import MATRIX_SETTINGS, OPTIONS, Settings
from cll_jax.sweeps.simulation import Simulation
from cll_jax.sweeps.simulation.labellers import ByClass

# A record may hold these, which no hyper-parameter's column must replace.
_ENTRIES = {*OPTIONS, *NOT_SETTINGS, "encoder_revision", "encoder_precision", "auto_version"}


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


def specify(settings: Settings, kind: RunKind, simulation: Simulation) -> RunSpec:
    """Identifies a run whose settings are complete. Stored runs depend on every part of the id."""
    dataset, labeller = simulation.dataset, simulation.labeller(settings)
    # One matrix and the seed decide their labels. Any other noise is known by the labels it gave.
    labelling = labeller.true_matrix() if isinstance(labeller, ByClass) else kind.labels(settings)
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


def _described(settings: Settings, kind: RunKind, simulation: Simulation) -> Record:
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
