"""A predictor as JSON data and plain arrays, as model files and checkpoints hold it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.auto.features.projected import Projected
from cll_jax.methods import Assumptions, registry
from cll_jax.models import MODELS, build_model
from cll_jax.models.adapter import Network
from cll_jax.training.predictor import Predictor

# It stands for a user's own function or module, whose name a file never holds.
CUSTOM = "custom"
_NETWORKS: dict[str, type] = {**MODELS, "projected": Projected}


def describe_predictor(predictor: Predictor) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The predictor as JSON data and plain arrays."""
    told = predictor.assumptions
    named = {"transition": told.t_hat, "class_shares": told.class_shares}
    named |= {"offsets": predictor.offsets, **_by_path(predictor.weights)}
    arrays = {name: np.asarray(array) for name, array in named.items()}
    # NumPy's format has no bfloat16, and float32 holds it exactly.
    arrays |= {name: a.astype(np.float32) for name, a in arrays.items() if a.dtype.kind == "V"}
    description = {"network": _describe_module(predictor.module), "decoder": predictor.decoder}
    return description | {"sharpness": predictor.inverse_temperature}, arrays


def rebuild_predictor(
    description: dict[str, Any],
    arrays: dict[str, np.ndarray],
    example_shape: tuple[int, ...],
    size: int,
    model: Any = None,
) -> Predictor:
    """The reverse of `describe_predictor`, checked against the inputs and the `size` classes."""
    network, decoder = description["network"], description["decoder"]
    if network["name"] == CUSTOM:
        module = build_model(model, size)
    else:
        fields = {name: int(value) for name, value in network["fields"].items()}
        module = _NETWORKS[network["name"]](**fields)
    # Checking renormalises, which could change the last digit of what was stored.
    told = Assumptions.of(arrays["transition"], arrays["class_shares"])
    told = told._replace(t_hat=arrays["transition"], class_shares=arrays["class_shares"])
    if (told.t_hat.shape, arrays["offsets"].shape) != ((size, size), (size,)):
        raise ValueError(f"its arrays are not for {size} classes")

    def blank() -> dict[str, Any]:
        example = jnp.zeros((1, *example_shape), jnp.float32)
        params, collections = Network(module).init(jax.random.key(0), example)
        own = None if decoder is None else registry.METHODS[decoder].init(told)
        return {"params": params, "collections": collections, "method": own}

    shapes = jax.eval_shape(blank)
    wanted = _by_path(shapes)
    stored = {name: array.shape for name, array in arrays.items() if name.startswith("weights/")}
    if stored != {name: leaf.shape for name, leaf in wanted.items()}:
        if network["name"] == CUSTOM:
            raise InputError(f"The model given does not fit the weights of {network['class']}.")
        raise ValueError("its weights do not fit its network")
    leaves = [arrays[name].astype(leaf.dtype) for name, leaf in wanted.items()]
    weights = jax.tree.unflatten(jax.tree.structure(shapes), leaves)
    inverse_temperature = float(description.get("sharpness", 1))
    return Predictor(module, decoder, told, weights, arrays["offsets"], inverse_temperature)


def _describe_module(module: Any) -> dict[str, Any]:
    names: dict[Any, str] = {kind: name for name, kind in _NETWORKS.items()}
    if type(module) not in names:
        return {"name": CUSTOM, "class": type(module).__name__}
    own = (f.name for f in dataclasses.fields(module) if f.name not in ("parent", "name"))
    return {"name": names[type(module)], "fields": {n: int(getattr(module, n)) for n in own}}


def _by_path(weights: Any) -> dict[str, Any]:
    return {
        f"weights/{jax.tree_util.keystr(path, simple=True, separator='/')}": leaf
        for path, leaf in jax.tree.leaves_with_path(weights)
    }
