"""A predictor as JSON data and plain arrays, as model files and checkpoints hold it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.arrays import Arrays, Json
from cll_jax._base.errors import InputError
from cll_jax.auto.deep.network import ConvNet
from cll_jax.auto.projected import Projected
from cll_jax.methods import Assumptions, registry
from cll_jax.models import MODELS, build_model
from cll_jax.models.adapter import Network
from cll_jax.models.building import definition_of
from cll_jax.training.predictor import HostModel, Predictor

# This name stands for a user's own function or module, since a file holds no code.
CUSTOM = "custom"
_NETWORKS: dict[str, type] = {**MODELS, "projected": Projected, "convnet": ConvNet}
# Files keep the inverse temperature under this key, and those of format 1 have none.
_INVERSE_TEMPERATURE = "sharpness"


def describe_predictor(predictor: Predictor) -> tuple[Json, Arrays]:
    """The predictor as JSON data and plain arrays."""
    description = {
        "network": _describe_module(predictor.module),
        "decoder": predictor.decoder,
        _INVERSE_TEMPERATURE: predictor.inverse_temperature,
    }
    arrays = {
        "transition": predictor.assumptions.t_hat,
        "class_shares": predictor.assumptions.class_shares,
        "offsets": predictor.offsets,
        **by_path(predictor.weights, "weights"),
    }
    return description, {name: np.asarray(array) for name, array in arrays.items()}


def rebuild_predictor(
    description: Json,
    arrays: Arrays,
    example_shape: tuple[int, ...],
    size: int,
    model: str | nn.Module | Callable | None = None,
) -> Predictor:
    """The predictor that `describe_predictor` described, checked against its inputs and classes.

    Args:
        example_shape: the shape of one input.
        size: the number of classes.
        model: the user's own module, if the description names none.

    Raises:
        ValueError: if the arrays do not fit the description.
    """
    network, decoder = description["network"], description["decoder"]
    if network["name"] == CUSTOM:
        module = build_model(model, size)
    else:
        fields = {name: int(value) for name, value in network["fields"].items()}
        module = _NETWORKS[network["name"]](**fields)
    t_hat, class_shares = arrays["transition"], arrays["class_shares"]
    # The check renormalises, which could change the last digit of what was stored.
    assumptions = Assumptions.of(t_hat, class_shares)._replace(
        t_hat=t_hat, class_shares=class_shares
    )
    if t_hat.shape != (size, size) or arrays["offsets"].shape != (size,):
        raise ValueError(f"its arrays are not for {size} classes")

    def initial_weights() -> dict[str, chex.ArrayTree]:
        example = jnp.zeros((1, *example_shape), jnp.float32)
        params, collections = Network(module).init(jax.random.key(0), example)
        method = None if decoder is None else registry.METHODS[decoder].init(assumptions)
        return {"params": params, "collections": collections, "method": method}

    is_on_host = isinstance(module, HostModel)
    template = module.template(example_shape) if is_on_host else jax.eval_shape(initial_weights)
    if (weights := filled(template, arrays, "weights")) is None:
        if network["name"] == CUSTOM:
            raise InputError(f"The model given does not fit the weights of {network['class']}.")
        raise ValueError("its weights do not fit its network")
    if isinstance(module, Projected):
        module.check(weights)
    inverse_temperature = float(description.get(_INVERSE_TEMPERATURE, 1))
    return Predictor(module, decoder, assumptions, weights, arrays["offsets"], inverse_temperature)


def _describe_module(module: nn.Module | HostModel) -> Json:
    names = {kind: name for name, kind in _NETWORKS.items()}
    if type(module) not in names:
        return {"name": CUSTOM, "class": registry.name_of(definition_of(module))}
    every_field = dataclasses.fields(module)  # type: ignore[arg-type]
    # Flax adds the fields `parent` and `name` to every module.
    fields = [f.name for f in every_field if f.name not in ("parent", "name")]
    return {"name": names[type(module)], "fields": {f: int(getattr(module, f)) for f in fields}}


def by_path(tree: chex.ArrayTree, folder: str) -> dict[str, Any]:
    """The leaves under names such as "weights/params/Dense_0/kernel"."""
    return {
        f"{folder}/{jax.tree_util.keystr(path, simple=True, separator='/')}": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def filled(template: dict[str, Any], arrays: Arrays, folder: str) -> dict[str, Any] | None:
    """The inverse of `by_path`, or None if the folder's arrays lack the template's shapes."""
    expected = by_path(template, folder)
    shapes = {name: array.shape for name, array in arrays.items() if name.startswith(f"{folder}/")}
    if shapes != {name: leaf.shape for name, leaf in expected.items()}:
        return None
    leaves = [arrays[name].astype(leaf.dtype) for name, leaf in expected.items()]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)
