"""Algorithm 1 of Ishiguro, Ishida and Sugiyama (2022), as an objective and an optax wrapper."""

import sys
import traceback

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from cll_jax._base.errors import InputError
from cll_jax.maths.arguments import ArrayLike, as_floats, check_broadcasts, is_concrete

_ACCUMULATING = (optax.MultiStepsState, optax.ApplyEvery)


def should_ascend(risks: ArrayLike, beta: ArrayLike = 0.0) -> jax.Array:
    """Whether one of the `[K]` risks is strictly below −β."""
    risks = as_floats(risks, "risks")
    if not risks.size:
        raise InputError("risks must have a value for each class, but is empty.")
    return jnp.min(risks) < -as_floats(beta, "beta")


def ascent_objective(risks: ArrayLike, beta: ArrayLike = 0.0) -> jax.Array:
    """Gives the quantity whose gradient Algorithm 1 follows, downhill or uphill.

        Σ_k r_k             if every r_k ≥ −β
        Σ_k min(−β, r_k)    otherwise, so that only the offending classes have a gradient

    It is not negated. `gradient_ascent` flips the gradient, so one backward pass serves both kinds
    of step. At the tie min r_k = −β the paper ascends on a zero gradient; here the step descends.

    Args:
        risks: `[K]` risks r_k, from `class_risks`.
        beta: β ≥ 0, how far below 0 a risk may fall.

    Returns:
        A scalar.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Algorithm 1.

    Examples:
        >>> import cll_jax
        >>> print(cll_jax.ascent_objective([0.5, 0.25]))
        0.75
        >>> print(cll_jax.ascent_objective([0.5, -0.25]))
        -0.25
    """
    risks, floor = as_floats(risks, "risks"), -as_floats(beta, "beta")
    check_broadcasts(floor.shape, risks.shape, "beta")
    clipped = should_ascend(risks, beta) & (risks >= floor)
    return jnp.sum(jnp.where(clipped, floor, risks))


def gradient_ascent(
    optimizer: optax.GradientTransformation, beta: ArrayLike = 0.0, gamma: ArrayLike = 1.0
) -> optax.GradientTransformationExtraArgs:
    """Wraps an optimiser so that it ascends whenever a class's risk is below −β.

    On such a step the gradient's sign flips before the optimiser, so that its moments see it. γ
    scales the optimiser's output, since Adam would cancel a scale that came before it.

    Args:
        optimizer: Any optax optimiser, such as `optax.adam(1e-4)`. To accumulate gradients, give
            `optax.MultiSteps` here, with γ = 1. Around the result it is refused.
        beta: β ≥ 0, the same as in `ascent_objective`. The paper uses 0.
        gamma: γ ≥ 0, the size of an ascent step relative to a descent step. The paper uses 1.

    Returns:
        An optax transformation with the state of `optimizer`. Call its
        `update(grads, state, params, class_risks=risks)` with the gradient of
        `ascent_objective(risks, beta)`.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Algorithm 1.

    Examples:
        A gradient of 2 gives a step of −0.5·2, or of γ·0.5·2 once a risk is negative:

        >>> import optax
        >>> import cll_jax
        >>> optimizer = cll_jax.gradient_ascent(optax.sgd(0.5), gamma=0.25)
        >>> state = optimizer.init(0.0)
        >>> print(optimizer.update(2.0, state, class_risks=[0.3, 0.1])[0])
        -1.0
        >>> print(optimizer.update(2.0, state, class_risks=[0.3, -0.1])[0])
        0.25
    """
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(
            f"optimizer must be an optax optimiser, such as optax.adam(1e-4); got {optimizer!r}."
        )
    _check_non_negative(beta, "beta")
    _check_non_negative(gamma, "gamma")
    inner = optax.with_extra_args_support(optimizer)

    def init(params: optax.Params) -> optax.OptState:
        # Nothing but the caller shows that the gradients will be means over several batches.
        callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
        if any(isinstance(caller, optax.MultiSteps) for caller in callers):
            raise InputError(
                "optax.MultiSteps would average the gradients before each has its sign. Put it "
                "inside: gradient_ascent(optax.MultiSteps(optimizer, k))."
            )
        state = inner.init(params)
        check_gamma(gamma, state)
        return state

    def update(
        updates: optax.Updates,
        state: optax.OptState,
        params: optax.Params | None = None,
        **extra_args: chex.ArrayTree,
    ) -> tuple[optax.Updates, optax.OptState]:
        if "class_risks" not in extra_args:
            raise TypeError("gradient_ascent needs update(..., class_risks=risks).")
        ascend = should_ascend(extra_args["class_risks"], beta)
        updates = _scale(updates, jnp.where(ascend, -1, 1))
        updates, state = inner.update(updates, state, params, **extra_args)
        scale = jnp.where(ascend, jnp.asarray(gamma), 1)
        if has_part(state, _ACCUMULATING):  # A traced γ could not be refused.
            scale = jnp.where(jnp.asarray(gamma) == 1, 1, jnp.nan)
        return _scale(updates, scale), state

    return optax.GradientTransformationExtraArgs(init, update)


def has_part(state: optax.OptState, kinds: tuple[type, ...]) -> bool:
    """Whether an optimiser's state holds the state of one of these transformations."""
    parts = jax.tree.leaves(state, lambda part: isinstance(part, kinds))
    return any(isinstance(part, kinds) for part in parts)


def check_gamma(gamma: ArrayLike, state: optax.OptState) -> None:
    """Refuses a γ other than 1 for an optimiser with this state, if it accumulates gradients."""
    if has_part(state, _ACCUMULATING) and is_concrete(gamma) and np.any(np.asarray(gamma) != 1):
        raise InputError(
            f"gamma={gamma} scales one batch's step, but this optimiser takes one step for several "
            "batches, of which only some may ascend. Leave gamma at 1, or use a larger batch."
        )


def _check_non_negative(value: ArrayLike, name: str) -> None:
    as_floats(value, name)
    if is_concrete(value) and not np.all(np.asarray(value) >= 0):
        raise InputError(f"{name} must be at least 0, got {value}.")


def _scale(updates: optax.Updates, factor: jax.Array) -> optax.Updates:
    return jax.tree.map(lambda leaf: leaf * factor.astype(jnp.result_type(leaf)), updates)
