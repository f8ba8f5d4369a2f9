"""Flax modules, by name."""

import inspect
from typing import Any

import flax.linen as nn

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.plugins import import_object
from cll_jax.models.networks import CNN, MLP, ExclusionNet, Linear, PreActResNet18

__all__ = ["CNN", "MLP", "ExclusionNet", "Linear", "PreActResNet18"]

MODELS = {
    "linear": Linear,
    "mlp": MLP,
    "cnn": CNN,
    "exclusion_net": ExclusionNet,
    "preact_resnet18": PreActResNet18,
}


def build_model(model: Any, num_classes: int) -> nn.Module:
    """Makes a module from a name, `module:attribute`, an instance, or a class or function.

    A class or function is called with the number of classes if it takes any argument.
    """
    found = model
    if isinstance(model, str):
        if model not in MODELS and ":" not in model:
            raise unknown_name("model", model, [*MODELS, "module:Class"])
        found = MODELS[model] if model in MODELS else import_object(model)
    if callable(found) and not isinstance(found, nn.Module):
        arguments = inspect.signature(found).parameters
        required = [name for name, item in arguments.items() if item.default is item.empty]
        names = ["num_classes"] if "num_classes" in arguments else required[:1]
        try:
            found = found(**dict.fromkeys(names, num_classes))
        except TypeError as error:
            raise InputError(f"Cannot build the model {model!r}: {error}.") from error
    if not isinstance(found, nn.Module):
        raise InputError(f"The model {model!r} is not a Flax linen module.")
    return found
