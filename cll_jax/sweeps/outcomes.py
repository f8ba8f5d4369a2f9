"""What is recorded about a run as it trains, and the figures that follow from it."""

import math
from typing import Any

import numpy as np

from cll_jax.datasets import Dataset
from cll_jax.sweeps.records import selection_criterion
from cll_jax.training.step import Totals
from cll_jax.training.trainer import Feed, Trainer

_SERIES = (
    "epoch",
    "train_loss",
    "ascent_share",
    "validation_loss",
    "validation_hit_rate",
    "test_accuracy",
)
Outcome = dict[str, Any]


def new_outcome() -> Outcome:
    history: dict[str, list[float]] = {name: [] for name in _SERIES}
    return {
        "history": history,
        "ascents": 0.0,
        "diverged_at_epoch": None,
        "per_class_accuracy": None,
    }


def in_last_tenth(epoch: int, epochs: int) -> bool:
    return epoch > epochs - math.ceil(epochs / 10)


def record_training(outcomes: list[Outcome], epoch: int, means: Totals) -> None:
    """Notes what every epoch tells for free: its ascents, and whether the loss is still finite."""
    for run, outcome in _alive(outcomes):
        outcome["ascents"] += float(means.ascents[run])
        if not math.isfinite(means.loss[run]):
            outcome["diverged_at_epoch"] = epoch


def record_scores(
    outcomes: list[Outcome], epoch: int, means: Totals, trainer: Trainer, test: Feed, data: Dataset
) -> None:
    """Scores the epoch just trained. The test labels are used in this module alone."""
    logits = trainer.logits(test)
    correct = trainer.decode(logits) == data.y_test
    series = {"train_loss": means.loss, "test_accuracy": correct.mean(1)}
    if trainer.program.method.ascends:
        series["ascent_share"] = means.ascents
    held_out = np.stack([job.validation_rows for job in trainer.jobs])
    if held_out.size:
        series["validation_loss"], series["validation_hit_rate"] = trainer.validate(held_out)
    for run, outcome in _alive(outcomes):
        values = {name: float(f"{each[run]:.7g}") for name, each in series.items()}
        if not (np.isfinite(logits[run]).all() and all(map(math.isfinite, values.values()))):
            outcome["diverged_at_epoch"] = epoch
            continue
        for name, value in (values | {"epoch": epoch}).items():
            outcome["history"][name].append(value)
        outcome["per_class_accuracy"] = _per_class(correct[run], data)


def pipeline_outcome(
    log_p: np.ndarray, counts: np.ndarray, t_hat: np.ndarray, predictions: np.ndarray, data: Dataset
) -> Outcome:
    """The figures of a run without epochs, from its test predictions and [m, K] held-out ones.

    Its validation loss is the forward correction's: the labels' mean −log likelihood under T̂.
    """
    correct, labelled = predictions == data.y_test, counts > 0
    chances = np.maximum(np.exp(log_p) @ t_hat, np.finfo(np.float32).tiny)
    figures = {
        "test_accuracy": correct.mean(),
        "test_accuracy_last_tenth": correct.mean(),
        "validation_loss": np.average(-np.log(chances[labelled]), weights=counts[labelled]),
        "validation_hit_rate": counts[np.arange(len(counts)), log_p.argmax(1)].sum() / counts.sum(),
    }
    return (
        summarise(new_outcome(), None)
        | {name: _mean([value]) for name, value in figures.items()}
        | {"per_class_accuracy": _per_class(correct, data)}
    )


def summarise(outcome: Outcome, protocol: str | None) -> dict[str, Any]:
    """A finished run's figures. One that diverged has none but its history up to then."""
    history = outcome["history"]
    diverged = outcome["diverged_at_epoch"] is not None
    usable = new_outcome()["history"] if diverged else history
    accuracy, epochs = usable["test_accuracy"], usable["epoch"]
    late = sum(in_last_tenth(epoch, epochs[-1]) for epoch in epochs)
    criterion = usable[selection_criterion(protocol)]
    best = int(np.argmin(criterion)) if criterion else None
    return {
        "diverged": diverged,
        "diverged_at_epoch": outcome["diverged_at_epoch"],
        "test_accuracy": _mean(accuracy[-1:]),
        "test_accuracy_last_tenth": _mean(accuracy[-late:]),
        "test_accuracy_at_best_validation": None if best is None else accuracy[best],
        "best_validation_epoch": None if best is None else epochs[best],
        "validation_loss": _mean(usable["validation_loss"][-1:]),
        "validation_hit_rate": _mean(usable["validation_hit_rate"][-1:]),
        "ascent_share": round(outcome["ascents"] / epochs[-1], 6)
        if usable["ascent_share"]
        else None,
        "per_class_accuracy": None if diverged else outcome["per_class_accuracy"],
        "history": history,
    }


def _per_class(correct: np.ndarray, data: Dataset) -> list[float | None]:
    sizes = np.bincount(data.y_test, minlength=data.num_classes)
    hits = np.bincount(data.y_test, correct, data.num_classes)
    return [
        round(float(hit / size), 6) if size else None for hit, size in zip(hits, sizes, strict=True)
    ]


def _alive(outcomes: list[Outcome]) -> list[tuple[int, Outcome]]:
    return [pair for pair in enumerate(outcomes) if pair[1]["diverged_at_epoch"] is None]


def _mean(values: list[float]) -> float | None:
    return float(f"{np.mean(values):.7g}") if values else None
