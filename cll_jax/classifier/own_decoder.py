"""A user's own `Method.decode` in a model file, which holds its numbers but never its code."""

import dataclasses
from typing import Any

import jax
import numpy as np

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax.auto.stored import CUSTOM
from cll_jax.methods import Method, registry
from cll_jax.methods.contract import logits_as_scores
from cll_jax.training.predictor import Predictor

Json = dict[str, Any]
_PREFIX = "own_method/"


def detach(predictor: Predictor) -> tuple[Predictor, Json, Arrays]:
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
    return bare, {"decoder": CUSTOM, "own_method": own}, _named(predictor.weights["method"])


def attach(bare: Predictor, own: Json, arrays: Arrays, given: registry.MethodLike) -> Predictor:
    """The inverse of `detach`, with the code that the user has given again."""
    method: Method = registry.get_method(given)
    values = {name: float(value) for name, value in own["hyperparameters"].items()}
    misfit = InputError(f"The method given does not fit the stored numbers of {own['name']}.")
    if method.decode is logits_as_scores or values.keys() != method.hyperparameters.keys():
        raise misfit
    assumptions = bare.assumptions._replace(hyperparameters=values)
    template = jax.eval_shape(method.init, assumptions)
    expected = _named(template)
    shapes = {name: array.shape for name, array in arrays.items() if name.startswith(_PREFIX)}
    if shapes != {name: leaf.shape for name, leaf in expected.items()}:
        raise misfit
    leaves = [np.asarray(arrays[name], leaf.dtype) for name, leaf in expected.items()]
    weights = bare.weights | {"method": jax.tree.unflatten(jax.tree.structure(template), leaves)}
    return dataclasses.replace(bare, decoder=method, assumptions=assumptions, weights=weights)


def _named(params: object) -> Arrays:
    return {
        f"{_PREFIX}params/{jax.tree_util.keystr(path, simple=True, separator='/')}".rstrip(
            "/"
        ): leaf
        for path, leaf in jax.tree.leaves_with_path(params)
    }
