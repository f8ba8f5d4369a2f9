"""One way to call any Flax linen module, the user's own included."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.module import Interceptor, InterceptorContext
from jax import lax

from cll_jax.maths.types import Variables
from cll_jax.models.convolution import conv_general_dilated
from cll_jax.models.layers import PooledBatchNorm

# The usual names of a module's mode argument, each with its value in training.
_MODE_ARGUMENTS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class Network:
    """A module with its calling convention worked out.

    Two networks are equal if their modules are, so that they share compiled programs.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._arguments = inspect.signature(type(module).__call__).parameters

    def __hash__(self) -> int:
        # The module's own hash would fail on a field that is a list.
        return hash(type(self.module))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network):
            return False
        # Modules with an array as a field cannot be compared, so they are equal only if the same.
        with contextlib.suppress(ValueError):
            return self.module == other.module
        return self.module is other.module

    def init(self, key: jax.Array, x: jax.Array) -> tuple[Variables, Variables]:
        """Returns the parameters, and the other collections such as batch statistics."""
        variables = dict(self.module.init(key, x, **self._mode(train=False)))
        return cast(Variables, variables.pop("params", {})), cast(Variables, variables)

    def predict(self, params: Variables, collections: Variables, x: jax.Array) -> jax.Array:
        """Returns the `[batch, K]` logits in evaluation mode."""
        variables = {"params": params, **collections}
        return cast(jax.Array, self.module.apply(variables, x, **self._mode(train=False)))

    def train(
        self,
        params: Variables,
        collections: Variables,
        x: jax.Array,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Variables]:
        """Returns the logits in training mode, and the updated collections.

        With `axis_name`, x is this device's part of a batch, and batch norm and dropout act as
        they would on the whole.
        """
        with nn.intercept_methods(_adapt_layers(axis_name)):
            logits, updated = self.module.apply(
                {"params": params, **collections},
                x,
                **self._mode(train=True),
                # Flax draws any other stream of random numbers from "params".
                rngs={"params": key, "dropout": key},
                mutable=list(collections),
            )
        return logits, dict(updated)

    def _mode(self, train: bool) -> dict[str, Any]:
        """Returns the arguments that put the module in training or in evaluation mode."""
        return {
            name: in_training == train
            for name, in_training in _MODE_ARGUMENTS.items()
            if name in self._arguments
        }


def own_rows(batch: jax.Array, axis_name: str | None) -> jax.Array:
    """Returns this device's part of a whole batch."""
    if axis_name is None:
        return batch
    size = len(batch) // lax.axis_size(axis_name)
    return lax.dynamic_slice_in_dim(batch, lax.axis_index(axis_name) * size, size)


def _adapt_layers(axis_name: str | None) -> Interceptor:
    """Makes a Flax interceptor that adapts a module's layers without a change to its code.

    Convolutions get the fast gradient. If the batch is split over `axis_name`, batch norm takes
    its statistics from all of it, and dropout draws the mask that one device would have drawn.
    """

    def interceptor(
        call: Callable[..., jax.Array], args: tuple, kwargs: dict, context: InterceptorContext
    ) -> jax.Array:
        layer = context.module
        if context.method_name != "__call__":
            return call(*args, **kwargs)
        if isinstance(layer, nn.Conv) and layer.conv_general_dilated is None:
            with _field(layer, "conv_general_dilated", conv_general_dilated):
                return call(*args, **kwargs)
        if axis_name and isinstance(layer, nn.BatchNorm | PooledBatchNorm):
            with _field(layer, "axis_name", axis_name):
                return call(*args, **kwargs)
        if axis_name and isinstance(layer, nn.Dropout) and args:
            x, *rest = args
            ones = jnp.ones((len(x) * lax.axis_size(axis_name), *x.shape[1:]), x.dtype)
            return x * own_rows(call(ones, *rest, **kwargs), axis_name)
        return call(*args, **kwargs)

    return interceptor


@contextlib.contextmanager
def _field(layer: nn.Module, name: str, value: object) -> Iterator[None]:
    """Sets a field of a frozen module for one call."""
    original = getattr(layer, name)
    object.__setattr__(layer, name, value)
    try:
        yield
    finally:
        object.__setattr__(layer, name, original)
