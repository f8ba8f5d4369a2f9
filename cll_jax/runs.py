"""`cll_jax.sweep`: the sweeps of `training`, with the learner of `auto` among their methods."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cll_jax import auto, model_file
from cll_jax.data.encoders.datasets import EmbeddedDataset
from cll_jax.data.encoders.pictures import pixel_range
from cll_jax.data.features import Rows
from cll_jax.data.marks import Marks
from cll_jax.labels import NO_LABEL
from cll_jax.training import outcomes
from cll_jax.training.plan import Plan
from cll_jax.training.planning import Execution
from cll_jax.training.results import Results, Trained
from cll_jax.training.settings import Settings
from cll_jax.training.simulation import Simulation
from cll_jax.training.sweep import Progress, open_sweep


def sweep(
    *,
    out: str | os.PathLike[str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    memory_gb: float | None = None,
    split_batch: bool | None = None,
    checkpoint_seconds: float = 30.0,
    evaluate_every: int = 1,
    **settings: Any,
) -> Results:
    """Trains every combination of the settings, which are the flags of `cll-jax run`.

    A list multiplies into the sweep, as in `sweep(loss=["cce", "mae"], noise_rate=[0, 0.2])`.
    Beside names, `loss` and `method` take functions, `model` a Flax module, `transition` and
    `assume` matrices, and `dataset` a mapping with x_train, y_train, x_test and y_test.

    Args:
        out: a folder for results.json and checkpoints; the same call resumes there. Without it,
            nothing is written.
        data_dir: where to look for the data before any download.
        progress: called with the share that is done and a line of text. With an `encoder`, the
            share is first that of the embedding.
        memory_gb: the memory to plan for on each device; by default it is measured.
        split_batch: whether each run's batch is split over the devices; by default, where it pays.
        checkpoint_seconds: the least time between two checkpoints, which follow whole epochs.
        evaluate_every: score only every so many epochs, and each one of the last tenth.
    """
    execution = Execution(memory_gb, split_batch, checkpoint_seconds, evaluate_every)
    plan = Plan([settings], data_dir, execution, progress)
    folder = None if out is None else Path(out).expanduser()
    with open_sweep(plan, folder, AutoRuns(plan.simulation)) as opened:
        return opened.run(progress)


class AutoRuns:
    """The `Pipeline` of method auto. The learner gets inputs, drawn labels and what it is told."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._dataset = simulation, simulation.dataset
        # The work that needs no labels is the same for every run.
        self._memo: dict[str, Any] = {}

    def learn(
        self, settings: Settings, on_progress: Callable[[float], None]
    ) -> tuple[outcomes.Outcome, dict[str, np.ndarray]]:
        data, counts = self._dataset, self._simulation.labels(settings).astype(np.float32)
        rows, size = counts.shape
        marks = Marks(np.arange(size), counts, np.full(rows, NO_LABEL), np.ones(rows))
        told = self._simulation.assumptions(settings)
        choices = auto.Choices(
            told,
            settings.seed,
            match_shares=settings.class_shares is not None,
            transition_known=not settings.is_named("assume", "uniform"),
        )
        learned = auto.learn(self._rows(data.x_train), marks, choices, on_progress, memo=self._memo)
        predictions = learned.predictor.log_probabilities(self._rows(data.x_test)).argmax(1)
        outcome = outcomes.pipeline_outcome(
            learned.log_p, counts[marks.labelled_rows], told.t_hat, predictions, data
        )
        description, arrays = model_file.describe_predictor(learned.predictor)
        arrays["predictor"] = np.array(json.dumps(description))
        return outcome | {"chosen": learned.description}, arrays

    def restore(self, arrays: dict[str, np.ndarray]) -> Trained:
        description, data = json.loads(str(arrays["predictor"])), self._dataset
        predictor = model_file.rebuild_predictor(
            description, arrays, data.x_train.shape[1:], data.num_classes
        )
        return Trained(
            {"params": predictor.weights["params"], **predictor.weights["collections"]},
            lambda x: predictor.log_probabilities(self._rows(x)).argmax(1),
        )

    def _rows(self, x: np.ndarray) -> Rows:
        shift, scale = self._dataset.scaling
        if x.ndim == 4 and x.dtype != np.uint8:  # auto takes images from 0 to 1
            shift, span = pixel_range(self._dataset.x_train)
            scale = 1 / span
        blocks = (("embedding", x.shape[1]),) if isinstance(self._dataset, EmbeddedDataset) else ()
        return Rows(x.shape, lambda rows: (x[rows].astype(np.float32) - shift) * scale, blocks)
