"""Algorithm 1 with MAE in PyTorch, written for speed.

The inputs are resident and already scaled, the risks are vectorised, the branch needs no trip to
the host, Adam is fused and the convolutions are channels-last.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_NORM_EPSILON = 1e-5
# PyTorch asks for a few steps before a graph is captured, so that nothing is made lazily in it.
_WARM_UP_STEPS = 3


class InitialState(NamedTuple):
    """What one run begins with.

    Attributes:
        params: in the order of `logits`.
        labels: [n, K].
        mixing: [K, K], the weight of each label's mean losses in each class's risk.
    """

    params: list[np.ndarray]
    labels: np.ndarray
    mixing: np.ndarray


class Work(NamedTuple):
    """Runs that share their uint8 images and their settings."""

    starts: Sequence[InitialState]
    images: np.ndarray
    optimizer: str
    learning_rate: float
    bfloat16: bool
    device: str


def configure(threads: int, device: str) -> None:
    """Gives PyTorch its threads, and the arithmetic that XLA uses."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")


def logits(params: Sequence[Tensor], x: Tensor) -> Tensor:
    """The papers' MLP for four parameters, and else their CNN."""
    *earlier, kernel, bias = params
    if len(earlier) == 2:
        return functional.linear(functional.linear(x.flatten(1), *earlier).relu(), kernel, bias)
    x = x.permute(0, 3, 1, 2)
    for first in range(0, len(earlier) - 3, 3):
        x = _pooled_block(x, *earlier[first : first + 3])
    x = functional.conv2d(x, earlier[-3], padding=1)
    x = functional.batch_norm(x, None, None, *earlier[-2:], training=True).relu()
    return functional.linear(x.mean((2, 3)), kernel, bias)


