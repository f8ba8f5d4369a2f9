"""A trained network with all that it needs to score new inputs."""

import abc
import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import numpy as np
from scipy.special import log_softmax

from cll_jax.inputs.rows import Rows
from cll_jax.maths.arguments import Array, Variables
from cll_jax.methods import Assumptions, Context, Method, registry
from cll_jax.methods.contract import logits_as_scores
from cll_jax.models.adapter import Network

if TYPE_CHECKING:  # Predicting should not wait for optax to load.
    from cll_jax.training.step import Program

# A batch has at most so many rows, and at most so many input values.
_BATCH_ROWS = 256
_BATCH_VALUES = 2**22
# So many batches are sent ahead, so that a device does not idle while the host prepares the next.
_BATCHES_AHEAD = 4


class HostModel(abc.ABC):
    """A model that runs in NumPy, and so has nothing to compile."""

    @abc.abstractmethod
    def logits(self, weights: Variables, x: np.ndarray) -> np.ndarray:
        """[batch, K], from a `Predictor`'s weights."""

    @abc.abstractmethod
    def template(self, example_shape: tuple[int, ...]) -> Variables:
        """Those weights' shapes and types."""


@dataclasses.dataclass(frozen=True)
class Predictor:
    """The classes' probabilities are softmax(inverse_temperature·(decode(module(x)) + offsets)).

    Attributes:
        decoder: The method whose `decode` applies: a built-in one's name, or a user's own. With
            None, the logits stay as they are.
        weights: The module's "params" and "collections", and the "method"'s own parameters.
        offsets: [K].
    """

    module: nn.Module | HostModel
    decoder: str | Method | None
    assumptions: Assumptions
    weights: Variables
    offsets: np.ndarray
    inverse_temperature: float = 1.0

    @classmethod
    def of(cls, program: "Program", assumptions: Assumptions, weights: Variables) -> "Predictor":
        """The predictor of a trained program, with no offsets and no change of temperature."""
        method = program.method
        decoder: str | Method | None = None if method.decode is logits_as_scores else method
        if registry.METHODS.get(method.name) is method:
            decoder = method.name
        offsets = np.zeros(len(assumptions.t_hat))
        return cls(program.network.module, decoder, assumptions, weights, offsets)

    def log_probabilities(self, inputs: Rows, rows: np.ndarray | None = None) -> np.ndarray:
        """[n, K] in float64. Batches have one size, so a row's result never depends on the rest."""
        rows = np.arange(len(inputs)) if rows is None else rows
        size = int(np.clip(_BATCH_VALUES // np.prod(inputs.shape[1:]), 1, _BATCH_ROWS))
        score = self._scorer()
        scores = np.empty((len(rows), len(self.offsets)))
        pending: collections.deque[tuple[np.ndarray, Array]] = collections.deque()
        for start in range(0, len(rows), size):
            padded = score(inputs[np.resize(rows[start : start + size], size)])
            pending.append((scores[start : start + size], padded))
            while len(pending) > (_BATCHES_AHEAD if start + size < len(rows) else 0):
                target, padded = pending.popleft()
                target[:] = np.asarray(padded)[: len(target)]
        return log_softmax(self.inverse_temperature * (scores + self.offsets), axis=1)

    def _scorer(self) -> Callable[[np.ndarray], Array]:
        if isinstance(self.module, HostModel):
            return functools.partial(self.module.logits, self.weights)
        placed = jax.device_put((self.weights, self.assumptions))
        return functools.partial(_scores, Network(self.module), self.decoder, *placed)


def decoded_scores(
    network: Network,
    decoder: str | Method | None,
    weights: Variables,
    assumptions: Assumptions,
    x: jax.Array,
) -> jax.Array:
    """[batch, K], before the offsets and the temperature."""
    logits = network.predict(weights["params"], weights["collections"], x)
    if decoder is None:
        return logits
    method = registry.METHODS[decoder] if isinstance(decoder, str) else decoder
    return method.decode(logits, Context(assumptions, None, weights["method"]))


_scores = jax.jit(decoded_scores, static_argnums=(0, 1))
