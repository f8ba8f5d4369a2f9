"""Training one model without each fold, and one on all rows, as a single stack."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.progress import Progress
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.training.hardware import Execution
from cll_jax.training.predictor import Predictor
from cll_jax.training.protocols import learning_rates
from cll_jax.training.step import Epoch, Inputs, Program, Task
from cll_jax.training.trainer import Feed, Job, Trainer

_RESIDENT_BYTES = 2**30
_FILL_VALUES = 2**22
# Streamed inputs are made dense for an eighth of this at a time.
_STREAMING = Execution(memory_gb=0.5)
# The rate changes only between rounds.
_SHORTEST_ROUND, _FEWEST_ROUNDS = 32, 16
_PADDED_ROWS = (1024, 4096)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast to train; `shape` is a name from `protocols.SCHEDULES`."""

    steps: int
    learning_rate: float
    shape: str


@dataclasses.dataclass(frozen=True)
class _Rounds(Job):
    """A job whose "epoch" is the next stretch, as long as `train_rows`, of passes over `rows`.

    Folds of unequal size then stack, and a small table does not return to Python every few steps.
    """

    rows: np.ndarray

    def epoch(self, index: int, batch_size: int) -> Epoch:
        wanted = len(self.train_rows)
        done, start = divmod(index * wanted, len(self.rows))
        numbers = range(done, done + math.ceil((start + wanted) / len(self.rows)))
        passes = [np.random.default_rng([self.seed, n]).permutation(self.rows) for n in numbers]
        rows = np.concatenate(passes)[start : start + wanted].reshape(-1, batch_size)
        return Epoch(rows, self.learning_rates[index], done)


def assign_folds(marks: Labels, folds: int, seed: int) -> np.ndarray:
    """[n] folds of equal size for the labelled rows, and −1 for the rest."""
    rows, fold_of = marks.labelled_rows, np.full(len(marks.known), -1)
    fold_of[rows] = np.random.default_rng(seed).permutation(len(rows)) % folds
    return fold_of


class CrossFit:
    """Holds the inputs and their split into folds, for any number of candidates."""

    def __init__(self, inputs: Rows, fold_of: np.ndarray, seed: int) -> None:
        self.inputs, self.fold_of, self._seed = inputs, fold_of, seed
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
        self,
        program: Program,
        tasks: list[Task],
        schedule: Schedule,
        on_progress: Progress,
    ) -> list[dict[str, Any]]:
        """A `Predictor`'s weights for each fold, trained without it, and last for all the rows.

        Each has a task of its own, and trains on the rows to which that gives any weight.
        """
        per_epoch = math.ceil(np.count_nonzero(tasks[-1].weights) / program.batch_size)
        length = max(_SHORTEST_ROUND, min(per_epoch, schedule.steps // _FEWEST_ROUNDS))
        rounds = math.ceil(schedule.steps / length)
        rates = learning_rates(schedule.shape, schedule.learning_rate, rounds)
        jobs, padding = [], self._size - len(self.inputs)
        for fold, task in enumerate(tasks):
            rows = np.flatnonzero((self.fold_of != fold) & (task.weights > 0))
            task = task._replace(
                labels=np.pad(np.float32(task.labels), ((0, padding), (0, 0))),
                weights=np.pad(np.float32(task.weights), (0, padding)),
            )
            stretch = np.resize(rows, length * program.batch_size)
            jobs.append(_Rounds(self._seed, task, stretch, rows[:0], rates, rows))
        trainer = Trainer(program, jobs, self._feed, None if self._feed.resident else _STREAMING)
        for index in range(rounds):
            on_progress(index / rounds, "training")
            trainer.train_epoch(index, steps=min(length, schedule.steps - index * length))
        state = trainer.state()
        stacked = {
            "params": state.params["model"],
            "collections": state.collections,
            "method": state.params["method"],
        }
        return [_one_run(stacked, run) for run in range(len(jobs))]

    def held_out(self, predictors: list[Predictor]) -> np.ndarray:
        """[m, K] log-probabilities of the labelled rows, each from the model without its fold."""
        labelled = np.flatnonzero(self.fold_of >= 0)
        log_p = np.empty((len(labelled), len(predictors[0].offsets)))
        for fold, predictor in enumerate(predictors[:-1]):
            own = self.fold_of[labelled] == fold
            log_p[own] = predictor.log_probabilities(self.inputs, labelled[own])
        final = predictors[-1].log_probabilities(self.inputs, labelled[:1])
        if np.isnan(log_p).any() or np.isnan(final).any():
            raise InputError("Training diverged. Give a lower learning_rate.")
        return log_p


def _one_run(stacked: Any, run: int) -> Any:
    return jax.tree.map(lambda leaf: np.array(leaf[run]), stacked)
