"""A fitted classifier as one file: a zip archive of JSON and plain arrays.

Reading one imports and runs nothing that the file names. It can only pick built-in parts, and an
encoder, of which only settings and plain weights are ever read. The manual describes the format.
"""

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cll_jax._base.arrays import Arrays, Json, read_arrays, write_arrays
from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path, check_format
from cll_jax._base.version import __version__
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.stored import CUSTOM, by_path, describe_predictor, filled, rebuild_predictor
from cll_jax.classifier.copies import GRIDS, TrainingRows
from cll_jax.classifier.figures import (
    ClassEstimate,
    ClassScore,
    ColumnEffect,
    Confusion,
    Estimate,
    Source,
    Suspect,
    Threshold,
)
from cll_jax.classifier.fitted import FileName, FittedModel, ModelLike
from cll_jax.classifier.intervals import with_random_mistakes
from cll_jax.classifier.report import Report, plain_tally, why_not_measured
from cll_jax.inputs.encoders.choice import encoder_names
from cll_jax.inputs.stored import describe_preprocessor, rebuild_preprocessor
from cll_jax.labels.vocabulary import class_array
from cll_jax.methods import Method, registry
from cll_jax.methods.contract import logits_as_scores
from cll_jax.models import MODELS
from cll_jax.serving.guards import Reach
from cll_jax.training.predictor import Predictor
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
    "augment": ("none", "weak", "strong"),
}

_DECODER_FOLDER = "own_method"

_ESTIMATES = (
    "accuracy",
    "accuracy_bound",
    "wrong_label_bound",
    "known_accuracy",
    "accuracy_in_asking",
)
_RECORDS: dict[str, Callable[..., object]] = {
    "suspects": Suspect,
    "class_scores": ClassScore,
    "class_estimates": lambda name, *both: ClassEstimate(name, *(f and Estimate(*f) for f in both)),
    "confusions": Confusion,
    "sources": Source,
    "column_effects": ColumnEffect,
    "thresholds": lambda least, coverage, accuracy: Threshold(least, coverage, Estimate(*accuracy)),
}
_UNTESTED = (
    "This report was stored by an earlier release. It assumes that the labels were picked at "
    "random and that no row is a copy of another, and has hardly tested that."
)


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
    predictor, decoder, decoder_arrays = _detach_decoder(fitted.predictor)
    network, network_arrays = describe_predictor(predictor)
    noise, noise_arrays = fitted.noise.describe() if fitted.noise else (None, {})
    taught = fitted.taught._asdict() if fitted.taught else {}
    arrays = network_arrays | decoder_arrays | input_arrays | noise_arrays
    arrays |= {f"taught/{name}": taught.pop(name) for name in _TAUGHT_ARRAYS if fitted.taught}
    arrays |= fitted.reach.arrays() if fitted.reach else {}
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
        predictor = _attach_decoder(fitted.predictor, own, arrays, method)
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
        Reach.stored(arrays, shape),
    )


def _rebuild_taught(fields: Json | None, arrays: Arrays, classes: int) -> TrainingRows | None:
    if fields is None:
        return None
    parts: Json = fields | {name: arrays[f"taught/{name}"] for name in _TAUGHT_ARRAYS}
    taught = TrainingRows(**parts)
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


def _detach_decoder(predictor: Predictor) -> tuple[Predictor, Json, Arrays]:
    """The predictor without a user's method, and what a file keeps of that method."""
    method = predictor.decoder
    if isinstance(method, str):
        return predictor, {}, {}
    bare = dataclasses.replace(
        predictor, decoder=None, weights=predictor.weights | {"method": None}
    )
    if method is None:
        return bare, {}, {}
    own = {"name": method.name, "hyperparameters": dict(predictor.assumptions.hyperparameters)}
    arrays = by_path({"params": predictor.weights["method"]}, _DECODER_FOLDER)
    return bare, {"decoder": CUSTOM, "own_method": own}, arrays


def _attach_decoder(
    bare: Predictor, own: Json, arrays: Arrays, given: registry.MethodLike
) -> Predictor:
    """The inverse of `_detach_decoder`, with the code that the user has given again."""
    method: Method = registry.get_method(given)
    values = {name: float(value) for name, value in own["hyperparameters"].items()}
    misfit = InputError(f"The method given does not fit the stored numbers of {own['name']}.")
    if method.decode is logits_as_scores or values.keys() != method.hyperparameters.keys():
        raise misfit
    assumptions = bare.assumptions._replace(hyperparameters=values)
    template = {"params": jax.eval_shape(method.init, assumptions)}
    if (stored := filled(template, arrays, _DECODER_FOLDER)) is None:
        raise misfit
    weights = bare.weights | {"method": stored["params"]}
    return dataclasses.replace(bare, decoder=method, assumptions=assumptions, weights=weights)


def rebuild_report(stored: Mapping[str, Any]) -> Report:
    """The report of which `stored` is `dataclasses.asdict`, in this release or an earlier one."""
    fields = {name: _with_tuples(value) for name, value in stored.items()}
    for name in _ESTIMATES:
        if fields.get(name) is not None:
            fields[name] = Estimate(*fields[name])
    for name, record in _RECORDS.items():
        fields[name] = tuple(record(*row) for row in fields.get(name, ()))
    report = Report(**fields)
    return report if "accuracy" in stored else _with_accuracy(report)


def _with_accuracy(report: Report) -> Report:
    """Formats 1 and 2 hold the figures that the accuracy derives from."""
    tally = plain_tally(sum(report.label_counts), sum(report.known_counts))
    report = dataclasses.replace(report, tally=tally)
    figures = [] if report.bias else [report.accuracy_bound, report.known_accuracy]
    widened = [with_random_mistakes(each, len(report.classes)) for each in figures if each]
    best = max(widened, key=lambda estimate: estimate.low, default=None)
    if best and best.says_something:
        return dataclasses.replace(report, accuracy=best, caveats=(_UNTESTED,))
    return dataclasses.replace(report, caveats=why_not_measured(has_measurement=bool(best)))


def _with_tuples(value: object) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