def _pooled_block(x: Tensor, kernel: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Convolution, batch norm, pooling and ReLU, in whichever form PyTorch computes faster.

    Normalising after the pooling, as our network does, pays only once the compiler has fused it.
    """
    if not torch.compiler.is_compiling():
        x = functional.conv2d(x, kernel, padding=1)
        x = functional.batch_norm(x, None, None, scale, bias, training=True)
        return functional.max_pool2d(x, 2).relu()
    sign = torch.where(scale < 0, -1.0, 1.0)
    x = functional.conv2d(x, kernel * sign[:, None, None, None], padding=1)
    mean, mean_square = x.float().mean((0, 2, 3)), x.float().square().mean((0, 2, 3))
    factor = scale.abs() * torch.rsqrt(mean_square - mean * mean + _NORM_EPSILON)
    shift = bias - mean * factor
    return (functional.max_pool2d(x, 2) * factor[:, None, None] + shift[:, None, None]).relu()


def objective(
    params: Sequence[Tensor], labels: Tensor, mixing: Tensor, rows: Tensor, x: Tensor
) -> tuple[Tensor, Tensor]:
    """What a step on these rows minimises, and whether that step ascends."""
    labels = labels.index_select(0, rows)
    # A CUDA graph cannot be captured with autocast's cache, and no weight is used twice anyway.
    with torch.autocast(x.device.type, torch.bfloat16, x.dtype == torch.bfloat16, False):
        outputs = logits(params, x.index_select(0, rows))
    means = (labels / labels.sum(0).clamp(min=1)).T @ (2 - 2 * outputs.float().softmax(-1))
    risks = (mixing * means).sum(0)
    ascend = risks.min() < 0
    return torch.where(ascend, -risks.clamp(max=0).sum(), risks.sum()), ascend


class Runs:
    """Takes the runs one after another, each on all of the process's threads.

    Args:
        compiled: The objective goes through `torch.compile`.
        stacked: The runs go at once instead, through `torch.func.vmap`.
        graphed: A whole step, with the optimiser's, is replayed as one CUDA graph. That reads the
            images and the weights in place, so only the batch's row numbers are copied.
    """

    def __init__(
        self, work: Work, compiled: bool = False, stacked: bool = False, graphed: bool = False
    ) -> None:
        self._device, self._stacked, self._graphed = work.device, stacked, graphed
        kind = torch.bfloat16 if work.bfloat16 else torch.float32
        self._x = torch.tensor(work.images, device=work.device).float().div_(255).to(kind)
        self._objective: Callable[..., tuple[Tensor, Tensor]] = objective
        starts = work.starts
        if stacked:
            params, labels, mixing = zip(*starts, strict=True)
            joined = [np.stack(arrays) for arrays in zip(*params, strict=True)]
            starts = [InitialState(joined, np.stack(labels), np.stack(mixing))]
            self._objective = torch.func.vmap(objective, in_dims=(0, 0, 0, 0, None))
        if compiled:
            self._objective = torch.compile(self._objective, dynamic=False, fullgraph=True)
        self._params = [[*map(self._parameter, start.params)] for start in starts]
        self._tasks = [(self._tensor(run.labels), self._tensor(run.mixing)) for run in starts]
        adam = functools.partial(torch.optim.Adam, capturable=graphed and work.device == "cuda")
        optimizer: Callable = {"adam": adam, "sgd": torch.optim.SGD}[work.optimizer]
        self._optimizers = [optimizer(p, work.learning_rate, fused=True) for p in self._params]
        self._ascents = torch.zeros((), device=work.device)
        self._graphs: dict[int, tuple[Tensor, Callable[[], None]]] = {}

    def train(self, batches: np.ndarray) -> int:
        """Takes the steps of [runs, steps, batch] rows, and gives the number that ascended."""
        self._ascents.zero_()
        step = self._replay if self._graphed else self._step
        on_device = self._tensor(batches.swapaxes(0, 1)[None] if self._stacked else batches)
        for run, steps in enumerate(on_device):
            for rows in steps:
                step(run, rows)
        return int(self._ascents)

    def parameters(self) -> np.ndarray:
        """[runs, size], each run's parameters in one row."""
        axis = int(self._stacked)
        rows = [torch.cat([p.detach().flatten(axis) for p in run], axis) for run in self._params]
        return torch.vstack(rows).cpu().numpy()

    def _step(self, run: int, rows: Tensor) -> None:
        self._optimizers[run].zero_grad()
        value, ascended = self._objective(self._params[run], *self._tasks[run], rows, self._x)
        self._ascents += ascended.sum()
        value.sum().backward()
        self._optimizers[run].step()

    def _replay(self, run: int, rows: Tensor) -> None:
        if run not in self._graphs:
            self._graphs[run] = self._capture(run, rows.clone())
        fixed_rows, replay = self._graphs[run]
        fixed_rows.copy_(rows)
        replay()

    def _capture(self, run: int, rows: Tensor) -> tuple[Tensor, Callable[[], None]]:
        """Records a run's first step, and undoes what the steps of warming up did."""
        changing = [self._ascents, *(each.detach() for each in self._params[run])]
        before = [each.clone() for each in changing]
        replay = cuda_graph(functools.partial(self._step, run, rows))
        for tensor, value in zip(changing, before, strict=True):
            tensor.copy_(value)
        for state in self._optimizers[run].state.values():
            for tensor in state.values():
                tensor.zero_()
        return rows, replay

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self._device)

    def _parameter(self, array: np.ndarray) -> Tensor:
        layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
        return self._tensor(array).contiguous(memory_format=layout).requires_grad_()


def cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    """Runs a step a few times, then records it, and gives the function that replays it."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    return graph.replay


class Products(Runs):
    """The floor: the five matrix products of the MLP's step, and nothing else."""

    @torch.no_grad()
    def train(self, batches: np.ndarray) -> int:
        runs, steps, rows = batches.shape
        x = self._x[:rows].flatten(1)
        first, second = (kernel.to(x.dtype) for kernel in self._params[0][::2])
        for _ in range(runs * steps):
            hidden = x @ first.T
            outputs = hidden @ second.T
            gradients = (outputs @ second).T @ x, outputs.T @ hidden
        # Fetching a value waits for a GPU to finish.
        gradients[0][0, 0].item()
        return 0
