"""A fitted classifier as one file: a zip of JSON and plain arrays, described in the manual.

Reading one imports and runs nothing that the file names: it can only pick built-in parts, and an
encoder, of which only settings and plain weights are ever read.
"""

import dataclasses
import json
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path, check_format
from cll_jax._base.version import __version__
from cll_jax.auto.stored import CUSTOM, describe_predictor, rebuild_predictor
from cll_jax.classifier.assessment import Estimate, Report, Suspect
from cll_jax.inputs.columns import Column
from cll_jax.inputs.encoders.inputs import EmbeddingEncoder
from cll_jax.inputs.encoders.stored import describe_embeddings, rebuild_embeddings
from cll_jax.inputs.preprocessing import ArrayEncoder, Encoder, TableEncoder
from cll_jax.labels.vocabulary import class_array
from cll_jax.methods import registry
from cll_jax.models import MODELS
from cll_jax.training.predictor import Predictor

FORMAT = 2
_DESCRIPTION = "model.json"
_ARRAY_FIELDS = ("centre", "spread", "projection")
_BUILT_IN = {"method": ("auto", *registry.METHODS), "loss": registry.LOSSES, "model": MODELS}


class Contents(NamedTuple):
    """What a model file holds; `settings` are the estimator's parameters."""

    settings: dict[str, Any]
    classes: np.ndarray
    encoder: Encoder | EmbeddingEncoder
    predictor: Predictor
    report: Report


def write_model(path: str | os.PathLike[str], contents: Contents) -> None:
    """Writes atomically, and always the same bytes for the same model."""
    settings, classes, encoder, predictor, report = contents
    about_predictor, arrays = describe_predictor(predictor)
    inputs, input_arrays = _describe_encoder(encoder)
    arrays |= input_arrays
    description = {
        "format": FORMAT,
        "written_by": f"cll_jax {__version__}",
        "classes": classes.tolist(),
        "settings": _built_in_only(settings),
        "inputs": inputs,
        **about_predictor,
        "report": vars(report),
    }
    text = json.dumps(description, indent=1, default=_plain)
    with atomic_path(Path(path).expanduser()) as temporary, zipfile.ZipFile(temporary, "w") as file:
        file.writestr(zipfile.ZipInfo(_DESCRIPTION), text)
        for name, array in arrays.items():
            with file.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_model(
    path: str | os.PathLike[str], model: Any = None, folders: Sequence[str] = ()
) -> Contents:
    """Reads and checks a model file. `model` is needed only if it was the user's own module, and
    `folders` only for encoders that have moved."""
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as file:
            description = json.loads(file.read(_DESCRIPTION))
            check_format(description, FORMAT, path)
            arrays = {}
            for name in (name for name in file.namelist() if name.endswith(".npy")):
                with file.open(name) as member:
                    arrays[name[:-4]] = np.lib.format.read_array(member, allow_pickle=False)
                    member.read()  # reaching the end checks the CRC
        if description["network"]["name"] == CUSTOM and model is None:
            raise InputError(
                f"{path} holds the weights of your own module, {description['network']['class']}, "
                "but no code. Give it again: load(path, model=...), or --model=module:Class."
            )
        return _rebuild(description, arrays, model, folders)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # damage can show as nearly any error of zipfile, JSON or NumPy
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is not a cll_jax model file ({cause}).") from error


def _rebuild(
    description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any, folders: Sequence[str]
) -> Contents:
    classes = class_array(description["classes"])
    base = _rebuild_encoder(description["inputs"], arrays)
    embeddings = rebuild_embeddings(description["inputs"].get("embeddings", ()), arrays, folders)
    encoder = EmbeddingEncoder(base, embeddings) if embeddings else base
    settings = _built_in_only(description["settings"])
    if description["network"]["name"] == CUSTOM:
        settings["model"] = model
    predictor = rebuild_predictor(description, arrays, encoder.example_shape, len(classes), model)
    return Contents(settings, classes, encoder, predictor, _rebuild_report(description["report"]))


def _describe_encoder(
    encoder: Encoder | EmbeddingEncoder,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if isinstance(encoder, EmbeddingEncoder):
        inputs, arrays = _describe_encoder(encoder.base)
        embeddings, own = describe_embeddings(encoder.embeddings)
        return inputs | {"embeddings": embeddings}, arrays | own
    if isinstance(encoder, TableEncoder):
        return {"kind": "table", "columns": [dataclasses.asdict(c) for c in encoder.columns]}, {}
    arrays = {name: a for name in _ARRAY_FIELDS if (a := getattr(encoder, name)) is not None}
    return {"kind": "array", "shape": list(encoder.input_shape)}, arrays


def _rebuild_encoder(inputs: dict[str, Any], arrays: dict[str, np.ndarray]) -> Encoder:
    if inputs["kind"] == "table":
        return TableEncoder(tuple(Column(**_with_tuples(c)) for c in inputs["columns"]))
    shape = tuple(inputs["shape"])
    return ArrayEncoder(shape, arrays["centre"], arrays["spread"], arrays.get("projection"))


def _rebuild_report(stored: dict[str, Any]) -> Report:
    fields = _with_tuples(stored)
    for name in ("accuracy_bound", "wrong_label_bound", "known_accuracy"):
        fields[name] = fields[name] and Estimate(*fields[name])
    return Report(**fields | {"suspects": tuple(Suspect(*row) for row in fields["suspects"])})


def _built_in_only(settings: dict[str, Any]) -> dict[str, Any]:
    kept = dict(settings)
    for name, choices in _BUILT_IN.items():
        value = settings.get(name)
        if value is not None and not (isinstance(value, str) and value in choices):
            kept[name] = CUSTOM
    return kept


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"A model file cannot hold {value!r}; classes must be text or numbers.")
