"""Every method and loss by name, with the users' own."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp

from cll_jax import losses
from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.plugins import import_object
from cll_jax.maths.transition import check_positive_weights
from cll_jax.methods import binary, corrected, cpe, multiple, pocr, surrogate
from cll_jax.methods.contract import Assumptions, Loss, Method, mean_over_labels

LossFunction = Callable[[jax.Array], jax.Array]

# The default learner: a pipeline above these methods, and not one of them.
AUTO = "auto"
_FAMILIES = (corrected, binary, surrogate, multiple, cpe, pocr)
METHODS = {method.name: method for family in _FAMILIES for method in family.METHODS}
BASE_LOSSES = {
    loss.name: loss
    for loss in (
        Loss("cce", lambda logits, told: losses.cce(logits)),
        Loss("mae", lambda logits, told: losses.mae(logits)),
        Loss("wmae", lambda logits, told: losses.wmae(logits, told.t_inv.sum(0))),
        Loss("gce", lambda logits, told: losses.gce(logits, told.gce_q)),
        Loss("sl", lambda logits, told: losses.sl(logits, told.sl_alpha, told.sl_a)),
        Loss("mse", lambda logits, told: losses.mse(logits)),
    )
}
LOSSES = BASE_LOSSES | {loss.name: loss for loss in binary.LOSSES}

_user_functions: dict[str, dict[str, LossFunction]] = {"loss": {}, "method": {}}


def register_loss(function: LossFunction) -> LossFunction:
    """Makes a base loss available under its function's name; a decorator.

    It maps [batch, K] logits to [batch, K] losses, column k being the loss if k is the true class.
    """
    return _register("loss", function, LOSSES)


def register_method(function: LossFunction) -> LossFunction:
    """Makes a complementary loss available as a method under its function's name; a decorator.

    It maps [batch, K] logits to [batch, K] losses, column j being the loss if the label is "not j".
    """
    return _register("method", function, METHODS)


def get_loss(loss: str | LossFunction) -> Loss:
    """Finds a loss by name or as `module:function`, or wraps a function."""
    if any(loss is getattr(losses, name) for name in BASE_LOSSES):
        loss = name_of(loss)
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    return _user_loss(name_of(loss), _user_function("loss", loss, LOSSES))


def get_method(method: str | LossFunction) -> Method:
    """Finds a method by name or as `module:function`, or wraps a function."""
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    return _user_method(name_of(method), _user_function("method", method, [AUTO, *METHODS]))


def method_and_loss(
    method: Any, loss: Any, assumptions: Assumptions, has_images: bool
) -> tuple[Method, Loss | None]:
    """Finds a method and its loss, or its default one, and refuses what cannot be trained."""
    found = get_method(method)
    if found.views and not has_images:
        raise InputError(
            f"Method {found.name} augments its inputs, so it needs images; a run's must be uint8."
        )
    if found.default_loss is None:
        if loss is not None:
            raise takes_no_loss(found.name)
        return found, None
    base = get_loss(loss or found.default_loss)
    if reason := unusable_loss(found, base):
        raise InputError(reason)
    check_loss_assumptions(base, assumptions)
    return found, base


def takes_no_loss(method: str) -> InputError:
    return InputError(f"Method {method} takes no loss, so leave the loss out.")


def user_definition(kind: str, value: Any) -> LossFunction | None:
    """The user's function behind a "loss" or a "method"; None for a built-in one."""
    built_in = LOSSES if kind == "loss" else METHODS
    if value is None or (isinstance(value, str) and value in built_in):
        return None
    return _user_function(kind, value, built_in)


def unusable_loss(method: Method, loss: Loss) -> str | None:
    """Why the method cannot use the loss, or None if it can."""
    if method.losses is None:
        usable = loss.name in BASE_LOSSES or loss is not LOSSES.get(loss.name)
    else:
        usable = loss.name in method.losses and loss is LOSSES[loss.name]
    if usable:
        return None
    choices = ", ".join(method.losses or BASE_LOSSES)
    return f"Method {method.name} cannot use the loss {loss.name}; it takes {choices}."


def check_loss_assumptions(loss: Loss | None, assumptions: Assumptions) -> None:
    """Refuses on the host what the loss could not refuse once its arguments are traced."""
    if loss is BASE_LOSSES["wmae"]:
        check_positive_weights(assumptions.t_inv.sum(0))


def name_of(value: Any) -> str:
    """The name under which a loss or a method is recorded."""
    if isinstance(value, functools.partial):
        keywords = (f"{key}={item}" for key, item in value.keywords.items())
        return f"{name_of(value.func)}({', '.join([*map(str, value.args), *keywords])})"
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)


def _register(kind: str, function: LossFunction, built_in: dict[str, Any]) -> LossFunction:
    name = name_of(function)
    if name in built_in:
        raise InputError(f"{name!r} is a built-in {kind}; give your function another name.")
    _user_functions[kind][name] = function
    return function


def _user_function(kind: str, value: Any, built_in: Iterable[str]) -> LossFunction:
    registered = _user_functions[kind]
    function = value
    if isinstance(value, str):
        function = import_object(value) if ":" in value else registered.get(value)
    if not callable(function):
        raise unknown_name(kind, value, [*built_in, *registered, "module:function"])
    return function


def _checked(name: str, function: LossFunction, logits: jax.Array) -> jax.Array:
    values = function(logits)
    if jnp.shape(values) != logits.shape:
        raise InputError(
            f"{name} must give one loss for every class, shape {logits.shape}, "
            f"but gave shape {jnp.shape(values)}."
        )
    return values


# Cached so that a second sweep over the same function finds its compiled program.
@functools.cache
def _user_loss(name: str, function: LossFunction) -> Loss:
    return Loss(name, lambda logits, told: _checked(name, function, logits))


@functools.cache
def _user_method(name: str, function: LossFunction) -> Method:
    return Method(name, mean_over_labels(lambda logits, context: _checked(name, function, logits)))
