"""One run as the host holds it: its task, the order of its rows and its learning rates.

The batches depend on the seed alone, so a run gives the same result in any stack, and resumes
without a stored random state.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from cll_jax.training.step import Epoch, Task


@dataclasses.dataclass(frozen=True)
class Job:
    """A run whose length is a number of epochs. The jobs of a stack have equally many rows.

    Attributes:
        learning_rates: [epochs], or [epochs, steps] if they change within an epoch.
    """

    seed: int
    task: Task
    train_rows: np.ndarray
    validation_rows: np.ndarray
    learning_rates: np.ndarray

    def epoch(self, index: int, batch_size: int) -> Epoch:
        """The batches of one pass over the training rows."""
        order = _shuffled(self.train_rows, self.seed, index)
        return Epoch(in_batches(order, batch_size), index)

    def steps_in(self, index: int, batch_size: int) -> int:
        """How many steps an epoch takes."""
        return math.ceil(len(self.train_rows) / batch_size)


@dataclasses.dataclass(frozen=True)
class StepsJob:
    """A run whose length is a number of steps. The jobs of a stack may differ in their rows.

    The batches are cut from one shuffled pass over the rows after another. What the trainer calls
    an epoch is here a round of `round_steps` batches, so a small table does not return to Python
    every few steps.

    Attributes:
        steps: The steps of the whole run. The last round is cut short to meet them.
        learning_rates: One for each of the ⌈steps / round_steps⌉ rounds, or a row of
            `round_steps` for each.
    """

    seed: int
    task: Task
    train_rows: np.ndarray
    steps: int
    round_steps: int
    learning_rates: np.ndarray

    def epoch(self, index: int, batch_size: int) -> Epoch:
        """The batches of a round, which is numbered by the passes that came before it."""
        length, rows = self.round_steps * batch_size, self.train_rows
        first_pass, start = divmod(index * length, len(rows))
        passes = range(first_pass, first_pass + math.ceil((start + length) / len(rows)))
        order = np.concatenate([_shuffled(rows, self.seed, number) for number in passes])
        batches = order[start : start + length].reshape(self.round_steps, batch_size)
        return Epoch(batches, first_pass)

    def steps_in(self, index: int, batch_size: int) -> int:
        """How many steps a round takes."""
        return min(self.round_steps, self.steps - index * self.round_steps)


def in_batches(rows: np.ndarray, batch_size: int) -> np.ndarray:
    """[steps, batch] rows. The first rows top up the last batch, so that all have one shape."""
    return np.resize(rows, (math.ceil(len(rows) / batch_size), batch_size))


def first_with_same_batches(jobs: Sequence[Job | StepsJob]) -> list[int]:
    """For each job of a stack, the place of the first job that takes the same batches."""
    firsts: dict[tuple[int, bytes], int] = {}
    keys = ((job.seed, job.train_rows.tobytes()) for job in jobs)
    return [firsts.setdefault(key, place) for place, key in enumerate(keys)]


def _shuffled(rows: np.ndarray, seed: int, pass_number: int) -> np.ndarray:
    return np.random.default_rng([seed, pass_number]).permutation(rows)
