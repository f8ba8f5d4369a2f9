"""Telling values that can be checked on the host from those that JAX is tracing."""

from typing import Any

import jax


def is_concrete(value: Any) -> bool:
    """Whether the value can be checked on the host, which it cannot under jit, vmap or grad."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
