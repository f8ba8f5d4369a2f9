"""The default learner: features of its own, labels pooled over similar rows, and a student."""

from cll_jax.auto.recipe import VERSION, Learner

__all__ = ["VERSION", "Learner"]
