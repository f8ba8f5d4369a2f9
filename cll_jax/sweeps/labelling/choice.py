"""Checking the settings that give a run's labels, and choosing the labeller for them."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.datasets import Dataset
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.datasets.label_files import LabelTable
from cll_jax.methods import Assumptions
from cll_jax.sweeps.labelling import labellers
from cll_jax.sweeps.labelling.labellers import FunctionLabeller, arguments_of
from cll_jax.sweeps.labelling.matrices import assumed_matrix, stack_of
from cll_jax.sweeps.settings import (
    MATRIX_NOISES,
    MATRIX_SETTINGS,
    NOISE_NAMES,
    NOISE_SETTINGS,
    Grid,
    Settings,
    is_function,
    is_named,
)

_BY_NAME: dict[str, type[labellers.Labeller]] = {
    "instance": labellers.InputLabeller,
    "human": labellers.HumanLabeller,
    "candidates": labellers.CandidateLabeller,
}
# These decide a run's labels, together with its seed if they are drawn.
_LABEL_SETTINGS = (
    *("transition", "noise", "noise_rate", *NOISE_SETTINGS.values()),
    *("labels_per_example", "labels_file"),
)
# A longer stack of matrices was probably meant to have one for each example.
_USUAL_MATRICES_TO_SWEEP = 100


class Labelling:
    """The labels of one data set, for any settings."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        # An encoder's features are blank until the runs are planned, and must not change labels.
        self._original = dataset.images if isinstance(dataset, EmbeddedDataset) else dataset
        # A labeller holds its settings, so no other array can take over an `id` in its key.
        self._labellers: dict[Hashable, labellers.Labeller] = {}

    def assumptions(self, settings: Settings) -> Assumptions:
        """What the learner is told, with the implied label shares."""
        if is_named(settings.assume, "true"):
            t_hat = self.labeller(settings).true_matrix()
        elif is_named(settings.assume, "measured"):
            t_hat = self.labeller(settings).measured_matrix
        else:
            t_hat = assumed_matrix(settings, self.dataset.num_classes)
        assumptions = Assumptions.of(t_hat, settings.class_shares)
        return assumptions._replace(
            **settings.given("gce_q", "sl_alpha", "sl_a", "hyperparameters")
        )

    def labels(self, settings: Settings) -> np.ndarray:
        """The [n, K] counts of the complementary labels of all training rows."""
        return self.labeller(settings).labels

    def labeller(self, settings: Settings) -> labellers.Labeller:
        """The labeller for these settings. Runs with the same labels share one."""
        values = [getattr(settings, name) for name in _LABEL_SETTINGS]
        values.append(settings.seed if settings.labels_file is None else None)
        key = tuple(each if isinstance(each, str | int | float) else (id(each),) for each in values)
        if key not in self._labellers:
            self._labellers[key] = _labeller_type(settings)(settings, self._original)
        return self._labellers[key]

    def unstacked(self, grid: Grid) -> Grid:
        """Reads an array of matrices as several runs, unless it has one for each training row."""
        return grid | {
            name: [each for value in grid[name] for each in self._matrices(name, value)]
            for name in MATRIX_SETTINGS
            if name in grid
        }

    def complete(self, settings: Settings, grid: Grid) -> Settings:
        """Checks the settings that give the labels, and blanks those that have no effect.

        Beside other noises, a setting that this one has no use for is meant for the others.
        """
        noise, noises = settings.noise, grid.get("noise", [settings.noise])
        changes: dict[str, Any] = {"assume": settings.assumed}
        if stack_of(settings.assumed) is not None:
            changes["assume"] = "uniform"
        changes |= {name: None for of, name in NOISE_SETTINGS.items() if not is_named(noise, of)}
        if settings.labels_file is not None:
            is_clean = is_named(noise, *MATRIX_NOISES) and not settings.noise_rate
            if not (is_clean and is_named(settings.transition, "uniform")):
                raise InputError(
                    "Labels from a file are not drawn: leave out transition and noise."
                )
            if "labels_per_example" not in grid:
                table = LabelTable.read(
                    settings.labels_file, "labels_file", self.dataset.num_classes
                )
                changes["labels_per_example"] = table.columns_in_use
            return dataclasses.replace(settings, **changes, transition=None)
        if settings.noise_rate and not _takes_rate(noise):
            if not any(map(_takes_rate, noises)):
                raise InputError("This noise has its own rates, so leave out noise_rate.")
            changes["noise_rate"] = 0.0
        if is_named(noise, "candidates"):
            _check_candidates(settings, alone=len(noises) == 1)
            changes["labels_per_example"] = 1
        if is_named(noise, "human") and settings.human_labels is None:
            raise InputError("The noise human needs human_labels: the classes that people gave.")
        if settings.labels_per_example >= (size := self.dataset.num_classes):
            raise InputError(f"With {size} classes, labels_per_example is at most {size - 1}.")
        return dataclasses.replace(settings, **changes)

    def _matrices(self, name: str, value: object) -> list[object]:
        if (stack := stack_of(value)) is None:
            return [value]
        rows = (len(self.dataset.y_train), self.dataset.full_train_size)
        if len(stack) not in (0, *rows) and not isinstance(value, str):
            if len(stack) > _USUAL_MATRICES_TO_SWEEP:
                warn(
                    f"Each of the {len(stack):,} matrices of {name} gets a run of its own. One for "
                    f"each training example would be {rows[0]:,}."
                )
            return list(stack)
        if name == "assume":
            raise InputError(
                "A sweep's learner assumes one [K, K] matrix for all examples. With assume=true it "
                "is told the mean of the true ones for each class."
            )
        return [value]


def _labeller_type(settings: Settings) -> type[labellers.Labeller]:
    if settings.labels_file is not None:
        return labellers.FileLabeller
    if is_named(settings.noise, *_BY_NAME):
        return _BY_NAME[str(settings.noise)]
    if is_function(settings.noise):
        return FunctionLabeller
    if stack_of(settings.transition) is None and stack_of(settings.noise) is None:
        return labellers.MatrixLabeller
    return labellers.ExampleLabeller


def _takes_rate(noise: object) -> bool:
    if is_function(noise):
        return "noise_rate" in arguments_of(noise)
    return is_named(noise, *NOISE_NAMES) and not is_named(noise, "human")


def _check_candidates(settings: Settings, alone: bool) -> None:
    if not is_named(settings.transition, "uniform"):
        raise InputError("Candidate sets are not drawn from a matrix, so leave out transition.")
    if alone and settings.labels_per_example != 1:
        raise InputError(
            "Every class outside a candidate set is a label, so leave out labels_per_example; "
            "candidate_rate decides the sets' size."
        )
