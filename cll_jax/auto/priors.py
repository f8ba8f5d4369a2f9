"""Log-densities of priors, each up to a constant."""

import jax
import jax.numpy as jnp

from cll_jax.maths.types import Array


def log_normal(values: Array, scale: float) -> jax.Array:
    """Independent Gaussians of mean 0: −½ Σ (value / scale)²."""
    return -jnp.sum((values / scale) ** 2) / 2


def log_none_or_large(effects: Array, sparsity: float) -> jax.Array:
    """A heavy-tailed prior on a group of m effects: −(m/2)·log(1 + sparsity·mean(effect²)).

    Near 0 it is a tight Gaussian, so a group of small effects vanishes. A group of large ones is
    hardly shrunk.
    """
    return -effects.size / 2 * jnp.log1p(sparsity * jnp.mean(effects**2))


def log_dirichlet(shares: jax.Array, expected: jax.Array, concentration: Array) -> jax.Array:
    """A Dirichlet prior on [K] shares: −concentration·K·KL(expected ‖ shares)."""
    return -concentration * len(expected) * expected @ jnp.log(expected / shares)
