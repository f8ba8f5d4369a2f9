"""Every method and loss by name, the built-in ones and the users' own."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

import jax
import jax.numpy as jnp

from cll_jax import losses
from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.plugins import import_object
from cll_jax.maths.transition import check_positive_weights
from cll_jax.methods import (
    augment,
    binary,
    corrected,
    cpe,
    icm,
    multiple,
    plnl,
    pocr,
    proden,
    surrogate,
)
from cll_jax.methods.contract import (
    HYPERPARAMETER,
    Assumptions,
    Context,
    Loss,
    Method,
    View,
    of_logits,
)

LossFunction = Callable[[jax.Array], jax.Array]
# A name or "module:attribute", a loss for every label, or a whole method.
MethodLike = str | LossFunction | Method
Definition = TypeVar("Definition", bound=LossFunction | Method)

# The default learner's name. It is built on top of these methods, and is not one of them.
AUTO = "auto"
_FAMILIES = (corrected, binary, surrogate, multiple, cpe, pocr, proden, plnl, icm)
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

_user_losses: dict[str, LossFunction] = {}
_user_methods: dict[str, LossFunction | Method] = {}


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
    _user_losses[_name_to_register("loss", function, LOSSES)] = function
    return function


def register_method(function: Definition) -> Definition:
    """Makes a complementary loss available as a method, under its function's name.

    Use it as a decorator. The name then works as the `method` of `sweep` and of
    `ComplementaryClassifier`. Training minimises the `label_mean` of the function's table, and the
    prediction is the class with the largest logit. Registering a name again replaces the earlier
    function.

    Args:
        function: A JAX function from `[batch, K]` logits to `[batch, K]` losses, where column j is
            the loss if the label is "not j". Or a `Method`, which sees more than the logits. Its
            name must not be that of a built-in method.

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
    _user_methods[_name_to_register("method", function, [AUTO, *METHODS])] = function
    return function


def get_loss(loss: str | LossFunction) -> Loss:
    """Finds a loss by name or as `module:function`, or wraps a function."""
    if any(loss is getattr(losses, name) for name in BASE_LOSSES):
        loss = name_of(loss)
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    return _user_loss(name_of(loss), _loss_definition(loss))


def get_method(method: MethodLike) -> Method:
    """Finds a method by name or as `module:attribute`, or wraps a function or a user's `Method`."""
    if _is_built_in(method):
        return METHODS[name_of(method)]
    return _user_method(name_of(method), _method_definition(method))


def as_defined(method: Method) -> Method:
    """The `Method` that a user gave, behind the one that `get_method` made of it."""
    return method.objective.method if isinstance(method.objective, _CheckedObjective) else method


def hyperparameters_of(method: Method, given: Mapping[str, object]) -> dict[str, float]:
    """The value of each of a method's hyper-parameters: the one given, or else its default."""
    check_hyperparameter_names(given, [method])
    defaults = method.hyperparameters
    return {name: HYPERPARAMETER(name, given.get(name, defaults[name])) for name in defaults}


def check_hyperparameter_names(names: Iterable[str], methods: Iterable[Method]) -> None:
    """Refuses the name of a hyper-parameter that none of these methods has."""
    known = dict.fromkeys(name for method in methods for name in method.hyperparameters)
    for name in names:
        if not known:
            raise InputError(f"No method that was chosen has hyperparameters, so leave out {name}.")
        if name not in known:
            raise unknown_name("hyperparameter", name, known)


def method_and_loss(
    method: MethodLike,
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


def get_augmentation(given: str | View | None, has_images: bool = True) -> View | None:
    """Finds one by name or as `module:function`. A user's own may take any kind of example."""
    if given is None or given == "none":
        return None
    if given in ("weak", "strong") and not has_images:
        raise InputError(f"The augmentation {given} needs images; a run's must be uint8.")
    found = _looked_up(given, {"weak": augment.weak, "strong": augment.strong})
    if not callable(found):
        raise unknown_name("augmentation", given, ["none", "weak", "strong", "module:function"])
    return found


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


def user_definition(kind: str, value: MethodLike | None) -> LossFunction | Method | None:
    """Returns the user's own object behind a "loss" or a "method"; None for a built-in one."""
    if kind == "method":
        return None if value is None or _is_built_in(value) else _method_definition(value)
    if value is None or (isinstance(value, str) and value in LOSSES):
        return None
    return _loss_definition(value)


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
        keywords = (f"{key}={_shown(item)}" for key, item in value.keywords.items())
        return f"{name_of(value.func)}({', '.join([*map(_shown, value.args), *keywords])})"
    if isinstance(value, Method):
        return value.name
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)


def _shown(argument: object) -> str:
    # A function's own text holds its address, which would change a run's id in every process.
    return argument.__name__ if inspect.isfunction(argument) else str(argument)


def _is_built_in(method: MethodLike) -> bool:
    """Whether it is a built-in method's name, or its function in `cll_jax.baselines`."""
    is_ours = inspect.isfunction(method) and method.__module__.startswith(f"{__package__}.")
    return (is_ours or isinstance(method, str)) and name_of(method) in METHODS


def _name_to_register(kind: str, definition: object, built_in: Collection[str]) -> str:
    if not (callable(definition) or (kind == "method" and isinstance(definition, Method))):
        raise InputError(
            f"register_{kind} takes a function, and gives it the function's name; "
            f"got {definition!r}."
        )
    name = name_of(definition)
    if name in built_in:
        raise InputError(f"{name!r} is a built-in {kind}; give yours another name.")
    return name


def _loss_definition(loss: object) -> LossFunction:
    found = _looked_up(loss, _user_losses)
    if not callable(found):
        raise unknown_name("loss", loss, [*LOSSES, *_user_losses, "module:function"])
    return found


def _method_definition(method: MethodLike) -> LossFunction | Method:
    found = _looked_up(method, _user_methods)
    if isinstance(found, Method):
        _name_to_register("method", found, [AUTO, *METHODS])
    elif not callable(found):
        raise unknown_name("method", method, [AUTO, *METHODS, *_user_methods, "module:function"])
    return found


def _looked_up(value: object, registered: Mapping[str, object]) -> object:
    if not isinstance(value, str):
        return value
    return import_object(value) if ":" in value else registered.get(value)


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
def _user_method(name: str, definition: LossFunction | Method) -> Method:
    if not isinstance(definition, Method):
        return Method(name, of_logits(functools.partial(_checked, name, definition)))
    if (definition.after_step or definition.after_epoch) and definition.start is None:
        raise InputError(f"{name} updates a state, so it needs a start that makes one.")
    return dataclasses.replace(definition, name=name, objective=_CheckedObjective(definition))


@dataclasses.dataclass(frozen=True)
class _CheckedObjective:
    """A user's objective, which gets its labels as floats and has to give a loss of some shape."""

    method: Method

    def __call__(
        self, logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        method, per_class = self.method, logits.shape[1:]
        # The counts are stored as bytes, whose arithmetic would wrap round.
        terms = method.objective(logits, labels.astype(logits.dtype), weights, context)
        if terms is None or (jnp.shape(terms) != per_class and (method.ascends or jnp.ndim(terms))):
            wanted = "" if method.ascends else "the batch's loss, or "
            raise InputError(
                f"The objective of {method.name} must give {wanted}a term for each of the "
                f"{per_class[0]} classes, but gave {terms if terms is None else jax.typeof(terms)}."
            )
        return jnp.asarray(terms)
