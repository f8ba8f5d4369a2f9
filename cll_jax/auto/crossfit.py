"""Training one model without each fold, and one on all rows, as a single stack."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from cll_jax.data.features import Rows
from cll_jax.training.planning import Execution
from cll_jax.training.protocols import learning_rates
from cll_jax.training.step import Epoch, Inputs, Program, Task
from cll_jax.training.trainer import Feed, Job, Trainer

_RESIDENT_BYTES = 2**30
_FILL_VALUES = 2**22
# Streamed inputs are made dense for an eighth of this at a time.
_STREAMING = Execution(memory_gb=0.5)
_SHORTEST_ROUND = 32
_PADDED_ROWS = (1024, 4096)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast to train; `shape` is a name from `protocols.SCHEDULES`."""

    steps: int
    learning_rate: float
    shape: str


class _Rounds(Job):
    """A job whose "epoch" is a fixed number of steps through shuffled passes over its rows.

    Folds of unequal size then stack, and a small table does not return to Python every few steps.
    """

    def epoch(self, index: int, batch_size: int) -> Epoch:
        wanted = len(self.train_rows)
        own, generator = np.unique(self.train_rows), np.random.default_rng([self.seed, index])
        passes = generator.permuted(np.tile(own, (math.ceil(wanted / len(own)), 1)), axis=1)
        rows = passes.ravel()[:wanted].reshape(-1, batch_size)
        return Epoch(rows, self.learning_rates[index], index * wanted // len(own))


class CrossFit:
    """Holds the labelled rows' inputs and their split into folds, for any number of candidates."""

    def __init__(self, inputs: Rows, folds: int, seed: int) -> None:
        self.inputs, self._seed = inputs, seed
        self._fold_of = np.random.default_rng(seed).permutation(len(inputs)) % folds
        self.folds = [np.flatnonzero(self._fold_of == fold) for fold in np.unique(self._fold_of)]
        # Small tables are padded to a common size, so that they share compiled programs.
        self._size = next((size for size in _PADDED_ROWS if size >= len(inputs)), len(inputs))
        values = math.prod(inputs.shape[1:])
        if 4 * self._size * values > _RESIDENT_BYTES:
            self._feed = Feed(Inputs(inputs), resident=False)
            return
        x = np.zeros((self._size, *inputs.shape[1:]), np.float32)
        parts = min(len(inputs), len(inputs) * values // _FILL_VALUES + 1)
        for rows in np.array_split(np.arange(len(inputs)), parts):
            x[rows] = inputs[rows]
        self._feed = Feed(Inputs(x))

    def train(
        self, program: Program, task: Task, schedule: Schedule, on_progress: Callable[[float], None]
    ) -> list[dict[str, Any]]:
        """A `Predictor`'s weights for each fold, trained without it, and last for all the rows."""
        padding = self._size - len(self.inputs)
        task = task._replace(
            labels=np.pad(task.labels, ((0, padding), (0, 0))).astype(np.float32),
            weights=np.pad(task.weights, (0, padding)).astype(np.float32),
        )
        length = max(_SHORTEST_ROUND, math.ceil(len(self.inputs) / program.batch_size))
        rounds = math.ceil(schedule.steps / length)
        rates = learning_rates(schedule.shape, schedule.learning_rate, rounds)
        subsets = (np.flatnonzero(self._fold_of != fold) for fold in range(len(self.folds) + 1))
        jobs = [
            _Rounds(self._seed, task, np.resize(rows, length * program.batch_size), rows[:0], rates)
            for rows in subsets
        ]
        trainer = Trainer(program, jobs, self._feed, None if self._feed.resident else _STREAMING)
        for index in range(rounds):
            on_progress(index / rounds)
            trainer.train_epoch(index, steps=min(length, schedule.steps - index * length))
        state = trainer.state()
        stacked = {
            "params": state.params["model"],
            "collections": state.collections,
            "method": state.params["method"],
        }
        return [_one_run(stacked, run) for run in range(len(jobs))]


def _one_run(stacked: Any, run: int) -> Any:
    return jax.tree.map(lambda leaf: np.array(leaf[run]), stacked)
