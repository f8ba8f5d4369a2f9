"""A user's Flax NNX model as a linen module, so that everything else knows one kind of network.

The model's `nnx.Param` variables are the collection "params", and its other variables "state".
Its random streams are not kept: each call draws them anew from the run's key. Nor is a plain array,
which is a constant of the model's code.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, traverse_util
from jax import lax

from cll_jax._base.digests import digest
from cll_jax.models.adapter import Adaptation, Wrapper, factory_signature, mode_arguments
from cll_jax.models.products import bfloat16_dot_general

_COLLECTIONS: dict[str, nnx.filterlib.Filter] = {
    "params": nnx.Param,
    "state": nnx.All(nnx.Variable, nnx.Not(nnx.Any(nnx.Param, nnx.RngState))),
}


@dataclasses.dataclass(frozen=True)
class Factory:
    """A class or function that takes `rngs`, so that each seed has its own initial weights."""

    given: Callable[..., nnx.Module]
    arguments: Mapping[str, int] = dataclasses.field(hash=False)

    def make(self, key: jax.Array, input_shape: tuple[int, ...]) -> nnx.Module:
        """A new model."""
        wants_shape = "input_shape" in factory_signature(self.given).parameters
        shape = {"input_shape": input_shape} if wants_shape else {}
        return self.given(**self.arguments, **shape, rngs=nnx.Rngs(key))


class Instance:
    """A copy of a model that has its weights already. Every run starts from those."""

    def __init__(self, model: nnx.Module) -> None:
        self.given = nnx.clone(model)
        self._identity = nnx.graphdef(model), model_digest(model)

    def __hash__(self) -> int:
        return hash(self._identity[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Instance) and self._identity == other._identity

    def make(self, key: jax.Array, input_shape: tuple[int, ...]) -> nnx.Module:
        """A new model."""
        return nnx.clone(self.given)


class NnxModel(Wrapper):
    """Builds the model anew for each call, from its source and the variables."""

    source: Factory | Instance
    adaptation: Adaptation | None = None

    @property
    def given(self) -> Callable[..., object]:
        return self.source.given

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        model = self._model(x.shape[1:])
        rngs = nnx.Rngs(self.make_rng("dropout") if train else 0)
        _reseed(model, rngs)
        if train:
            model.train()
        else:
            model.eval()
        arguments = mode_arguments(model, train)
        if "rngs" in inspect.signature(type(model).__call__).parameters:
            arguments["rngs"] = rngs
        # The adapted copy shares its variables with the model, which so sees their updates.
        adapted: Any = model if self.adaptation is None else _adapted(model, self.adaptation)
        logits = adapted(x, **arguments)
        if train and "state" in self.variables:
            self._keep_state(model)
        return logits

    def _model(self, input_shape: tuple[int, ...]) -> nnx.Module:
        if self.is_initializing():
            model = self.source.make(self.make_rng("params"), input_shape)
            for collection in _COLLECTIONS:
                self._put(collection, _values(model, collection))
            return model
        # The compiler drops these first weights. `nnx.eval_shape` would lose any plain array.
        model = self.source.make(jax.random.key(0), input_shape)
        for values in self.variables.values():
            nnx.update(model, values)
        return model

    def _keep_state(self, model: nnx.Module) -> None:
        """Keeps the variables that the model began with. A call may have sown others."""
        updated = traverse_util.flatten_dict(_values(model, "state"))
        kept = {path: updated[path] for path in traverse_util.flatten_dict(self.variables["state"])}
        self._put("state", traverse_util.unflatten_dict(kept))

    def _put(self, collection: str, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.put_variable(collection, name, value)


def model_digest(model: nnx.Module) -> str:
    """Hashes a model's layers, with their settings and their weights."""
    layers = [
        (path, type(layer).__name__, {name: _plain(item) for name, item in vars(layer).items()})
        for path, layer in nnx.iter_modules(model)
    ]
    values = jax.tree.leaves(nnx.state(model, nnx.Not(nnx.RngState)))
    return digest(layers, [np.asarray(value, np.float32) for value in values])


def _plain(value: object) -> object:
    """A layer's setting as JSON data that is the same in every process."""
    if isinstance(value, list | tuple | nnx.List):
        return [_plain(item) for item in value]
    if isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _values(model: nnx.Module, collection: str) -> dict[str, Any]:
    return nnx.to_pure_dict(nnx.state(model, _COLLECTIONS[collection]))


def _reseed(model: nnx.Module, rngs: nnx.Rngs) -> None:
    for _, stream in nnx.iter_graph(model):
        if isinstance(stream, nnx.RngStream):
            # A stack of scanned layers has a key for each.
            stream.key.set_value(jax.random.split(rngs(), stream.key.shape))
            stream.count.set_value(jnp.zeros(stream.key.shape, jnp.uint32))


class _SplitDropout(nnx.Module):
    def __init__(self, dropout: nnx.Dropout, adaptation: Adaptation) -> None:
        self.dropout, self.adaptation = dropout, adaptation

    def __call__(
        self, x: jax.Array, *, deterministic: bool | None = None, rngs: nnx.Rngs | None = None
    ) -> jax.Array:
        dropout = functools.partial(self.dropout, deterministic=deterministic, rngs=rngs)
        return self.adaptation.drop_out(dropout, x)


def _reported(on_dense: Callable, product: Callable, x: jax.Array, *rest: Any, **more: Any) -> Any:
    on_dense(x)
    return product(x, *rest, **more)


def _adapted(model: nnx.Module, adaptation: Adaptation) -> nnx.Module:
    def adapt(path: object, layer: object) -> object:
        match layer:
            case nnx.Conv(conv_general_dilated=lax.conv_general_dilated):
                layer.conv_general_dilated = adaptation.convolution
            case nnx.Linear() | nnx.LinearGeneral():
                if adaptation.bfloat16 and layer.dot_general in (None, lax.dot_general):
                    layer.dot_general = bfloat16_dot_general
                if adaptation.on_dense:
                    product = layer.dot_general or lax.dot_general
                    layer.dot_general = functools.partial(_reported, adaptation.on_dense, product)
            case nnx.BatchNorm() if adaptation.axis_name:
                layer.axis_name = adaptation.axis_name
            case nnx.Dropout() if adaptation.axis_name:
                return _SplitDropout(layer, adaptation)
        return layer

    return nnx.recursive_map(adapt, model)
