"""What a sweep asks of a kind of run."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cll_jax._base.arrays import Arrays
from cll_jax._base.notices import OnProgress
from cll_jax.datasets import Dataset
from cll_jax.inputs.rows import Rows
from cll_jax.methods import MethodState
from cll_jax.methods.registry import MethodLike
from cll_jax.sweeps.labelling import Labelling
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.settings import Grid, Settings
from cll_jax.sweeps.store import Chunk, Store
from cll_jax.training.hardware import Execution
from cll_jax.training.predictor import Predictor

# It is called with a run's id, and the figures of an epoch that the run has just finished.
OnEpoch = Callable[[str, Record], None]


class RunKind(abc.ABC):
    """Checks, trains and restores the runs of one kind on one data set.

    Where a method takes a chunk and `runs`, those are the settings of the chunk's runs, in order.
    """

    def __init__(self, simulation: Labelling, execution: Execution) -> None:
        self.simulation, self.execution = simulation, execution

    @property
    def dataset(self) -> Dataset:
        return self.simulation.dataset

    @staticmethod
    @abc.abstractmethod
    def check_method(method: MethodLike, grid: Grid) -> None:
        """Checks one of a grid's methods against its other settings, before any data is read.

        Beside other methods, a setting that this one has no use for is meant for the others.
        """

    def defaults(self, of_protocol: dict[str, Any]) -> dict[str, Any]:
        """The settings that stand where the user gave none."""
        return of_protocol

    def reason_to_skip(self, settings: Settings) -> str | None:
        """Why this combination of settings makes no sense, if it does not."""
        return None

    @abc.abstractmethod
    def complete(self, settings: Settings) -> Settings:
        """Fills the defaults, blanks the settings with no effect, and refuses what cannot run."""

    def code_digests(self, settings: Settings) -> list[str]:
        """Hashes of the user's own code and objects that the run depends on."""
        return []

    def code(self, settings: Settings) -> str | None:
        """A hash of what that code computes, with its helpers. It is no part of the id."""
        return None

    def recorded(self, settings: Settings) -> Record:
        """The settings that are recorded as something else than their own value or name."""
        return {}

    def labels(self, settings: Settings) -> np.ndarray:
        """The [n, K] counts of the labels that the run is given."""
        return self.simulation.labels(settings)

    @abc.abstractmethod
    def chunks(self, runs: Mapping[str, Settings]) -> list[Chunk]:
        """Groups runs, given by id, into those that train together."""

    @abc.abstractmethod
    def flops(self, chunk: Chunk, runs: Sequence[Settings]) -> float:
        """Roughly the arithmetic that a chunk has left, which paces the progress."""

    @abc.abstractmethod
    def train(
        self,
        chunk: Chunk,
        runs: Sequence[Settings],
        store: Store,
        on_progress: OnProgress,
        on_epoch: OnEpoch,
    ) -> None:
        """Trains a chunk from where it stands to its end, and saves it in the store."""

    @abc.abstractmethod
    def figures(self, settings: Settings, outcome: Record) -> Record:
        """A finished run's figures, from its entry in the chunk's `outcomes`."""

    @abc.abstractmethod
    def predictor(self, settings: Settings, arrays: Arrays, index: int) -> Predictor:
        """The model of one run, from the arrays that its finished chunk saved."""

    def method_state(self, settings: Settings, arrays: Arrays, index: int) -> MethodState:
        """What the run's method remembered at the end, from the same arrays."""
        return MethodState()

    @abc.abstractmethod
    def inputs(self, x: np.ndarray) -> Rows:
        """Examples that are stored as the data set's are, as the predictor takes them."""

    def stored_inputs(self, arrays: Arrays) -> Callable[[np.ndarray], Rows]:
        """`inputs` as it was when a finished chunk saved these arrays."""
        return self.inputs
