"""From the value of a `model` setting to a linen module.

NNX takes a while to import, so that waits until a model turns out to be none of linen's.
"""

import inspect
from collections.abc import Callable, Mapping

import flax.linen as nn

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.plugins import import_object
from cll_jax.models.adapter import Wrapper, factory_signature
from cll_jax.models.networks import CNN, MLP, ExclusionNet, Linear, PreActResNet18

MODELS = {
    "linear": Linear,
    "mlp": MLP,
    "cnn": CNN,
    "exclusion_net": ExclusionNet,
    "preact_resnet18": PreActResNet18,
}
# What makes an NNX model is given these only when the run's seed and inputs are known.
_GIVEN_LATER = ("rngs", "input_shape")


def build_model(model: object, num_classes: int) -> nn.Module:
    """Makes a module from a name, `module:attribute`, an instance, or a class or function.

    A class or function is called with the number of classes if it takes any argument. One that
    takes `rngs` makes an NNX model.
    """
    module = model
    if isinstance(model, str):
        if model not in MODELS and ":" not in model:
            raise unknown_name("model", model, [*MODELS, "module:Class"])
        module = MODELS[model] if model in MODELS else import_object(model)
    if callable(module) and not _is_instance(module):
        try:
            module = _made_by(module, num_classes)
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot build the model {model!r}: {error}.") from error
    if isinstance(module, nn.Module):
        return module
    from cll_jax.models import nnx_models

    if not isinstance(module, nnx_models.nnx.Module):
        raise InputError(f"The model {model!r} is not a Flax module, of linen or of NNX.")
    return nnx_models.NnxModel(nnx_models.Instance(module))


def as_given(module: object) -> object:
    """The user's own object behind a module, from which `build_model` makes it again."""
    return module.given if isinstance(module, Wrapper) else module


def definition_of(module: object) -> Callable[..., object]:
    """The class or the function whose code makes a module."""
    given = as_given(module)
    return given if callable(given) and not _is_instance(given) else type(given)


def weights_digest(model: object) -> str | None:
    """A hash of an NNX instance, which brings its own weights; None for any other model."""
    if isinstance(model, nn.Module) or not _is_instance(model):
        return None
    from cll_jax.models import nnx_models

    return nnx_models.model_digest(model)  # type: ignore[arg-type]


def _is_instance(value: object) -> bool:
    if isinstance(value, nn.Module | type | str):
        return isinstance(value, nn.Module)
    from flax import nnx

    return isinstance(value, nnx.Module)


def _made_by(factory: Callable, num_classes: int) -> object:
    signature = factory_signature(factory)
    if "rngs" not in signature.parameters:
        return factory(**_class_count_argument(signature.parameters, num_classes))
    from cll_jax.models import nnx_models

    others = {name: item for name, item in signature.parameters.items() if name not in _GIVEN_LATER}
    arguments = _class_count_argument(others, num_classes)
    signature.replace(parameters=list(others.values())).bind(**arguments)
    return nnx_models.NnxModel(nnx_models.Factory(factory, arguments))


def _class_count_argument(
    parameters: Mapping[str, inspect.Parameter], num_classes: int
) -> dict[str, int]:
    """Gives K to the parameter `num_classes`, or else to the first required one, if any."""
    if "num_classes" in parameters:
        return {"num_classes": num_classes}
    required = [name for name, item in parameters.items() if item.default is item.empty]
    return {required[0]: num_classes} if required else {}
