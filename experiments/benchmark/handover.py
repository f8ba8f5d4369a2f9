"""Our trainers' weights, labels and batches, as the plain arrays that PyTorch's side takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cll_jax.training.jobs import Job
from cll_jax.training.trainer import Trainer
from experiments.benchmark.pytorch import InitialState, Work

Trainers = Sequence[Trainer[Job]]


def work(trainers: Trainers, images: np.ndarray, precision: str, device: str) -> Work:
    optimizer, rate = str(trainers[0].program.optimizer), trainers[0].jobs[0].learning_rates[0]
    return Work(starts(trainers), images, optimizer, float(rate), precision == "bfloat16", device)


def starts(trainers: Trainers) -> list[InitialState]:
    """Each run as it stands now."""
    return [
        _start(job, weights["params"])
        for trainer in trainers
        for job, weights in zip(trainer.jobs, trainer.weights(), strict=True)
    ]


def batches(trainers: Trainers, epoch: int, steps: int) -> np.ndarray:
    """[runs, steps, batch], the rows of an epoch's first steps."""
    size, jobs = trainers[0].program.batch_size, (job for each in trainers for job in each.jobs)
    return np.stack([job.epoch(epoch, size).rows[:steps] for job in jobs])


def _start(job: Job, params: dict[str, Any]) -> InitialState:
    assumptions = job.task.assumptions
    mixing = assumptions.label_shares[:, None] * assumptions.t_inv
    labels = np.asarray(job.task.labels, np.float32)
    return InitialState(_in_torch_order(params), labels, np.asarray(mixing, np.float32))


def _in_torch_order(params: dict[str, Any]) -> list[np.ndarray]:
    arrays = []
    if "Conv_0" in params:
        norms = [f"PooledBatchNorm_{index}" for index in range(3)] + ["BatchNorm_0"]
        for index, norm in enumerate(norms):
            kernel = np.transpose(params[f"Conv_{index}"]["kernel"], (3, 2, 0, 1))
            arrays += [kernel, params[norm]["scale"], params[norm]["bias"]]
    for name in sorted(name for name in params if name.startswith("Dense")):
        arrays += [params[name]["kernel"], params[name]["bias"]]
    return arrays
