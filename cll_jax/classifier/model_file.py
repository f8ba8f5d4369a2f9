"""A fitted classifier as one file: a zip archive of JSON and plain arrays.

Reading one imports and runs nothing that the file names. It can only pick built-in parts, and an
encoder, of which only settings and plain weights are ever read. The manual describes the format.
"""

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cll_jax._base.arrays import Arrays, Json, read_arrays, write_arrays
from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path, check_format
from cll_jax._base.version import __version__
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.stored import CUSTOM, describe_predictor, rebuild_predictor
from cll_jax.classifier import own_decoder
from cll_jax.classifier.copies import GRIDS, Taught
from cll_jax.classifier.fitted import FittedModel
from cll_jax.classifier.stored_report import rebuild_report
from cll_jax.classifier.types import FileName, ModelLike
from cll_jax.inputs.encoders.choice import encoder_names
from cll_jax.inputs.stored import describe_preprocessor, rebuild_preprocessor
from cll_jax.labels.vocabulary import class_array
from cll_jax.methods import registry
from cll_jax.models import MODELS
from cll_jax.training.protocols import OPTIMIZERS, SCHEDULES

FORMAT = 5
_DESCRIPTION = "model.json"
_TAUGHT_ARRAYS = ("keys", "predictions", "confidence")
_BUILT_IN = {
    "method": (registry.AUTO, *registry.METHODS),
    "loss": registry.LOSSES,
    "model": MODELS,
    "optimizer": OPTIMIZERS,
    "schedule": SCHEDULES,
}


def write_model(path: FileName, fitted: FittedModel, settings: Mapping[str, object]) -> None:
    """Writes the file atomically. `settings` are the estimator's parameters."""
    content = to_bytes(fitted, settings)
    with atomic_path(Path(path).expanduser()) as temporary:
        temporary.write_bytes(content)


def read_model(
    path: FileName,
    model: ModelLike | None = None,
    encoder: FileName | Sequence[FileName] | None = None,
    method: registry.MethodLike | None = None,
) -> tuple[FittedModel, Json]:
    """Reads and checks a file, and returns the model and the estimator's parameters.

    `model` is needed only if the network was the user's own, `encoder` only if an encoder's folder
    has moved, and `method` only if it was the user's own and has a `decode`.
    """
    return _read(Path(path).expanduser(), str(path), model, encoder_names(encoder), method)


def to_bytes(fitted: FittedModel, settings: Mapping[str, object]) -> bytes:
    """The content of a model file, which is always the same for the same model."""
    inputs, input_arrays = describe_preprocessor(fitted.preprocessor)
    predictor, decoder, decoder_arrays = own_decoder.detach(fitted.predictor)
    network, network_arrays = describe_predictor(predictor)
    noise, noise_arrays = fitted.noise.describe() if fitted.noise else (None, {})
    taught = fitted.taught._asdict() if fitted.taught else {}
    arrays = network_arrays | decoder_arrays | input_arrays | noise_arrays
    arrays |= {f"taught/{name}": taught.pop(name) for name in _TAUGHT_ARRAYS if fitted.taught}
    description = {
        "format": FORMAT,
        "written_by": f"cll_jax {__version__}",
        "classes": fitted.classes.tolist(),
        "settings": _without_code(settings),
        "inputs": inputs,
        "has_feature_names": fitted.has_feature_names,
        **network,
        **decoder,
        "noise": noise,
        "taught": taught or None,
        "report": dataclasses.asdict(fitted.report),
    }
    if part := _part_that_is_not_finite(description, arrays):
        raise InputError(f"The model cannot be stored, since {part} holds NaN or infinity.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        text = json.dumps(description, indent=1, default=_as_json)
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), text)
        write_arrays(archive, arrays)
    return content.getvalue()


def from_bytes(
    content: bytes, model: ModelLike | None = None, method: registry.MethodLike | None = None
) -> FittedModel:
    """Reads and checks the result of `to_bytes`."""
    fitted, _ = _read(io.BytesIO(content), "The pickled model", model, (), method)
    return fitted


