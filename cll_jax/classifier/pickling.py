"""What a pickle of the estimator holds: plain data, a model file's bytes, and public names.

A pickle names each class by the module that defines it, and would not open after that module has
moved. So none of the library's own objects is pickled as it is.
"""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from cll_jax.auto.stored import CUSTOM, describe_predictor
from cll_jax.classifier import model_file
from cll_jax.classifier.fitted import FittedModel
from cll_jax.methods import Method, registry
from cll_jax.models.building import MODELS, as_given


@dataclasses.dataclass(frozen=True)
class PublicClass:
    """Stands for a class in `__reduce__`, and is pickled as a look-up of its public name."""

    name: str

    def __call__(self) -> object:
        return pkgutil.resolve_name(self.name)()

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        return pkgutil.resolve_name, (self.name,)


def pack_fitted(fitted: FittedModel) -> dict[str, Any]:
    """The model as a file's bytes, beside what a file cannot hold.

    That is a user's own module and decoder, and classes that are neither text nor numbers.
    """
    description, _ = describe_predictor(fitted.predictor)
    is_users_module = description["network"]["name"] == CUSTOM
    decoder = fitted.predictor.decoder
    numbered = _with_classes(fitted, np.arange(len(fitted.classes)))
    return {
        "model_file": model_file.to_bytes(numbered, settings={}),
        "module": as_given(fitted.predictor.module) if is_users_module else None,
        "method": pack_method(registry.as_defined(decoder))
        if isinstance(decoder, Method)
        else None,
        "classes": fitted.classes,
    }


def unpack_fitted(packed: dict[str, Any]) -> FittedModel:
    """Rebuilds the model that `pack_fitted` was given."""
    method = unpack_method(packed["method"])
    numbered = model_file.from_bytes(packed["model_file"], packed["module"], method)
    return _with_classes(numbered, packed["classes"])


def pack_model_parameter(model: object) -> object:
    """Describes a class of `cll_jax.models`, or an instance of one, in a dict. Others stay."""
    for name, module_class in MODELS.items():
        if model is module_class:
            return {"built_in": name, "fields": None}
        if type(model) is module_class:
            # Every Flax module is a dataclass.
            fields = dataclasses.fields(module_class)  # type: ignore[arg-type]
            return {"built_in": name, "fields": {f.name: getattr(model, f.name) for f in fields}}
    return model


def unpack_model_parameter(packed: object) -> object:
    """Rebuilds the value that `pack_model_parameter` was given."""
    if not (isinstance(packed, dict) and "built_in" in packed):
        return packed
    module_class = MODELS[packed["built_in"]]
    return module_class if packed["fields"] is None else module_class(**packed["fields"])


def pack_method(method: object) -> object:
    """Describes a `Method` in a dict, by the fields that the user set. Others stay."""
    if not isinstance(method, Method):
        return method
    defaults = {field.name: field.default for field in dataclasses.fields(Method)}
    return {name: value for name, value in vars(method).items() if value != defaults[name]}


def unpack_method(packed: Any) -> Any:
    """Rebuilds the value that `pack_method` was given."""
    return Method(**packed) if isinstance(packed, dict) and "objective" in packed else packed


def _with_classes(fitted: FittedModel, classes: np.ndarray) -> FittedModel:
    """The same model, with other names for its classes."""
    report = fitted.report
    renamed = dict(zip(report.classes, classes.tolist(), strict=True))
    report = dataclasses.replace(
        report,
        classes=tuple(renamed.values()),
        suspects=tuple(s._replace(label=renamed[s.label]) for s in report.suspects),
        class_scores=tuple(s._replace(name=renamed[s.name]) for s in report.class_scores),
        class_estimates=tuple(e._replace(name=renamed[e.name]) for e in report.class_estimates),
        confusions=tuple(
            pair._replace(name=renamed[pair.name], predicted=renamed[pair.predicted])
            for pair in report.confusions
        ),
    )
    return fitted._replace(classes=classes, report=report)
