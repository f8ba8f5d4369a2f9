"""The check that PyTorch's side takes the same steps as ours."""

from typing import Any

import jax
import numpy as np
import torch

from experiments.benchmark import handover, rivals, workloads

# The two sides' updates may differ by this share of the whole change in the parameters. A ReLU or a
# maximum that rounding flips costs about 1e-3, and PyTorch's bfloat16 also rounds each result.
_TOLERANCES = {"float32": 2e-2, "bfloat16": 1e-1}
_STEPS, _BATCH = 6, 32
# At ten times this rate, each of the CNN's steps multiplies a difference in rounding by about ten.
_RATE = 0.005


def agreement(
    model: str, device: str, way: str = "eager", runs: int = 1, precision: str = "float32"
) -> dict[str, Any]:
    """Takes the same steps on both sides, with SGD, since Adam would hide a wrong factor.

    Small batches make risks negative, so that both kinds of step occur.
    """
    data = workloads.images(model, _BATCH * _STEPS)
    settings = {"optimizer": "sgd", "learning_rate": _RATE, "batch_size": _BATCH}
    with jax.default_matmul_precision("highest"), torch.backends.cudnn.flags(allow_tf32=False):
        usual = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        ours = workloads.trainers(model, data, runs, precision=precision, **settings)
        with rivals.rival(way, handover.work(ours, data["x_train"], precision, device)) as theirs:
            before = theirs.parameters()
            their_ascents = theirs.train(handover.batches(ours, 0, _STEPS))
            their_end = theirs.parameters()
        torch.set_float32_matmul_precision(usual)
        ascents = round(sum(float(each.train_epoch(0).ascents.sum()) for each in ours) * _STEPS)
    our_end = [np.concatenate(start.params, axis=None) for start in handover.starts(ours)]
    difference = float(np.linalg.norm(our_end - their_end) / np.linalg.norm(their_end - before))
    if ascents != their_ascents or not difference < _TOLERANCES[precision]:
        raise RuntimeError(
            f"The two {model} versions disagree: {ascents} and {their_ascents} ascents, "
            f"and updates that differ by {difference:.2%}."
        )
    return {"steps": runs * _STEPS, "ascents": ascents, "relative_difference": difference}