def _read(
    file: Path | io.BytesIO,
    name: str,
    model: ModelLike | None,
    encoder_folders: Sequence[str],
    method: registry.MethodLike | None,
) -> tuple[FittedModel, Json]:
    try:
        with zipfile.ZipFile(file) as archive:
            description = json.loads(archive.read(_DESCRIPTION))
            check_format(description, FORMAT, name)
            arrays = read_arrays(archive)
        if part := _part_that_is_not_finite(description, arrays):
            raise ValueError(f"{part} holds NaN or infinity")
        settings, network = _without_code(description["settings"]), description["network"]
        if network["name"] == CUSTOM:
            if model is None:
                raise InputError(
                    f"{name} holds the weights of your own module, {network['class']}, but no "
                    "code. Give it again: load(path, model=...), or --model=module:Class."
                )
            settings["model"] = model
        if description["decoder"] != CUSTOM:
            return _rebuild(description, arrays, model, encoder_folders), settings
        own = description["own_method"]
        if method is None:
            raise InputError(
                f"{name} predicts by the decode of your own method, {own['name']}, but holds no "
                "code. Give it again: load(path, method=...), or --method=module:attribute."
            )
        fitted = _rebuild(description | {"decoder": None}, arrays, model, encoder_folders)
        predictor = own_decoder.attach(fitted.predictor, own, arrays, method)
        return fitted._replace(predictor=predictor), settings | {"method": method}
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except Exception as error:  # Damage can show as nearly any error of zipfile, JSON or NumPy.
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{name} is damaged, or is not a cll_jax model file ({cause}).") from error


def _rebuild(
    description: Json, arrays: Arrays, model: ModelLike | None, encoder_folders: Sequence[str]
) -> FittedModel:
    classes = class_array(description["classes"])
    preprocessor = rebuild_preprocessor(description["inputs"], arrays, encoder_folders)
    shape = preprocessor.example_shape
    return FittedModel(
        classes,
        preprocessor,
        rebuild_predictor(description, arrays, shape, len(classes), model),
        rebuild_report(description["report"]),
        # In formats 1 and 2, every table had feature names.
        description.get("has_feature_names", bool(preprocessor.columns)),
        LabelNoise.rebuild(noise, arrays) if (noise := description.get("noise")) else None,
        _rebuild_taught(description.get("taught"), arrays, len(classes)),
    )


def _rebuild_taught(fields: Json | None, arrays: Arrays, classes: int) -> Taught | None:
    if fields is None:
        return None
    parts: Json = fields | {name: arrays[f"taught/{name}"] for name in _TAUGHT_ARRAYS}
    taught = Taught(**parts)
    shape = len(taught.predictions), GRIDS if taught.width else 1
    fits = taught.keys.shape == shape and taught.confidence.shape == shape[:1]
    if not (fits and np.isin(taught.predictions, range(-1, classes)).all()):
        raise ValueError("its digests of the training rows do not fit each other")
    return taught


def _part_that_is_not_finite(description: Json, arrays: Arrays) -> str | None:
    """Names a part that predictions depend on and that holds NaN or infinity, if there is one."""
    parts = {**description, **arrays}
    for name in ("classes", "settings", "report"):
        del parts[name]
    return next((repr(name) for name, part in parts.items() if not _is_finite(part)), None)


def _is_finite(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    if isinstance(value, np.ndarray):
        return bool(np.isfinite(value).all())
    return not isinstance(value, float) or math.isfinite(value)


def _without_code(settings: Mapping[str, object]) -> Json:
    """Replaces each of the user's own objects by a word, so that a file never names code."""
    kept = dict(settings)
    for name, built_in in _BUILT_IN.items():
        value = settings.get(name)
        if value is not None and not (isinstance(value, str) and value in built_in):
            kept[name] = CUSTOM
    return kept


def _as_json(value: object) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    raise InputError(
        f"A model file cannot hold {value!r}. Classes and columns' names must be text or numbers."
    )
