"""What is recorded about a run as it trains, and the figures that follow from it.

An outcome is the running record that a checkpoint holds. The test labels reach nothing else.
"""

import math
from collections.abc import Sequence

import numpy as np

from cll_jax.datasets import Dataset
from cll_jax.maths.arguments import Array, Scalar
from cll_jax.maths.metrics import brier_score
from cll_jax.sweeps.records import FIGURES, Record
from cll_jax.training.protocols import selection_criterion
from cll_jax.training.step import Totals

_SERIES = (
    "epoch",
    "train_loss",
    "ascent_share",
    "validation_loss",
    "validation_hit_rate",
    "test_accuracy",
)


def new_outcome() -> Record:
    """The outcome of a run before its first epoch."""
    return {
        "history": {name: [] for name in _SERIES},
        "ascents": 0.0,
        "diverged_at_epoch": None,
        "per_class_accuracy": None,
    }


def in_last_tenth(epoch: int, epochs: int) -> bool:
    """Whether an epoch, which counts from 1, is among the last 10% of them."""
    return epoch > epochs - math.ceil(epochs / 10)


def record_training(outcomes: Sequence[Record], epoch: int, means: Totals) -> None:
    """Notes what every epoch tells for free: its ascents, and whether the loss is still finite."""
    for run, outcome in _not_diverged(outcomes):
        outcome["ascents"] += float(means.ascents[run])
        if not math.isfinite(means.loss[run]):
            outcome["diverged_at_epoch"] = epoch


def record_scores(
    outcomes: Sequence[Record], epoch: int, means: Totals, ascends: bool, dataset: Dataset
) -> None:
    """Notes an epoch's scores on the test rows and the held-out ones."""
    assert means.scores is not None
    hits, finite, validation = means.scores
    sizes = _class_sizes(dataset)
    series = {"train_loss": means.loss, "test_accuracy": hits.sum(1) / sizes.sum()}
    if ascends:
        series["ascent_share"] = means.ascents
    names = ("validation_loss", "validation_hit_rate", "validation_brier")
    series.update(zip(names, validation, strict=False))
    for run, outcome in _not_diverged(outcomes):
        scores = {name: _rounded(values[run]) for name, values in series.items()}
        # A method may decode to infinite scores, which give no probabilities, without diverging.
        brier = scores.pop("validation_brier", math.nan)
        outcome["validation_brier"] = brier if math.isfinite(brier) else None
        if not (finite[run] and all(map(math.isfinite, scores.values()))):
            outcome["diverged_at_epoch"] = epoch
            continue
        for name, score in (scores | {"epoch": epoch}).items():
            outcome["history"][name].append(score)
        outcome["per_class_accuracy"] = _per_class_accuracy(hits[run], sizes)


def of_epoch(
    outcomes: Sequence[Record], epoch: int, means: Totals, ascends: bool
) -> dict[int, Record]:
    """The figures of the epoch just recorded, for each run that has not diverged."""
    figures = {}
    for run, outcome in _not_diverged(outcomes):
        scores: Record = {"epoch": epoch, "train_loss": _rounded(means.loss[run])}
        if ascends:
            scores["ascent_share"] = _rounded(means.ascents[run])
        if (history := outcome["history"])["epoch"][-1:] == [epoch]:
            scores |= {name: series[-1] for name, series in history.items() if series}
        figures[run] = scores
    return figures


def summarise(outcome: Record, protocol: str | None) -> Record:
    """A finished run's figures. One that diverged has only its history up to then."""
    history = outcome["history"]
    figures = _no_figures() | {"history": history}
    figures["estimated_shares"] = outcome.get("estimated_shares")
    if outcome["diverged_at_epoch"] is not None:
        return figures | {"diverged": True, "diverged_at_epoch": outcome["diverged_at_epoch"]}
    accuracies, epochs = history["test_accuracy"], history["epoch"]
    late_epochs = sum(in_last_tenth(epoch, epochs[-1]) for epoch in epochs)
    figures["test_accuracy"] = accuracies[-1]
    figures["test_accuracy_last_tenth"] = _rounded(np.mean(accuracies[-late_epochs:]))
    figures["per_class_accuracy"] = outcome["per_class_accuracy"]
    if history["validation_loss"]:
        best = np.argmin(history[selection_criterion(protocol)])
        figures["test_accuracy_at_best_validation"] = accuracies[best]
        figures["best_validation_epoch"] = epochs[best]
        figures["validation_loss"] = history["validation_loss"][-1]
        figures["validation_hit_rate"] = history["validation_hit_rate"][-1]
        # A checkpoint of the first release has none.
        figures["validation_brier"] = outcome.get("validation_brier")
    if history["ascent_share"]:
        figures["ascent_share"] = round(outcome["ascents"] / epochs[-1], 6)
    return figures


def cross_fitted(
    log_p: np.ndarray,
    counts: np.ndarray,
    t_hat: np.ndarray,
    predictions: np.ndarray,
    dataset: Dataset,
) -> Record:
    """The figures of a run without epochs.

    Its validation loss is the forward correction's: the labels' mean −log likelihood under T̂.

    Args:
        log_p: [m, K] for the labelled rows, each from a model that did not train on it.
        counts: [m, K], the labels of those rows.
        t_hat: [K, K], the assumed matrix.
        predictions: The predicted class of each test row.
        dataset: The source of the test labels.
    """
    correct, labelled = predictions == dataset.y_test, counts > 0
    chances = np.maximum(np.exp(log_p) @ t_hat, np.finfo(np.float32).tiny)
    loss = np.average(-np.log(chances[labelled]), weights=counts[labelled])
    hits = counts[np.arange(len(counts)), log_p.argmax(1)]
    test_hits = np.bincount(dataset.y_test, correct, dataset.num_classes)
    return _no_figures() | {
        "test_accuracy": _rounded(correct.mean()),
        "test_accuracy_last_tenth": _rounded(correct.mean()),
        "validation_loss": _rounded(loss),
        "validation_hit_rate": _rounded(hits.sum() / counts.sum()),
        "validation_brier": _rounded(brier_score(chances, counts)),
        "per_class_accuracy": _per_class_accuracy(test_hits, _class_sizes(dataset)),
    }


def _no_figures() -> Record:
    return dict.fromkeys(FIGURES) | {"diverged": False, "history": new_outcome()["history"]}


def _class_sizes(dataset: Dataset) -> np.ndarray:
    return np.bincount(dataset.y_test, minlength=dataset.num_classes)


def _per_class_accuracy(hits: Array, sizes: np.ndarray) -> list[float | None]:
    pairs = zip(hits.tolist(), sizes.tolist(), strict=True)
    return [round(hit / size, 6) if size else None for hit, size in pairs]


def _not_diverged(outcomes: Sequence[Record]) -> list[tuple[int, Record]]:
    return [(run, each) for run, each in enumerate(outcomes) if each["diverged_at_epoch"] is None]


def _rounded(value: Scalar) -> float:
    """The seven digits that a float32 holds."""
    return float(f"{value:.7g}")
