"""Algorithm 1 with MAE, in eager PyTorch, with no `torch.compile`.

The inputs are resident and already scaled, the risks are vectorised, the branch needs no trip to
the host, Adam is fused and the convolutions are channels-last.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from cll_jax.maths.types import Array
from cll_jax.training.jobs import Job


def configure(cores: int, on_gpu: bool) -> torch.device:
    """Gives PyTorch every core and the arithmetic that XLA uses."""
    torch.set_num_threads(cores)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")
    return torch.device("cuda" if on_gpu else "cpu")


def resident(images: np.ndarray, device: torch.device) -> torch.Tensor:
    """The images on the device, scaled to run from 0 to 1."""
    return torch.tensor(images, device=device).float().div_(255)


class Run:
    """One run, with a job's labels and batches, from the parameters of our own network."""

    def __init__(self, job: Job, params: dict[str, Any], x: torch.Tensor, optimizer: str) -> None:
        def tensor(array: ArrayLike) -> torch.Tensor:
            return torch.tensor(np.asarray(array), dtype=torch.float32, device=x.device)

        assumptions = job.task.assumptions
        self.x, self.labels = x, tensor(job.task.labels)
        self.mixing = tensor(assumptions.label_shares[:, None] * assumptions.t_inv)
        self.convolutional = "Conv_0" in params
        self.model = _cnn() if self.convolutional else _mlp()
        with torch.no_grad():
            for parameter, given in zip(
                self.model.parameters(), in_torch_order(params), strict=True
            ):
                parameter.copy_(torch.tensor(given))
        # PyTorch's type hints lack this documented pair of arguments.
        placement: dict[str, Any] = {"device": x.device, "memory_format": torch.channels_last}
        self.model.to(**placement)
        kind: Any = torch.optim.Adam if optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.model.parameters(), float(job.learning_rates[0]), fused=True)

    def train(self, batches: Array) -> int:
        """Takes a step for each row of [steps, batch] indices; returns how many ascended."""
        ascents = torch.zeros((), device=self.x.device)
        for rows in torch.as_tensor(batches, device=self.x.device):
            x, labels = self.x.index_select(0, rows), self.labels.index_select(0, rows)
            logits = self.model(x.permute(0, 3, 1, 2) if self.convolutional else x)
            means = (labels / labels.sum(0).clamp(min=1)).T @ (2 - 2 * logits.softmax(-1))
            risks = (self.mixing * means).sum(0)
            ascend = risks.min() < 0
            self.optimizer.zero_grad()
            torch.where(ascend, -risks.clamp(max=0).sum(), risks.sum()).backward()
            self.optimizer.step()
            ascents += ascend
        return int(ascents)

    def parameters(self) -> list[np.ndarray]:
        return [value.detach().cpu().numpy() for value in self.model.parameters()]


def in_torch_order(params: dict[str, Any]) -> list[np.ndarray]:
    """Our network's parameters, in the order and layout of the PyTorch one."""
    arrays = []
    if "Conv_0" in params:
        norms = [f"PooledBatchNorm_{index}" for index in range(3)] + ["BatchNorm_0"]
        for index, norm in enumerate(norms):
            kernel = np.transpose(params[f"Conv_{index}"]["kernel"], (3, 2, 0, 1))
            arrays += [kernel, params[norm]["scale"], params[norm]["bias"]]
    for name in sorted(name for name in params if name.startswith("Dense")):
        arrays += [params[name]["kernel"], params[name]["bias"]]
    return [np.asarray(array) for array in arrays]


def _mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 500), nn.ReLU(True), nn.Linear(500, 10))


def _cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for index in range(4):
        layers += [nn.Conv2d(32 if index else 3, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32)]
        # ReLU after the pooling gives the same values for a quarter of the work.
        layers += [nn.MaxPool2d(2), nn.ReLU(True)] if index < 3 else [nn.ReLU(True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))
