"""The candidates, and their blend: probabilities for the training rows, once for each fold."""

import dataclasses
from collections.abc import Callable

import numpy as np

from cll_jax.auto import pooling
from cll_jax.auto.blend import Candidate, Expectations, fit_blend
from cll_jax.auto.confidence import stability
from cll_jax.auto.features.graph import Graph
from cll_jax.auto.likelihood import ASSUMED_NOISE
from cll_jax.labels.statements import Labels
from cll_jax.training.choices import Choices

# The usual weights; that of a width is before it is shared between the graphs.
_WIDTHS = {2: 0.3, 4: 0.5, 8: 1.0, 16: 1.0, 32: 1.0, 64: 0.5, 128: 0.3}
_RIDGE, _MODEL, _CONSENSUS = 0.25, 1.0, 6.0
# How firmly the blend is held to class shares; see `Expectations`.
_GUESSED_SHARES, _GIVEN_SHARES = 10.0, 500.0

# From [folds + 1, K, K] estimates of T to named [n, folds + 1, K] scores.
FitModels = Callable[[np.ndarray], list[tuple[str, np.ndarray]]]


@dataclasses.dataclass(frozen=True)
class Teacher:
    """What the candidates conclude together.

    Attributes:
        probabilities: [n, folds + 1, K], without each fold's labels and last with all.
        matrices: [folds + 1, K, K], the estimates of T.
        parts: each kind of candidate, with its share of the weight.
        candidates: how many were blended.
    """

    probabilities: np.ndarray
    matrices: np.ndarray
    parts: dict[str, float]
    candidates: int


def teach(
    z: np.ndarray,
    graphs: list[Graph],
    marks: Labels,
    fold_of: np.ndarray,
    choices: Choices,
    fit_models: FitModels,
) -> Teacher:
    """Blends pooled labels and ridge regressions, and then again with what is built on them."""
    t_hat, given = choices.assumptions.t_hat, choices.match_shares
    unknown = not choices.transition_known
    seen = fold_of[:, None] != np.arange(fold_of.max() + 2)
    signal = pooling.label_signal(marks, t_hat, seen, unbias=unknown)
    widths = [width for width in _WIDTHS if width == 2 or 4 * width <= len(z)]
    candidates = [
        Candidate.of("pooled labels", scores, _WIDTHS[width] / len(graphs))
        for graph in graphs
        for width, scores in zip(widths, pooling.over_graph(graph, signal, widths), strict=True)
    ]
    candidates += [Candidate.of("ridge regression", s, _RIDGE) for s in pooling.by_ridge(z, signal)]
    shares = np.tile(choices.assumptions.class_shares, (seen.shape[1], 1))
    expected = Expectations(t_hat, unknown, shares, _GIVEN_SHARES if given else _GUESSED_SHARES)
    first = fit_blend(candidates, marks, fold_of, expected)

    by_graph = first.weights[-1, : len(graphs) * len(widths)].reshape(len(graphs), -1).sum(1)
    votes = pooling.consensus(graphs[by_graph.argmax()], first.scores(candidates), shares, given)
    candidates.append(Candidate.of("the neighbours' vote", votes, _CONSENSUS))
    for name, scores in fit_models(first.matrices(t_hat, ASSUMED_NOISE)):
        candidates.append(Candidate.of(name, scores, _MODEL))
    if not given:
        expected = expected._replace(shares=(votes.sum(0) + shares) / (len(z) + 1))
    expected = expected._replace(confidence=_plausible_confidence(candidates, votes))
    blend = fit_blend(candidates, marks, fold_of, expected)
    probabilities = blend.probabilities(candidates)
    if not (given or blend.biased) and _one_class_does_better(probabilities, marks, fold_of):
        # A very common class, hardly ever named, has been taken for a bias against naming it.
        implied = (seen * marks.weights[:, None]).T @ marks.counts @ choices.assumptions.t_inv
        implied = np.maximum(implied, 1)
        shares = implied / implied.sum(1, keepdims=True)
        expected = Expectations(t_hat, False, shares, _GIVEN_SHARES, confidence=0)
        blend = fit_blend(candidates, marks, fold_of, expected)
        probabilities = blend.probabilities(candidates)

    parts = dict.fromkeys((own.name for own in candidates), 0.0)
    for own, weight in zip(candidates, blend.weights[-1] / blend.weights[-1].sum(), strict=True):
        parts[own.name] += float(weight)
    return Teacher(probabilities, blend.matrices(t_hat), parts, len(candidates))


def _one_class_does_better(probabilities: np.ndarray, marks: Labels, fold_of: np.ndarray) -> bool:
    """Whether always predicting the least named class would contradict far fewer labels."""
    rows, mask = np.arange(len(fold_of)), marks.counts > 0
    hits, fewest = mask[rows, probabilities[rows, fold_of].argmax(1)].sum(), mask.sum(0).min()
    return bool(hits > 2 * fewest and hits - fewest > 3 * np.sqrt(hits + fewest))


def _plausible_confidence(candidates: list[Candidate], votes: np.ndarray) -> float:
    """How often a prediction is right, judged from how well folds and neighbours agree.

    Labels cannot tell a model's errors from their own, so with few of them this decides how sure
    the model is.
    """
    rows = slice(None, None, len(votes) // 10_000 + 1)
    scores = np.sum([own.usual_weight * own.scores[rows] for own in candidates], 0)
    return min(0.98, float(stability(scores) * np.sqrt(votes[rows, -1].max(1).mean())))
