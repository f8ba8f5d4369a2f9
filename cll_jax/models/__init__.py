"""The papers' networks, as Flax linen modules.

Each maps a batch of inputs to `[batch, K]` logits. Give one as the `model` of `sweep` or of
`ComplementaryClassifier`, by its name or as an instance. All start from PyTorch's default
initialisation, under which the published figures reproduce.
"""

import inspect
from collections.abc import Callable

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


def build_model(model: object, num_classes: int) -> nn.Module:
    """Makes a module from a name, `module:attribute`, an instance, or a class or function.

    A class or function is called with the number of classes if it takes any argument.
    """
    module = model
    if isinstance(model, str):
        if model not in MODELS and ":" not in model:
            raise unknown_name("model", model, [*MODELS, "module:Class"])
        module = MODELS[model] if model in MODELS else import_object(model)
    if callable(module) and not isinstance(module, nn.Module):
        arguments = _class_count_argument(module, num_classes)
        try:
            module = module(**arguments)
        except TypeError as error:
            raise InputError(f"Cannot build the model {model!r}: {error}.") from error
    if not isinstance(module, nn.Module):
        raise InputError(f"The model {model!r} is not a Flax linen module.")
    return module


def _class_count_argument(factory: Callable[..., object], num_classes: int) -> dict[str, int]:
    """Gives K to the parameter `num_classes`, or else to the first required one, if any."""
    parameters = inspect.signature(factory).parameters
    if "num_classes" in parameters:
        return {"num_classes": num_classes}
    required = [name for name, item in parameters.items() if item.default is item.empty]
    return {required[0]: num_classes} if required else {}
