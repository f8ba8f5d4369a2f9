"""Labels that name a row's true class, and are right but for a small fixed share."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.auto.label_models.contract import LabelModel, centred
from cll_jax.labels.statements import Labels


class KnownClass(LabelModel):
    """P(class j is named | class i) = (1 − ε)·[i = j] + ε/K, with no parameter to fit."""

    def observe(self, labels: Labels) -> np.ndarray:
        return labels.known_mask

    def log_evidence(
        self, params: chex.ArrayTree, observed: jax.Array, noise_floor: float = 0.0
    ) -> jax.Array:
        noise = max(self.tuning.known_noise, noise_floor)
        chances = (1 - noise) * observed + noise / observed.shape[1]
        return jnp.where(observed.any(1, keepdims=True), jnp.log(chances), 0)

    def signal(self, observed: np.ndarray, weights: np.ndarray) -> np.ndarray:
        # To first order, a true label shifts the log-likelihood K times as far as a "not" does.
        return observed.shape[1] * centred(observed, weights)[0]
