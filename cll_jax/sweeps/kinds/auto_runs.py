"""The runs of method auto. Each is a chunk of its own, which only effort "high" resumes within."""

import dataclasses
import functools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from cll_jax import auto
from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, warn
from cll_jax.auto import stored
from cll_jax.auto.deep import recipe
from cll_jax.auto.deep.checkpoints import EPOCHS_DONE, Checkpoint
from cll_jax.auto.deep.training import Budget
from cll_jax.auto.recipe import Learned
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.inputs.arrays import ArrayPreprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.stored import describe_preprocessor, rebuild_preprocessor
from cll_jax.labels.statements import Labels
from cll_jax.methods import registry
from cll_jax.sweeps.kinds import figures
from cll_jax.sweeps.kinds.contract import OnEpoch, RunKind
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.settings import Grid, Settings, is_named
from cll_jax.sweeps.store import Chunk, Store
from cll_jax.training.choices import Choices
from cll_jax.training.predictor import Predictor
from cll_jax.training.protocols import HIGH_EFFORT

# The learner chooses its own training, and judges it by cross-fitting over all the rows.
_UNUSED_SETTINGS = (
    *("loss", "beta", "gamma", "gce_q", "sl_alpha", "sl_a", "label_shares", "protocol", "model"),
    *("epochs", "batch_size", "optimizer", "learning_rate", "schedule", "weight_decay"),
    *("validation_share", "precision", "hyperparameters", "augment"),
)
# This is very roughly what the learner spends on a row.
_FLOPS_PER_ROW = 1e8

# This is about what a step spends on one image.
_FLOPS_PER_VIEW = 1e8


class AutoRuns(RunKind):
    """Gives the learner the inputs, the drawn labels and the assumptions."""

    @functools.cached_property
    def _learner(self) -> auto.Learner:
        # One learner serves every run, so the work that needs no labels is done once.
        return auto.Learner(self.inputs(self.dataset.x_train))

    @functools.cached_property
    def _columns(self) -> ArrayPreprocessor | None:
        """Reads a table as `fit` reads an array. Images and embeddings have no such columns."""
        x = self.dataset.x_train
        is_table = x.ndim == 2 and not isinstance(self.dataset, EmbeddedDataset)
        return ArrayPreprocessor.fit(x) if is_table else None

    @staticmethod
    def check_method(method: registry.MethodLike, grid: Grid) -> None:
        if jax.process_count() > 1:
            raise InputError("Method auto runs in one process. Give it a command of its own.")
        if len(grid["method"]) > 1:
            return
        if "loss" in grid:
            raise registry.takes_no_loss(registry.AUTO)
        used = ["epochs"] if HIGH_EFFORT in grid.get("effort", ()) else []
        if unused := [name for name in _UNUSED_SETTINGS if name in grid and name not in used]:
            warn(f"Method auto chooses its own training, and ignores {', '.join(unused)}.")

    def defaults(self, of_protocol: dict[str, Any]) -> dict[str, Any]:
        return {}

    def complete(self, settings: Settings) -> Settings:
        blanks: dict[str, Any] = dict.fromkeys(_UNUSED_SETTINGS)
        return dataclasses.replace(settings, **blanks)

    def chunks(self, runs: Mapping[str, Settings]) -> list[Chunk]:
        return [Chunk([identity]) for identity in runs]

    def flops(self, chunk: Chunk, runs: Sequence[Settings]) -> float:
        return _FLOPS_PER_ROW * len(self.dataset.y_train)

    def train(
        self,
        chunk: Chunk,
        runs: Sequence[Settings],
        store: Store,
        on_progress: OnProgress,
        on_epoch: OnEpoch,
    ) -> None:
        (settings,) = runs
        started, dataset = time.monotonic(), self.dataset
        counts = self.labels(settings).astype(np.float32)
        labels = Labels.from_counts(np.arange(dataset.num_classes), counts)
        choices = self.choices(settings)
        learned = self.learn(labels, choices, chunk, store, on_progress)
        predictions = learned.predictor.log_probabilities(self.inputs(dataset.x_test)).argmax(1)
        outcome = figures.cross_fitted(
            learned.log_p,
            counts[learned.judged_rows(labels)],
            np.asarray(choices.assumptions.t_hat),
            predictions,
            dataset,
        )
        on_progress(1.0, "auto")
        chunk.outcomes = [outcome | {"chosen": learned.description, "auto_version": auto.VERSION}]
        chunk.finished, chunk.seconds = True, chunk.seconds + time.monotonic() - started
        description, arrays = stored.describe_predictor(learned.predictor)
        if self._columns is not None:
            inputs, scales = describe_preprocessor(self._columns)
            arrays |= scales | {"inputs": np.array(json.dumps(inputs))}
        store.save(chunk, arrays | {"predictor": np.array(json.dumps(description))})

    def choices(self, settings: Settings) -> Choices:
        """What the learner is asked for."""
        return Choices(
            self.simulation.assumptions(settings),
            settings.seed,
            epochs=settings.epochs,
            match_shares=settings.class_shares is not None,
            transition_known=not is_named(settings.assume, "uniform"),
        )

    def learn(
        self, labels: Labels, choices: Choices, chunk: Chunk, store: Store, on_progress: OnProgress
    ) -> Learned:
        """The fit itself. A long one may save the unfinished chunk in the store."""
        return self._learner.learn(labels, choices, lambda share, _: on_progress(share, "auto"))

    def figures(self, settings: Settings, outcome: Record) -> Record:
        return outcome

    def predictor(self, settings: Settings, arrays: Arrays, index: int) -> Predictor:
        description, dataset = json.loads(str(arrays["predictor"])), self.dataset
        shape = self.stored_inputs(arrays)(dataset.x_train[:1]).shape[1:]
        return stored.rebuild_predictor(description, arrays, shape, dataset.num_classes)

    def inputs(self, x: np.ndarray) -> Rows:
        return self.dataset.rows(x) if self._columns is None else self._columns.transform(x)

    def stored_inputs(self, arrays: Arrays) -> Callable[[np.ndarray], Rows]:
        if "inputs" not in arrays:  # Only a table has columns to store.
            return self.dataset.rows
        return rebuild_preprocessor(json.loads(str(arrays["inputs"])), arrays).transform


