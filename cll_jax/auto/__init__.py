"""Learning from a user's data: candidates, cross-fitted on the library's training loop."""

from cll_jax.auto.learner import Choices, Learned, learn
from cll_jax.auto.predictor import Predictor

NETWORKS: dict[str, type] = {}

__all__ = ["NETWORKS", "Choices", "Learned", "Predictor", "learn"]
