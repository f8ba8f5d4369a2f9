"""The ways in which PyTorch can do a piece of work. The race is against the fastest."""

import contextlib
import functools
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Protocol

import numpy as np

from cll_jax.training.devices import available_cores
from experiments.benchmark.allocator import keep_freed_memory
from experiments.benchmark.pytorch import Products, Runs, Work, configure


class Rival(Protocol):
    def train(self, batches: np.ndarray) -> int:
        """Takes the steps of [runs, steps, batch] rows, and gives the number that ascended."""

    def parameters(self) -> np.ndarray:
        """[runs, size], each run's parameters in one row."""


def applies(way: str, work: Work) -> bool:
    """A lone run has nothing to stack or to deal out, and a GPU is best left to one process."""
    possible = {
        "vmap": len(work.starts) > 1,
        "processes": _can_deal_out(work),
        "graph": work.device == "cuda",
    }
    return all(possible.get(part, True) for part in way.split("+"))


def rival(way: str, work: Work) -> contextlib.AbstractContextManager[Rival]:
    """Starts a way, whose name joins any of compile, vmap, graph and processes with plus signs."""
    parts = way.split("+")
    make = functools.partial(
        Runs, compiled="compile" in parts, stacked="vmap" in parts, graphed="graph" in parts
    )
    return _started(make, "processes" in parts, work)


def floor(work: Work) -> contextlib.AbstractContextManager[Rival]:
    """The MLP's products alone."""
    return _started(Products, _can_deal_out(work), work)


def _can_deal_out(work: Work) -> bool:
    return len(work.starts) > 1 and work.device == "cpu"


@contextlib.contextmanager
def _started(make: Callable[[Work], Rival], in_processes: bool, work: Work) -> Iterator[Rival]:
    if not in_processes:
        yield make(work)
        return
    count, context = min(available_cores(), len(work.starts)), multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        workers = []
        for runs in np.array_split(np.arange(len(work.starts)), count):
            share = work._replace(starts=[work.starts[run] for run in runs])
            workers.append(stack.enter_context(ProcessPoolExecutor(1, context)))
            # As an initialiser's argument, so much data would hang if the worker died.
            workers[-1].submit(_start_worker, make, share).result()
        yield _OnEachCore(workers)


class _OnEachCore:
    """Processes of one thread, each of which has its share of the runs."""

    def __init__(self, workers: list[ProcessPoolExecutor]) -> None:
        self._workers = workers

    def train(self, batches: np.ndarray) -> int:
        shares = zip(self._workers, np.array_split(batches, len(self._workers)), strict=True)
        started = [worker.submit(_in_worker, "train", share) for worker, share in shares]
        return sum(each.result() for each in started)

    def parameters(self) -> np.ndarray:
        return np.concatenate([w.submit(_in_worker, "parameters").result() for w in self._workers])


_workers_rival: Rival


def _start_worker(make: Callable[[Work], Rival], work: Work) -> None:
    global _workers_rival
    keep_freed_memory()
    configure(1, work.device)
    _workers_rival = make(work)


def _in_worker(method: str, *arguments: object) -> Any:
    return getattr(_workers_rival, method)(*arguments)
