"""Every method and loss by name, the built-in ones and the users' own."""

import functools
from collections.abc import Callable, Collection, Iterable

import jax
import jax.numpy as jnp

from cll_jax import losses
from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.plugins import import_object
from cll_jax.maths.transition import check_positive_weights
from cll_jax.methods import binary, corrected, cpe, multiple, pocr, surrogate
from cll_jax.methods.contract import Assumptions, Loss, Method, mean_over_labels

LossFunction = Callable[[jax.Array], jax.Array]

# The default learner's name. It is built on top of these methods, and is not one of them.
AUTO = "auto"
_FAMILIES = (corrected, binary, surrogate, multiple, cpe, pocr)
METHODS = {method.name: method for family in _FAMILIES for method in family.METHODS}
BASE_LOSSES = {
    loss.name: loss
    for loss in (
        Loss("cce", lambda logits, assumptions: losses.cce(logits)),
        Loss("mae", lambda logits, assumptions: losses.mae(logits)),
        Loss("wmae", lambda logits, assumptions: losses.wmae(logits, assumptions.t_inv.sum(0))),
        Loss("gce", lambda logits, assumptions: losses.gce(logits, assumptions.gce_q)),
        Loss(
            "sl",
            lambda logits, assumptions: losses.sl(logits, assumptions.sl_alpha, assumptions.sl_a),
        ),
        Loss("mse", lambda logits, assumptions: losses.mse(logits)),
    )
}
LOSSES = BASE_LOSSES | {loss.name: loss for loss in binary.LOSSES}

_user_functions: dict[str, dict[str, LossFunction]] = {"loss": {}, "method": {}}


def register_loss(function: LossFunction) -> LossFunction:
    """Makes a base loss available under its function's name. Use it as a decorator.

    The name then works as the `loss` of `sweep` and of `ComplementaryClassifier`, with the methods
    `backward_ga`, `backward`, `nn`, `forward`, `mcl_unbiased` and `supervised`. Registering a name
    again replaces the earlier function.

    Args:
        function: A JAX function from `[batch, K]` logits to `[batch, K]` losses, where column k is
            the loss if k is the true class. Its name must not be that of a built-in loss.

    Returns:
        The function, unchanged.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import cll_jax
        >>> @cll_jax.register_loss
        ... def squared_miss(logits):
        ...     return (1 - jax.nn.softmax(logits)) ** 2
        >>> print(squared_miss(jnp.zeros((1, 2))))  # and loss="squared_miss" now finds it
        [[0.25 0.25]]
    """
    return _register("loss", function, LOSSES)


def register_method(function: LossFunction) -> LossFunction:
    """Makes a complementary loss available as a method, under its function's name.

    Use it as a decorator. The name then works as the `method` of `sweep` and of
    `ComplementaryClassifier`. Training minimises the `label_mean` of the function's table, and the
    prediction is the class with the largest logit. Registering a name again replaces the earlier
    function.

    Args:
        function: A JAX function from `[batch, K]` logits to `[batch, K]` losses, where column j is
            the loss if the label is "not j". Its name must not be that of a built-in method.

    Returns:
        The function, unchanged.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import cll_jax
        >>> @cll_jax.register_method
        ... def cubed(logits):
        ...     return jax.nn.softmax(logits) ** 3
        >>> print(cubed(jnp.zeros((1, 2))))  # and method="cubed" now finds it
        [[0.125 0.125]]
    """
    return _register("method", function, [AUTO, *METHODS])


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
    method: str | LossFunction,
    loss: str | LossFunction | None,
    assumptions: Assumptions,
    has_images: bool,
) -> tuple[Method, Loss | None]:
    """Finds a method and its loss, or its default one, and refuses what cannot be trained."""
    chosen = get_method(method)
    if chosen.views and not has_images:
        raise InputError(
            f"Method {chosen.name} augments its inputs, so it needs images; a run's must be uint8."
        )
    if chosen.default_loss is None:
        if loss is not None:
            raise takes_no_loss(chosen.name)
        return chosen, None
    base_loss = get_loss(loss or chosen.default_loss)
    if reason := unusable_loss(chosen, base_loss):
        raise InputError(reason)
    check_loss_assumptions(base_loss, assumptions)
    return chosen, base_loss


