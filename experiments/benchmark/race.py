"""Both sides on the same work: first that they agree, then how long they take."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from cll_jax.training.jobs import Job
from cll_jax.training.trainer import Trainer
from experiments.benchmark import pytorch, workloads

# The two sides' updates may differ by this share of the whole change in the parameters. A ReLU or a
# maximum that rounding flips costs about 1e-3.
_AGREEMENT = 2e-2
_CHECKED_STEPS = 6


def agreement(model: str, device: torch.device) -> dict[str, Any]:
    """Takes the same steps on both sides, with SGD, since Adam would hide a wrong factor.

    Small batches make risks negative, so that both kinds of step occur.
    """
    data = workloads.images(model, 32 * _CHECKED_STEPS)
    settings = {"optimizer": "sgd", "learning_rate": 0.05, "batch_size": 32}
    with jax.default_matmul_precision("highest"), torch.backends.cudnn.flags(allow_tf32=False):
        precision = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        (ours,) = workloads.trainers(model, data, 1, **settings)
        (theirs,) = _torch_runs([ours], pytorch.resident(data["x_train"], device))
        before = _flat(theirs.parameters())
        ascents = round(float(ours.train_epoch(0).ascents[0]) * _CHECKED_STEPS)
        their_ascents = theirs.train(ours.jobs[0].epoch(0, 32).rows)
        torch.set_float32_matmul_precision(precision)
    our_end, their_end = _flat(pytorch.in_torch_order(_params(ours, 0))), _flat(theirs.parameters())
    difference = float(np.linalg.norm(our_end - their_end) / np.linalg.norm(their_end - before))
    if ascents != their_ascents or not difference < _AGREEMENT:
        raise RuntimeError(
            f"The two {model} versions disagree: {ascents} and {their_ascents} ascents, "
            f"and updates that differ by {difference:.2%}."
        )
    return {"steps": _CHECKED_STEPS, "ascents": ascents, "relative_difference": difference}


def race(model: str, runs: int, steps: int, rounds: int, device: torch.device) -> dict[str, Any]:
    """Times an epoch's first `steps`, the sides taking turns; figures are medians of rounds."""
    data = workloads.images(model, workloads.TRAINING_ROWS[model])
    started = time.perf_counter()
    trainers = workloads.trainers(model, data, runs)
    for trainer in trainers:
        trainer.train_epoch(0, steps=1)
    compile_seconds = time.perf_counter() - started
    jobs = [job for trainer in trainers for job in trainer.jobs]
    rivals = _torch_runs(trainers, pytorch.resident(data["x_train"], device))

    def ours() -> None:
        for trainer in trainers:
            trainer.train_epoch(0, steps=steps)

    def theirs() -> None:
        for job, rival in zip(jobs, rivals, strict=True):
            rival.train(job.epoch(0, workloads.BATCH).rows[:steps])

    sides: dict[str, Callable[[], None]] = {"cll_jax": ours, "pytorch": theirs}
    if model == "mlp" and runs == 1:
        sides["floor"] = workloads.matrix_products(steps)
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(1 + rounds):
        for name, side in sides.items():
            # The pause lets the other side's threads stop spinning.
            time.sleep(0.2)
            started = time.perf_counter()
            side()
            seconds[name].append(time.perf_counter() - started)
    # The first round only warms up.
    times = {name: 1e3 * np.array(each[1:]) / steps / runs for name, each in seconds.items()}
    ratios = times["pytorch"] / times["cll_jax"]
    result = {
        "runs": runs,
        "compile_seconds": compile_seconds,
        "ms_per_step": {name: float(np.median(each)) for name, each in times.items()},
        "speedup": float(np.median(ratios)),
        "speedup_range": [float(ratios.min()), float(ratios.max())],
    }
    if "floor" in times:
        result["times_floor"] = float(np.median(times["cll_jax"] / times["floor"]))
    return result


def _torch_runs(trainers: list[Trainer[Job]], x: torch.Tensor) -> list[pytorch.Run]:
    return [
        pytorch.Run(job, _params(trainer, index), x, str(trainer.program.optimizer))
        for trainer in trainers
        for index, job in enumerate(trainer.jobs)
    ]


def _params(trainer: Trainer[Job], run: int) -> dict[str, Any]:
    return trainer.weights()[run]["params"]


def _flat(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays])
