"""How training changes a model's layers without a change to its code, in either API of Flax."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from cll_jax.models.convolution import conv_general_dilated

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
    """

    axis_name: str | None = None
    bfloat16: bool = False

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
