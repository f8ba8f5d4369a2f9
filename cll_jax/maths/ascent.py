"""Algorithm 1 of Ishiguro, Ishida and Sugiyama (2022), as an objective and an optax wrapper."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax.maths.tracing import is_concrete


def should_ascend(risks: jax.Array, beta: ArrayLike = 0.0) -> jax.Array:
    """Whether some risk in [K] is strictly below −β.

    At the tie the paper ascends on a zero gradient; here the step descends.
    """
    return jnp.min(risks) < jnp.negative(beta)


def ascent_objective(risks: jax.Array, beta: ArrayLike = 0.0) -> jax.Array:
    """Σ_k r_k, or Σ_k min(−β, r_k) when some r_k < −β; [K] to a scalar.

    It is not negated: `gradient_ascent` flips the gradient, so one backward pass serves both
    kinds of step.
    """
    floor = jnp.negative(beta)
    clipped = should_ascend(risks, beta) & (risks >= floor)
    return jnp.sum(jnp.where(clipped, floor, risks))


def gradient_ascent(
    optimizer: optax.GradientTransformation, beta: ArrayLike = 0.0, gamma: ArrayLike = 1.0
) -> optax.GradientTransformationExtraArgs:
    """Wraps an optimiser so that it ascends whenever a class's risk is below −β.

    Call `update(grads, state, params, class_risks=risks)` with the gradient of
    `ascent_objective(risks, beta)`. On an ascent step the sign flips before the optimiser, so
    that its moments see it, and γ scales the result, since Adam would cancel an earlier scale.
    """
    for name, value in (("beta", beta), ("gamma", gamma)):
        if is_concrete(value) and not np.all(np.asarray(value) >= 0):
            raise InputError(f"{name} must be at least 0, got {value}.")
    inner = optax.with_extra_args_support(optimizer)

    def update(
        updates: optax.Updates,
        state: optax.OptState,
        params: optax.Params | None = None,
        **extra_args: Any,
    ) -> tuple[optax.Updates, optax.OptState]:
        if "class_risks" not in extra_args:
            raise TypeError("gradient_ascent needs update(..., class_risks=risks).")
        ascend = should_ascend(extra_args["class_risks"], beta)
        updates = _scale(updates, jnp.where(ascend, -1, 1))
        updates, state = inner.update(updates, state, params, **extra_args)
        return _scale(updates, jnp.where(ascend, gamma, 1)), state

    return optax.GradientTransformationExtraArgs(inner.init, update)


def _scale(updates: optax.Updates, factor: jax.Array) -> optax.Updates:
    return jax.tree.map(lambda leaf: leaf * factor.astype(jnp.result_type(leaf)), updates)
