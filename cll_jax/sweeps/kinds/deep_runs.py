"""The runs of method auto with effort "high", which train a network on and resume within it."""

import dataclasses
import time
from collections.abc import Sequence

from cll_jax._base.arrays import Arrays
from cll_jax._base.progress import Progress
from cll_jax.auto.deep import recipe
from cll_jax.auto.deep.budget import Budget
from cll_jax.auto.deep.checkpoints import EPOCHS_DONE, Checkpoint
from cll_jax.auto.learned import Learned
from cll_jax.labels.statements import Labels
from cll_jax.methods import registry
from cll_jax.sweeps.kinds.auto_runs import AutoRuns
from cll_jax.sweeps.settings import Settings
from cll_jax.sweeps.store import Chunk, Store
from cll_jax.training.choices import Choices
from cll_jax.training.protocols import HIGH_EFFORT

# This is about what a step spends on one image.
_FLOPS_PER_VIEW = 1e8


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
        self, labels: Labels, choices: Choices, chunk: Chunk, store: Store, on_progress: Progress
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
