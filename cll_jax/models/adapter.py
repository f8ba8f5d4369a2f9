"""One way to call any Flax linen module, the user's own included."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.module import Interceptor, InterceptorContext
from jax import lax

from cll_jax.maths.arguments import Variables
from cll_jax.models.convolution import conv_general_dilated
from cll_jax.models.layers import Dense
from cll_jax.models.pooling import PooledBatchNorm, PooledConv
from cll_jax.models.products import bfloat16_dot_general, device_has_bfloat16

# The usual names of a module's mode argument, each with its value in training.
_MODE_ARGUMENTS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


@dataclasses.dataclass(frozen=True)
class Adaptation:
    """What the layers are to do in a training step.

    Attributes:
        axis_name: The axis that the batch is split over, if any. Batch norm then takes its
            statistics from the whole batch, and dropout draws the mask that one device would.
        bfloat16: Whether dense layers and convolutions multiply in bfloat16.
        on_dense: If there is one, it is called with the input of each dense layer in turn.
    """

    axis_name: str | None = None
    bfloat16: bool = False
    on_dense: Callable[[jax.Array], None] | None = None

    @property
    def convolution(self) -> Callable[..., jax.Array]:
        """What stands in for `lax.conv_general_dilated`. It has the fast gradient."""
        return functools.partial(conv_general_dilated, bfloat16=self.bfloat16)

    def drop_out(self, dropout: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
        """Applies to this device's part of a split batch its part of the whole batch's mask."""
        assert self.axis_name is not None
        ones = jnp.ones((len(x) * lax.axis_size(self.axis_name), *x.shape[1:]), x.dtype)
        return x * own_rows(dropout(ones), self.axis_name)


class Wrapper(nn.Module):
    """A linen module round a user's model of another API, whose layers it has to adapt itself.

    A subclass has the field `adaptation`, which is set for each call in training.
    """

    @property
    def given(self) -> Callable[..., object]:
        """What `build_model` needs to make this module again."""
        raise NotImplementedError


def mode_arguments(module: object, train: bool) -> dict[str, Any]:
    """Returns the arguments that put a module in training or in evaluation mode."""
    taken = inspect.signature(type(module).__call__).parameters
    return {name: value == train for name, value in _MODE_ARGUMENTS.items() if name in taken}


def factory_signature(factory: Callable[..., object]) -> inspect.Signature:
    """What a class, a function or a partial one takes. NNX's metaclass hides that of a class."""
    if isinstance(factory, functools.partial):
        arguments, keywords, factory = factory.args, factory.keywords, factory.func
    else:
        arguments, keywords = (), {}
    if isinstance(factory, type) and inspect.isfunction(type(factory).__call__):
        factory = functools.partial(factory.__init__, None)  # type: ignore[misc]
    return inspect.signature(functools.partial(factory, *arguments, **keywords))


def own_rows(batch: jax.Array, axis_name: str | None) -> jax.Array:
    """Returns this device's part of a whole batch."""
    if axis_name is None:
        return batch
    size = len(batch) // lax.axis_size(axis_name)
    return lax.dynamic_slice_in_dim(batch, lax.axis_index(axis_name) * size, size)


class Network:
    """A module with its calling convention worked out.

    Two networks are equal if their modules and precisions are, so that they share compiled
    programs. The precision is that of the products in training, on a device that has it.
    Predicting is in float32.
    """

    def __init__(self, module: nn.Module, precision: str | None = None) -> None:
        self.module = module
        self._bfloat16 = precision == "bfloat16" and device_has_bfloat16()

    def __hash__(self) -> int:
        # The module's own hash would fail on a field that is a list.
        return hash(type(self.module))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network) or self._bfloat16 != other._bfloat16:
            return False
        # Modules with an array as a field cannot be compared, so they are equal only if the same.
        with contextlib.suppress(ValueError):
            return self.module == other.module
        return self.module is other.module

    def init(self, key: jax.Array, x: jax.Array) -> tuple[Variables, Variables]:
        """Returns the parameters, and the other collections such as batch statistics."""
        variables = dict(self.module.init(key, x, **mode_arguments(self.module, train=False)))
        return cast(Variables, variables.pop("params", {})), cast(Variables, variables)

    def predict(self, params: Variables, collections: Variables, x: jax.Array) -> jax.Array:
        """Returns the `[batch, K]` logits in evaluation mode."""
        variables = {"params": params, **collections}
        mode = mode_arguments(self.module, train=False)
        return cast(jax.Array, self.module.apply(variables, x, **mode))

    def train(
        self,
        params: Variables,
        collections: Variables,
        x: jax.Array,
        key: jax.Array,
        axis_name: str | None = None,
        on_dense: Callable[[jax.Array], None] | None = None,
    ) -> tuple[jax.Array, Variables]:
        """Returns the logits in training mode, and the updated collections.

        With `axis_name`, x is this device's part of a batch, and batch norm and dropout act as
        they would on the whole.
        """
        with nn.intercept_methods(_adapt_layers(Adaptation(axis_name, self._bfloat16, on_dense))):
            logits, updated = self.module.apply(
                {"params": params, **collections},
                x,
                **mode_arguments(self.module, train=True),
                # Flax draws any other stream of random numbers from "params".
                rngs={"params": key, "dropout": key},
                mutable=list(collections),
            )
        return logits, dict(updated)


def _adapt_layers(adaptation: Adaptation) -> Interceptor:
    """Makes the Flax interceptor that carries out an adaptation."""

    def interceptor(
        call: Callable[..., jax.Array], args: tuple, kwargs: dict, context: InterceptorContext
    ) -> jax.Array:
        layer = context.module
        if context.method_name != "__call__":
            return call(*args, **kwargs)
        if adaptation.on_dense and isinstance(layer, Dense | nn.Dense | nn.DenseGeneral) and args:
            adaptation.on_dense(args[0])
        if adaptation.axis_name and isinstance(layer, nn.Dropout) and args:
            x, *rest = args
            return adaptation.drop_out(lambda ones: call(ones, *rest, **kwargs), x)
        if change := _changed_field(layer, adaptation):
            with _field(layer, *change):
                return call(*args, **kwargs)
        return call(*args, **kwargs)

    return interceptor


def _changed_field(layer: nn.Module, adaptation: Adaptation) -> tuple[str, object] | None:
    """The name and the new value of the field that adapts a layer, if any does."""
    match layer:
        case Wrapper():
            return "adaptation", adaptation
        case nn.Conv() if layer.conv_general_dilated in (None, conv_general_dilated):
            return "conv_general_dilated", adaptation.convolution
        case PooledConv() if adaptation.bfloat16:
            return "bfloat16", True
        case Dense() | nn.Dense() | nn.DenseGeneral() if adaptation.bfloat16:
            return "dot_general", layer.dot_general or bfloat16_dot_general
        case nn.BatchNorm() | PooledBatchNorm() if adaptation.axis_name:
            return "axis_name", adaptation.axis_name
    return None


@contextlib.contextmanager
def _field(layer: nn.Module, name: str, value: object) -> Iterator[None]:
    """Sets a field of a frozen module for one call."""
    original = getattr(layer, name)
    object.__setattr__(layer, name, value)
    try:
        yield
    finally:
        object.__setattr__(layer, name, original)
