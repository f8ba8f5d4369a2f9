"""A user's own `Method.decode` in a model file, which holds its numbers but never its code."""

import dataclasses

import jax

from cll_jax._base.arrays import Arrays, Json
from cll_jax._base.errors import InputError
from cll_jax.auto.stored import CUSTOM, by_path, filled
from cll_jax.methods import Method, registry
from cll_jax.methods.contract import logits_as_scores
from cll_jax.training.predictor import Predictor

_FOLDER = "own_method"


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
    arrays = by_path({"params": predictor.weights["method"]}, _FOLDER)
    return bare, {"decoder": CUSTOM, "own_method": own}, arrays


def attach(bare: Predictor, own: Json, arrays: Arrays, given: registry.MethodLike) -> Predictor:
    """The inverse of `detach`, with the code that the user has given again."""
    method: Method = registry.get_method(given)
    values = {name: float(value) for name, value in own["hyperparameters"].items()}
    misfit = InputError(f"The method given does not fit the stored numbers of {own['name']}.")
    if method.decode is logits_as_scores or values.keys() != method.hyperparameters.keys():
        raise misfit
    assumptions = bare.assumptions._replace(hyperparameters=values)
    template = {"params": jax.eval_shape(method.init, assumptions)}
    if (stored := filled(template, arrays, _FOLDER)) is None:
        raise misfit
    weights = bare.weights | {"method": stored["params"]}
    return dataclasses.replace(bare, decoder=method, assumptions=assumptions, weights=weights)
