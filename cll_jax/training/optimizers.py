"""The named optimisers, and any optimiser or schedule of optax that a user gives in their place."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.plugins import import_object
from cll_jax.maths.arguments import Scalar
from cll_jax.maths.ascent import has_part
from cll_jax.methods.registry import name_of

# A name, a function from the learning rate to an optimiser, or one that is ready, with its rate.
Optimizer: TypeAlias = (
    str | Callable[[Scalar], optax.GradientTransformation] | optax.GradientTransformation
)
# A name, or a function from the number of steps that are done to the learning rate.
RateSchedule: TypeAlias = str | optax.Schedule

# The keys are `protocols.OPTIMIZERS`.
_NAMED = {
    "adam": optax.adam,
    "sgd": optax.sgd,
    "momentum": lambda rate: optax.sgd(rate, momentum=0.9),
}
# Users' code, or optax under it, raises one of these when it cannot be traced.
_FAILURES = (TypeError, ValueError, AttributeError, KeyError, IndexError)


def imported(value: Any) -> Any:
    """The object behind `module:attribute`. Any other optimiser or schedule stays as it is."""
    return import_object(value) if isinstance(value, str) and ":" in value else value


def overruled_settings(optimizer: object, schedule: object) -> tuple[list[str], str]:
    """The settings that mean nothing beside this optimiser and schedule, and the reason."""
    if _is_ready_made(imported(optimizer)):
        return ["learning_rate", "schedule"], (
            "The optimizer is ready-made, with a rate of its own. To set the rate or the schedule, "
            "give a function of the rate, such as optax.adamw without the call."
        )
    if callable(imported(schedule)):
        return ["learning_rate"], "An optax schedule gives the rate, so leave out learning_rate."
    return [], ""


def at_rate(optimizer: Optimizer, rate: Scalar) -> optax.GradientTransformation:
    """The optax transformation for one step. The rate may be traced."""
    if isinstance(optimizer, str):
        return _NAMED[optimizer](rate)
    made = optimizer(rate) if callable(optimizer) else optimizer
    if not _is_ready_made(made):
        raise TypeError(f"it gives a {type(made).__name__}, not an optax optimiser")
    return _for_the_loop(optax.with_extra_args_support(made))


def for_our_kernels(optimizer: Optimizer, params: chex.ArrayTree) -> Optimizer:
    """The optimiser for a built-in network, whose dense kernels are [out, in] and not [in, out].

    Muon scales a step by √max(1, out/in), and may or may not have been told which axis is which.
    So a trial step decides whether it is to see the kernels transposed.
    """
    shapes = [leaf.shape for leaf in jax.tree.leaves(params["model"]) if leaf.ndim == 2]
    made = at_rate(optimizer, 1.0)
    if not has_part(jax.eval_shape(made.init, params), (optax.contrib.MuonState,)):
        return optimizer
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), params)

    def sizes(transformation: optax.GradientTransformation) -> np.ndarray:
        ones = jax.tree.map(np.ones_like, zeros)
        steps, _ = jax.jit(transformation.update)(ones, transformation.init(zeros), zeros)
        kernels = (leaf for leaf in jax.tree.leaves(steps["model"]) if leaf.ndim == 2)
        return np.array([np.linalg.norm(kernel) + 1e-30 for kernel in kernels])

    transposed = _Transposed(optimizer)
    gains = np.log(sizes(at_rate(transposed, 1.0)) / sizes(made))
    return (
        transposed if gains @ np.log([out / inputs for out, inputs in shapes]) > 0.01 else optimizer
    )


@dataclasses.dataclass(frozen=True)
class _Transposed:
    """Shows an optimiser every matrix of the model transposed."""

    optimizer: Optimizer

    def __call__(self, rate: Scalar) -> optax.GradientTransformation:
        inner = at_rate(self.optimizer, rate)

        def turned(tree: Any) -> Any:
            return tree | {
                "model": jax.tree.map(lambda a: a.T if a.ndim == 2 else a, tree["model"])
            }

        def update(updates: Any, state: optax.OptState, params: Any = None) -> tuple[Any, Any]:
            updates, state = inner.update(turned(updates), state, turned(params))
            return turned(updates), state

        return optax.GradientTransformation(lambda params: inner.init(turned(params)), update)


def fingerprint(optimizer: Optimizer, params: chex.ArrayTree) -> str:
    """Hashes what an optimiser computes, and refuses one that cannot train these parameters.

    Optax keeps an optimiser's numbers in nested closures, and its traced step shows them all.
    """

    def first_step(params: chex.ArrayTree, rate: jax.Array) -> object:
        made = optax.with_extra_args_support(at_rate(optimizer, rate))
        loss = optax.tree.norm
        return made.update(params, made.init(params), params, value=loss(params), value_fn=loss)

    try:
        starts = {traced_digest(at_rate(optimizer, rate).init, params) for rate in (1.0, 2.0)}
        identity = traced_digest(first_step, params, np.float32(1))
    except jax.errors.ConcretizationTypeError as error:
        raise InputError(
            f"The optimizer {name_of(optimizer)} needs a plain number where it is given a traced "
            "one. Give it ready-made, or give its schedule as `schedule`."
        ) from error
    except _FAILURES as error:
        raise InputError(
            f"Cannot train with the optimizer {name_of(optimizer)}: {error}"
        ) from error
    if len(starts) > 1:
        raise InputError(
            f"The optimizer {name_of(optimizer)} keeps its rate in its state, as rprop and "
            "inject_hyperparams do, so the rate could not change. Give it ready-made."
        )
    return identity


def schedule_fingerprint(schedule: optax.Schedule) -> str:
    """Hashes what a schedule computes. Its rates would differ between machines, by rounding."""
    return traced_digest(schedule, np.int32(0))


def is_anonymous(value: object) -> bool:
    """Whether an optimiser or a schedule lacks a name that would tell it from others."""
    if isinstance(value, str):
        return False
    # Optax's schedules are local functions, which all share a few names.
    return "<" in getattr(value, "__qualname__", name_of(value)) or not (
        inspect.isroutine(value) or isinstance(value, functools.partial)
    )


def step_rates(schedule: optax.Schedule, steps: int) -> np.ndarray:
    """The `[steps]` rates of an optax schedule. As an array, they sweep without compiling."""
    try:
        rates = np.asarray(jax.vmap(schedule)(jnp.arange(steps)), np.float32).reshape(steps)
    except _FAILURES as error:
        raise InputError(
            f"The schedule {name_of(schedule)} must be a JAX function from a step's number to its "
            f"rate, such as optax.cosine_decay_schedule(1e-3, 1000): {error}"
        ) from error
    if not (valid := np.isfinite(rates) & (rates >= 0)).all():
        step = np.argmin(valid)
        raise InputError(f"The schedule gives step {step} the learning rate {rates[step]:g}.")
    return rates


def traced_digest(function: Callable, *arguments: object) -> str:
    """Hashes what a function computes, with all that it calls."""
    traced = jax.make_jaxpr(function)(*arguments)
    # The text gives the address of any Python function that an operation holds.
    text = re.sub(r" at 0x[0-9a-f]+", "", str(traced))
    return digest(text, [np.asarray(_key_data(constant), float) for constant in traced.consts])


def _is_ready_made(value: object) -> bool:
    # Some, such as optax.MultiSteps, are no GradientTransformation but act as one.
    return hasattr(value, "init") and hasattr(value, "update") and not isinstance(value, type)


def _for_the_loop(inner: optax.GradientTransformationExtraArgs) -> optax.GradientTransformation:
    """Gives a line search its `grad`, and keeps random keys as numbers, which a file can hold."""

    def as_numbers(state: optax.OptState) -> optax.OptState:
        return jax.tree.map(_key_data, state)

    def with_key(like: jax.Array, leaf: jax.Array) -> jax.Array:
        return jax.random.wrap_key_data(leaf) if _is_key(like) else leaf

    def update(
        updates: optax.Updates, state: optax.OptState, params: optax.Params = None, **extra: Any
    ) -> tuple[optax.Updates, optax.OptState]:
        state = jax.tree.map(with_key, jax.eval_shape(inner.init, params), state)
        # The risks are for Algorithm 1 alone. A line search refuses arguments that it cannot use.
        extra.pop("class_risks", None)
        updates, state = inner.update(updates, state, params, grad=updates, **extra)
        return updates, as_numbers(state)

    return optax.GradientTransformationExtraArgs(lambda x: as_numbers(inner.init(x)), update)


def _key_data(leaf: jax.Array) -> jax.Array:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _is_key(leaf: object) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
