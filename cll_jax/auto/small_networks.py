"""Networks of one hidden layer, trained side by side in NumPy.

They minimise `likelihood_loss` by Adam, as a user's own model does on the training loop. Compiling
that loop takes longer than these need to train on an ordinary table.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cll_jax._base.notices import OnProgress
from cll_jax.auto.numerics import given_labels, softmax
from cll_jax.training.crossfit import Schedule

_MOMENTUM, _SQUARES_DECAY, _EPSILON = 0.9, 0.999, 1e-8
_STEPS_BETWEEN_REPORTS = 200

# Each layer is [networks, outputs, inputs + 1], with the biases last.
Layers = list[np.ndarray]


class NetworkTargets(NamedTuple):
    """What each of the networks learns from each row.

    Attributes:
        weights: [n, networks].
        chances: [n, networks, K], P(what was said | class), up to a factor.
        targets: [n, networks, K] probabilities, or zeros where there are none.
        base: [n, networks, K] logits that another model adds to the network's.
    """

    weights: np.ndarray
    chances: np.ndarray
    targets: np.ndarray
    base: np.ndarray


def train_networks(
    x: np.ndarray,
    targets: NetworkTargets,
    hidden: int,
    weight_decay: float,
    offset_gain: float,
    schedule: Schedule,
    batch_size: int,
    seed: int,
    on_progress: OnProgress,
) -> Layers:
    """The networks start alike and get the same batches, so they differ only by their targets."""
    generator = np.random.default_rng(seed)
    _, count, classes = targets.chances.shape
    first = [
        np.tile(generator.uniform(-1, 1, (outputs, inputs + 1)) / math.sqrt(inputs), (count, 1, 1))
        for inputs, outputs in itertools.pairwise((x.shape[1], hidden, classes))
    ]
    flat = np.concatenate([layer.ravel() for layer in first], dtype=np.float32)
    gradient, mean, squares = np.zeros((3, len(flat)), np.float32)
    layers, gradients = _shaped_like(first, flat), _shaped_like(first, gradient)
    batches = _batches(np.arange(len(x)), batch_size, generator)
    for step, rows in zip(range(schedule.steps), batches, strict=False):
        if step % _STEPS_BETWEEN_REPORTS == 0:
            on_progress(step / schedule.steps, "training")
        batch = NetworkTargets._make(_rows_last(part[rows]) for part in targets)
        backpropagate(layers, x[rows], batch, offset_gain, gradients)
        # The tiny constant keeps an idle weight from decaying into the slow, denormal numbers.
        gradient += weight_decay * flat + 1e-12
        mean += (1 - _MOMENTUM) * (gradient - mean)
        squares += (1 - _SQUARES_DECAY) * (gradient * gradient + _EPSILON**2 - squares)
        rate = schedule.learning_rate * (1 + math.cos(math.pi * step / schedule.steps)) / 2
        rate *= math.sqrt(1 - _SQUARES_DECAY ** (step + 1)) / (1 - _MOMENTUM ** (step + 1))
        flat -= rate * mean / np.sqrt(squares)
    layers[-1][..., -1] *= offset_gain
    return layers


def backpropagate(
    layers: Layers, x: np.ndarray, batch: NetworkTargets, offset_gain: float, gradients: Layers
) -> None:
    """Writes the loss's gradient into `gradients`. The batch has its rows on the last axis."""
    count, width, _ = layers[0].shape
    inputs = np.ones((x.shape[1] + 1, len(x)), np.float32)
    inputs[:-1] = x.T
    last = np.empty((count, width + 1, len(x)), np.float32)
    np.maximum(np.matmul(layers[0], inputs, out=last[:, :-1]), 0, out=last[:, :-1])
    last[:, -1] = offset_gain
    p = softmax(layers[-1] @ last + batch.base, 1)
    by_logit = p * (1 + batch.targets.sum(1, keepdims=True)) - batch.targets
    by_logit -= given_labels(p, batch.chances, 1)[0]
    by_logit *= (batch.weights / np.maximum(batch.weights.sum(1, keepdims=True), 1e-30))[:, None]
    np.matmul(by_logit, last.mT, out=gradients[-1])
    by_unit = layers[1][..., :-1].mT @ by_logit
    by_unit *= last[:, :-1] > 0
    np.matmul(by_unit, inputs.T, out=gradients[0])


def _shaped_like(layers: Sequence[np.ndarray], flat: np.ndarray) -> Layers:
    parts = np.split(flat, np.cumsum([layer.size for layer in layers])[:-1])
    return [part.reshape(layer.shape) for part, layer in zip(parts, layers, strict=True)]


def _rows_last(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values.transpose(*range(1, values.ndim), 0))


def _batches(rows: np.ndarray, size: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Cuts one shuffled pass over the rows after another."""
    waiting = rows[:0]
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, generator.permutation(rows)])
        yield waiting[:size]
        waiting = waiting[size:]
