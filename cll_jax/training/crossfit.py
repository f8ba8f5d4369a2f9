"""Cross-fitting: one model trained without each fold, and one on all rows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import chex
import jax
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, between
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.training.hardware import Execution
from cll_jax.training.jobs import StepsJob
from cll_jax.training.optimizers import RateSchedule, step_rates
from cll_jax.training.predictor import Predictor
from cll_jax.training.protocols import learning_rates
from cll_jax.training.step import Program, StoredInputs, Task
from cll_jax.training.trainer import Features, Feed, Trainer

# Inputs up to this size stay on the devices. They are made dense this many values at a time.
_RESIDENT_BYTES, _FILL_VALUES = 2**30, 2**22
# Larger inputs are streamed within this memory.
_STREAMING = Execution(memory_gb=0.5)
# Folds train together while their labels, at rows × classes each, hold at most this many values.
_STACK_VALUES = 2**26
# The rate changes only between rounds, so there are at least this many, unless they get too short.
_FEWEST_ROUNDS, _SHORTEST_ROUND = 16, 32


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast to train.

    Attributes:
        shape: A name from `protocols.SCHEDULES`, or an optax schedule, which gives the rates alone.
    """

    steps: int
    learning_rate: float
    shape: RateSchedule

    def rates(self, round_steps: int) -> np.ndarray:
        """The rate of each round, or from an optax schedule those of each round's steps."""
        rounds = math.ceil(self.steps / round_steps)
        if isinstance(self.shape, str):
            return learning_rates(self.shape, self.learning_rate, rounds)
        return np.resize(step_rates(self.shape, self.steps), (rounds, round_steps))


class CrossFit:
    """Splits the labelled rows into folds, and trains any number of models on them.

    The rows of a group share a fold, and the folds have equally many groups.

    Attributes:
        fold_of: [n], each row's fold, or −1 if it has no label.
        folds: how many there are. As a fold's number, it stands for the model of all rows.
    """

    def __init__(
        self, inputs: Rows, labels: Labels, folds: int, seed: int, features: Features | None = None
    ) -> None:
        labelled = labels.labelled_rows
        groups = labelled if labels.groups is None else labels.groups[labelled]
        distinct, group_of = np.unique(groups, return_inverse=True)
        self.inputs, self.folds = inputs, max(2, min(folds, len(distinct)))
        self.fold_of = np.full(len(labels), -1)
        order = np.random.default_rng(seed).permutation(len(distinct))
        self.fold_of[labelled] = order[group_of] % self.folds
        self._seed, self._classes, self._features = seed, len(labels.classes), features

    @functools.cached_property
    def _feed(self) -> Feed:
        return _feed(self.inputs, self._features)

    def stacks(self) -> list[range]:
        """The folds, and last the model of all rows, in groups that fit in memory together."""
        runs = self.folds + 1
        at_once = max(1, _STACK_VALUES // (len(self.inputs) * self._classes))
        return [range(first, min(first + at_once, runs)) for first in range(0, runs, at_once)]

    def train(
        self,
        program: Program,
        task_of: Callable[[int], Task],
        schedule: Schedule,
        on_progress: OnProgress,
    ) -> list[dict[str, chex.ArrayTree]]:
        """A `Predictor`'s weights without each fold, and last those of all rows.

        `task_of` gives a fold's task, whose rows of weight 0 are not trained on. It is called only
        when that fold's turn comes, so that large tasks are not all in memory at once.
        """
        runs = self.folds + 1
        execution = None if self._feed.resident else _STREAMING
        weights = []
        for folds in self.stacks():
            jobs = [self._job(task_of(fold), fold, schedule, program.batch_size) for fold in folds]
            trainer = Trainer(program, jobs, self._feed, execution)
            trainer.train(between(on_progress, folds.start / runs, folds.stop / runs))
            weights += trainer.weights()
            del jobs, trainer  # Otherwise they would live on while the next stack is built.
        return weights

    def held_out(self, predictors: Sequence[Predictor]) -> np.ndarray:
        """[m, K] log-probabilities of the labelled rows, each from the model without its fold."""
        labelled = np.flatnonzero(self.fold_of >= 0)
        log_p = np.empty((len(labelled), len(predictors[0].offsets)))
        for fold, predictor in enumerate(predictors[:-1]):
            in_fold = self.fold_of[labelled] == fold
            log_p[in_fold] = predictor.log_probabilities(self.inputs, labelled[in_fold])
        final = predictors[-1].log_probabilities(self.inputs, np.arange(1))
        if np.isnan(log_p).any() or np.isnan(final).any():
            raise InputError("Training diverged. Give a lower learning_rate.")
        return log_p

    def _job(self, task: Task, fold: int, schedule: Schedule, batch_size: int) -> StepsJob:
        has_weight = np.asarray(task.weights) > 0
        train_rows = np.flatnonzero(has_weight & (self.fold_of != fold))
        if not len(train_rows):
            # One group holds every label. Rows without weight leave its model as it began.
            train_rows, task = np.arange(1), task._replace(weights=np.zeros(len(has_weight)))
        steps_per_epoch = math.ceil(has_weight.sum() / batch_size)
        round_steps = max(_SHORTEST_ROUND, min(steps_per_epoch, schedule.steps // _FEWEST_ROUNDS))
        labels, weights = jax.tree.map(pad_rows, (task.labels, task.weights))
        return StepsJob(
            seed=self._seed,
            task=task._replace(labels=labels, weights=weights),
            train_rows=train_rows,
            steps=schedule.steps,
            round_steps=round_steps,
            learning_rates=schedule.rates(round_steps),
        )


def _feed(inputs: Rows, features: Features | None) -> Feed:
    """The inputs dense and padded on the devices if they fit there, and otherwise streamed."""
    size, width = padded_size(len(inputs)), math.prod(inputs.shape[1:])
    if 4 * size * width > _RESIDENT_BYTES:
        return Feed(StoredInputs(inputs), False, features, len(inputs))
    x = np.zeros((size, *inputs.shape[1:]), np.float32)
    parts = min(len(inputs), len(inputs) * width // _FILL_VALUES + 1)
    for rows in np.array_split(np.arange(len(inputs)), parts):
        x[rows] = inputs[rows]
    return Feed(StoredInputs(x), True, features, len(inputs))


def padded_size(rows: int) -> int:
    """The next common size: a multiple of 1,024, and for many rows at most 1/16 larger.

    Tables of similar size then share their compiled programs.
    """
    step = max(1024, 2 ** (rows.bit_length() - 5))
    return -(-rows // step) * step


def pad_rows(values: np.ndarray, size: int | None = None) -> np.ndarray:
    """The values in 32 bits, followed by rows of zeros up to `size` or the next common size."""
    size = padded_size(len(values)) if size is None else size
    padded = np.zeros(
        (size, *values.shape[1:]), np.int32 if values.dtype.kind == "i" else np.float32
    )
    padded[: len(values)] = values
    return padded
