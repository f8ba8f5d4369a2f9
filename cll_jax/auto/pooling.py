"""Class scores from the labels of similar rows.

E[label | x] = Tᵀp(x), so an average of labels over similar rows names their class least often.
Scores are [N, folds + 1, K]: once without each fold's labels, and last with all of them.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.auto.features.graph import Graph, spread, step
from cll_jax.labels.statements import Labels

_RIDGE_RANKS = (4, 16, 64)
# A class that is hardly ever named must not make its few labels count without limit.
_LARGEST_CORRECTION = 3.0
_HELD_ROUNDS, _FREE_ROUNDS, _STEPS_PER_ROUND = 4, 5, 6
_LOOSE_HOLD = 0.6
_LABEL_PULL, _NEIGHBOUR_PULL = 2.0, 6.0
_BALANCED_ROWS = 8192


def label_signal(marks: Labels, t_hat: np.ndarray, seen: np.ndarray, unbias: bool) -> np.ndarray:
    """What each row's own labels say for each class, [n, folds + 1, K], with mean 0.

    `seen` is [n, folds + 1]. Each label's frequency is subtracted, so that neither noise nor bias
    favours a class; with `unbias`, a label also counts for more the rarer it is.
    """
    size, expected = len(t_hat), t_hat.mean(0)
    decoder = _decoder(t_hat)
    signal = np.zeros((*seen.shape, size), np.float32)
    for fold, weights in enumerate((seen * marks.weights[:, None]).T):
        labels, frequencies = _centred(marks.counts, weights)
        if unbias:
            labels *= expected / np.maximum(frequencies, expected / _LARGEST_CORRECTION)
        # To first order, a true label shifts the log-likelihood K times as far as a "not" does.
        signal[:, fold] = labels @ decoder + size * _centred(marks.known_mask, weights)[0]
    return signal


def over_graph(graph: Graph, signal: np.ndarray, widths: list[int]) -> Iterator[np.ndarray]:
    """The signal after walks of each of the rising widths."""
    values, done = jnp.asarray(_padded(signal, graph).reshape(len(graph.steps), -1)), 0
    for width in widths:
        values, done = spread(graph, values, width - done), width
        # A short walk of even length would all but miss the very nearest neighbours.
        scores = (values + spread(graph, values, 1)) / 2 if width <= 4 else values
        yield np.asarray(scores)[: len(signal)].reshape(signal.shape)


def by_ridge(z: np.ndarray, signal: np.ndarray) -> Iterator[np.ndarray]:
    """Ridge regressions of the signal on z, which keep about 4, 16 and 64 directions."""
    centre, rows = z.mean(0), len(z)
    variances, axes = np.linalg.eigh((z.T @ z / rows - np.outer(centre, centre)).astype(float))
    variances = np.maximum(variances, 1e-4 * variances[-1] + 1e-12)
    moments = axes.T @ (z.T @ signal.reshape(rows, -1)) / rows
    for rank in dict.fromkeys(min(rank, len(variances)) for rank in _RIDGE_RANKS):
        slopes = (axes @ (moments / (variances + variances[-rank])[:, None])).astype(np.float32)
        yield (z @ slopes - centre @ slopes).reshape(signal.shape)


def consensus(graph: Graph, scores: np.ndarray, shares: np.ndarray, firm: bool) -> np.ndarray:
    """Lets neighbours vote until classes end where the graph is thin (a mean-field Potts model).

    Each round sets q ← softmax(2·scores + 6·P⁶q + b). At first b holds the classes to the
    [folds + 1, K] shares, so that none vanishes because biased labels hide it. Unless the shares
    are `firm` it then lets go, and each class takes the size of its clusters. Returns P⁶q.
    """
    rows, size = len(scores), len(graph.steps)
    chosen = np.random.default_rng(0).permutation(rows)[:_BALANCED_ROWS]
    sample = np.resize(chosen, min(size, _BALANCED_ROWS))
    weights = np.float32(np.arange(len(sample)) < rows) / len(chosen)
    field = _padded(_LABEL_PULL * scores / (scores.std() or 1), graph)
    holds = np.ones(_HELD_ROUNDS + _FREE_ROUNDS, np.float32)
    holds[_HELD_ROUNDS:] = 1 if firm else _LOOSE_HOLD
    return np.asarray(_votes(graph, field, np.float32(shares), holds, sample, weights))[:rows]


@jax.jit
def _votes(
    graph: Graph,
    field: jax.Array,
    shares: jax.Array,
    holds: jax.Array,
    sample: jax.Array,
    weights: jax.Array,
) -> jax.Array:
    def vote(index: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        votes, scales = state
        odds = jax.nn.softmax(field + _NEIGHBOUR_PULL * votes) + 1e-12
        scales = _balancing(odds[sample], weights, shares, holds[index], scales)
        odds *= scales[None]
        votes = (odds / odds.sum(2, keepdims=True)).reshape(len(field), -1)
        votes = jax.lax.fori_loop(0, _STEPS_PER_ROUND, lambda _, own: step(graph, own), votes)
        return votes.reshape(field.shape), scales

    return jax.lax.fori_loop(0, len(holds), vote, (jnp.zeros_like(field), jnp.ones_like(shares)))[0]


def _balancing(
    odds: jax.Array, weights: jax.Array, shares: jax.Array, hold: jax.Array, scales: jax.Array
) -> jax.Array:
    """Sinkhorn's factors exp(b), which give the classes their shares; with hold < 1, part way."""
    odds = jnp.moveaxis(odds, 0, 1)

    def rescale(_: int, scales: jax.Array) -> jax.Array:
        totals = jnp.einsum("fnk,fk->fn", odds, scales)
        return (shares / jnp.einsum("fnk,fn->fk", odds, weights[None] / totals)) ** hold

    return jax.lax.fori_loop(0, 20, rescale, scales)


def _decoder(t_hat: np.ndarray) -> np.ndarray:
    """[K labels, K classes]: a damped inverse of T̂, which is −I for uniform labels of mean 0."""
    size, scale = len(t_hat), np.sqrt(np.maximum(t_hat.mean(0), 1e-3 / len(t_hat)))
    contrasts = (t_hat - t_hat.mean(0)) / scale
    gram = contrasts @ contrasts.T
    strength = np.trace(gram) / (size - 1)
    damped = np.linalg.solve(gram + strength * np.eye(size), contrasts / scale).T
    return 2 * strength * damped * (size - 1) / size


def _centred(counts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weighted = counts * weights[:, None]
    frequencies = weighted.sum(0) / (weighted.sum() or 1)
    return weighted - weighted.sum(1, keepdims=True) * frequencies, frequencies


def _padded(values: np.ndarray, graph: Graph) -> np.ndarray:
    return np.pad(values, ((0, len(graph.steps) - len(values)), (0, 0), (0, 0)))