def takes_no_effort() -> InputError:
    """The error for a high effort that was asked of a method other than `auto`."""
    return InputError(f"Effort high is for method {AUTO}. Choose that method, or leave effort out.")


def not_with_high_effort(setting: str) -> InputError:
    """The error for an encoder or a model that was given beside a high effort."""
    return InputError(
        f"Effort high trains its own network on the pixels, and so takes no {setting}. Leave one "
        "of the two out."
    )


def takes_no_loss(method: str) -> InputError:
    """Makes the error for a loss that is given to a method that has no use for one."""
    return InputError(f"Method {method} takes no loss, so leave the loss out.")


def user_definition(kind: str, value: str | LossFunction | None) -> LossFunction | None:
    """Returns the user's function behind a "loss" or a "method"; None for a built-in one."""
    built_in = LOSSES if kind == "loss" else METHODS
    if value is None or (isinstance(value, str) and value in built_in):
        return None
    return _user_function(kind, value, built_in)


def unusable_loss(method: Method, loss: Loss) -> str | None:
    """Says why the method cannot use the loss, or returns None if it can."""
    is_built_in = loss is LOSSES.get(loss.name)
    if method.losses is None:
        usable = loss.name in BASE_LOSSES or not is_built_in
    else:
        usable = is_built_in and loss.name in method.losses
    if usable:
        return None
    choices = ", ".join(method.losses or BASE_LOSSES)
    return f"Method {method.name} cannot use the loss {loss.name}; it takes {choices}."


def check_loss_assumptions(loss: Loss | None, assumptions: Assumptions) -> None:
    """Refuses on the host what the loss could not refuse once its arguments are traced."""
    if loss is BASE_LOSSES["wmae"]:
        check_positive_weights(assumptions.t_inv.sum(0))


def name_of(value: object) -> str:
    """Returns the name under which a loss, a method or a model is recorded."""
    if isinstance(value, functools.partial):
        keywords = (f"{key}={item}" for key, item in value.keywords.items())
        return f"{name_of(value.func)}({', '.join([*map(str, value.args), *keywords])})"
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)


def _register(kind: str, function: LossFunction, built_in: Collection[str]) -> LossFunction:
    if not callable(function):
        raise InputError(
            f"register_{kind} takes a function, and gives it the function's name; got {function!r}."
        )
    name = name_of(function)
    if name in built_in:
        raise InputError(f"{name!r} is a built-in {kind}; give your function another name.")
    _user_functions[kind][name] = function
    return function


def _user_function(kind: str, value: str | LossFunction, built_in: Iterable[str]) -> LossFunction:
    registered = _user_functions[kind]
    function: object = value
    if isinstance(value, str):
        function = import_object(value) if ":" in value else registered.get(value)
    if not callable(function):
        raise unknown_name(kind, value, [*built_in, *registered, "module:function"])
    return function


def _checked(name: str, function: LossFunction, logits: jax.Array) -> jax.Array:
    """Calls a user's function, and refuses a result that is not a loss for every class."""
    values = function(logits)
    if jnp.shape(values) != logits.shape:
        raise InputError(
            f"{name} must give one loss for every class, shape {logits.shape}, "
            f"but gave shape {jnp.shape(values)}."
        )
    return values


# These two are cached, so that a second sweep over the same function finds its compiled program.
@functools.cache
def _user_loss(name: str, function: LossFunction) -> Loss:
    return Loss(name, lambda logits, assumptions: _checked(name, function, logits))


@functools.cache
def _user_method(name: str, function: LossFunction) -> Method:
    return Method(name, mean_over_labels(lambda logits, context: _checked(name, function, logits)))
