"""Learning from a user's data: the default recipe, or a named method, always cross-fitted."""

from cll_jax.auto.contract import Choices, Learned
from cll_jax.auto.learner import learn
from cll_jax.auto.network import Projected
from cll_jax.auto.predictor import Predictor

NETWORKS: dict[str, type] = {"projected": Projected}

__all__ = ["NETWORKS", "Choices", "Learned", "Predictor", "learn"]
