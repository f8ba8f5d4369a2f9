"""`cll_jax.sweep`: a whole grid of runs in one call."""

import os
from pathlib import Path
from typing import Any

from cll_jax._base.progress import Progress
from cll_jax.sweeps.auto_runs import AutoRuns
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.results import Results
from cll_jax.sweeps.runner import open_sweep
from cll_jax.training.hardware import Execution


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
