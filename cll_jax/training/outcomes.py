"""What is recorded about a run as it trains, and the figures that follow from it."""

import math
from typing import Any

import numpy as np

from cll_jax.data import Dataset
from cll_jax.training.step import Totals
from cll_jax.training.trainer import Feed, Trainer

_SERIES = ("train_loss", "ascent_share", "validation_loss", "validation_hit_rate", "test_accuracy")


def new_outcome() -> dict[str, Any]:
    history: dict[str, list[float]] = {name: [] for name in _SERIES}
    return {"history": history, "diverged_at_epoch": None, "per_class_accuracy": None}


def record_epoch(
    outcomes: list[dict[str, Any]], trainer: Trainer, means: Totals, test: Feed, dataset: Dataset
) -> None:
    """Scores the epoch just trained. The test labels are used here and nowhere else."""
    logits = trainer.logits(test)
    correct = trainer.decode(logits) == dataset.y_test
    series = {"train_loss": means.loss, "test_accuracy": correct.mean(1)}
    if trainer.program.method.ascends:
        series["ascent_share"] = means.ascents
    if len(trainer.jobs[0].validation_rows):
        series["validation_loss"], series["validation_hit_rate"] = trainer.validate()
    sizes = np.bincount(dataset.y_test, minlength=dataset.num_classes)
    for run, outcome in enumerate(outcomes):
        if outcome["diverged_at_epoch"] is not None:
            continue
        history = outcome["history"]
        values = {name: float(f"{each[run]:.7g}") for name, each in series.items()}
        if not (np.isfinite(logits[run]).all() and all(map(math.isfinite, values.values()))):
            outcome["diverged_at_epoch"] = len(history["train_loss"]) + 1
            outcome["per_class_accuracy"] = None
            continue
        for name, value in values.items():
            history[name].append(value)
        hits = np.bincount(dataset.y_test, correct[run], dataset.num_classes)
        outcome["per_class_accuracy"] = [
            round(float(hit / size), 6) if size else None
            for hit, size in zip(hits, sizes, strict=True)
        ]


def summarise(outcome: dict[str, Any], protocol: str | None) -> dict[str, Any]:
    """A finished run's figures. One that diverged has none but its history up to then."""
    history = outcome["history"]
    diverged = outcome["diverged_at_epoch"] is not None
    usable = {name: [] if diverged else values for name, values in history.items()}
    accuracy = usable["test_accuracy"]
    criterion = usable[selection_criterion(protocol)]
    best = int(np.argmin(criterion)) if criterion else None
    return {
        "diverged": diverged,
        "diverged_at_epoch": outcome["diverged_at_epoch"],
        "test_accuracy": _mean(accuracy[-1:]),
        "test_accuracy_last_tenth": _mean(accuracy[-math.ceil(len(accuracy) / 10) :]),
        "test_accuracy_at_best_validation": None if best is None else accuracy[best],
        "best_validation_epoch": None if best is None else best + 1,
        "validation_loss": _mean(usable["validation_loss"][-1:]),
        "validation_hit_rate": _mean(usable["validation_hit_rate"][-1:]),
        "ascent_share": _mean(usable["ascent_share"]),
        "per_class_accuracy": outcome["per_class_accuracy"],
        "history": history,
    }


def selection_criterion(protocol: str | None) -> str:
    """The validation figure whose lowest value picks an epoch or a learning rate."""
    return "validation_hit_rate" if protocol == "exclusion" else "validation_loss"


def _mean(values: list[float]) -> float | None:
    return float(f"{np.mean(values):.7g}") if values else None