class DeepRuns(AutoRuns):
    """Of the settings for training, only `epochs` applies."""

    def complete(self, settings: Settings) -> Settings:
        if settings.encoder is not None:
            raise registry.not_with_high_effort("encoder")
        recipe.check_images(self.dataset.x_train.shape)
        completed = super().complete(settings)
        return dataclasses.replace(completed, effort=HIGH_EFFORT, epochs=settings.epochs)

    def flops(self, chunk: Chunk, runs: Sequence[Settings]) -> float:
        epochs_left = self._epochs(runs[0]) - chunk.epochs_done
        return _FLOPS_PER_VIEW * len(self.dataset.y_train) * epochs_left

    def estimate_seconds(self, chunks: Sequence[tuple[Chunk, Sequence[Settings]]]) -> float:
        """The time that these chunks have left, from timing a few steps of the first."""
        if not chunks:
            return 0.0
        (first,) = chunks[0][1]
        shape, choices = self.dataset.x_train.shape, self.choices(first)
        epochs_left = sum(self._epochs(runs[0]) - chunk.epochs_done for chunk, runs in chunks)
        return epochs_left * recipe.epoch_seconds(shape, choices, self.execution)

    def learn(
        self, labels: Labels, choices: Choices, chunk: Chunk, store: Store, on_progress: OnProgress
    ) -> Learned:
        started, earlier = time.monotonic(), chunk.seconds

        def save(arrays: Arrays) -> None:
            if store.resumes:
                seconds = earlier + time.monotonic() - started
                store.save(Chunk(chunk.ids, int(arrays[EPOCHS_DONE]), seconds=seconds), arrays)

        # Only a chunk that was saved has spent any time.
        checkpoint = Checkpoint(store.arrays(chunk) if earlier else None, save)
        images = self.dataset.rows(self.dataset.x_train)
        fit = recipe.DeepFit(self._learner, images, labels, choices, self.execution)
        return fit.learn(checkpoint, on_progress)

    def _epochs(self, settings: Settings) -> int:
        return Budget.of(self.dataset.x_train.shape, self.choices(settings)).epochs
