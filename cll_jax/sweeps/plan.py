"""A checked grid of runs on one data set: how it is cut into chunks, and what they cost."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cll_jax._base.digests import digest
from cll_jax._base.progress import Progress, quietly
from cll_jax.datasets import load_dataset
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.sweeps import grid, outcomes
from cll_jax.sweeps.grid import RunSpec
from cll_jax.sweeps.settings import parse_options
from cll_jax.sweeps.simulation import Simulation
from cll_jax.sweeps.store import Chunk
from cll_jax.training import cluster, hardware
from cll_jax.training.step import Inputs, Program, State
from cll_jax.training.trainer import Feed, Trainer, initial_state

# A forward pass as a share of a training step.
_EVALUATION_COST = 0.4
# Very roughly what method auto spends on a row. It only paces the progress of a mixed sweep.
_AUTO_FLOPS_PER_ROW = 1e8


class Plan:
    """The runs of one or more grids of settings, all on the data set that the first names."""

    def __init__(
        self,
        grids: Sequence[Mapping[str, Any]],
        data_dir: str | os.PathLike[str] | None = None,
        execution: hardware.Execution | None = None,
        on_embedding: Progress | None = None,
    ) -> None:
        parsed = [parse_options(settings) for settings in grids]
        for options in parsed:
            grid.check_names(options)
        (source,), (size,) = (
            parsed[0].get("dataset", ["digits"]),
            parsed[0].get("train_size", [None]),
        )
        data = load_dataset(source, data_dir).head(size)
        for encoder in parsed[0].get("encoder", ()):
            data = EmbeddedDataset.blank(data, encoder)
        self.dataset, self.simulation = data, Simulation(data)
        self.specs = {
            spec.id: spec for options in parsed for spec in grid.expand(options, self.simulation)
        }
        self.id = digest(list(self.specs))
        self.execution = execution or hardware.Execution()
        for program in filter(None, {spec.program for spec in self.specs.values()}):
            self._footprint(program)
        cluster.check_agreement(self.id)
        if isinstance(data, EmbeddedDataset):
            data = data.filled(on_embedding or quietly)
            self.dataset, self.simulation = data, Simulation(data)
        resident = self.execution.keeps_resident(data.x_train.nbytes + data.x_test.nbytes)
        self.train_feed = Feed(Inputs(data.x_train, *data.scaling), resident)
        self.test_feed = Feed(Inputs(data.x_test, *data.scaling), resident)

    def chunks(self, without: Iterable[str] = ()) -> list[Chunk]:
        """The runs, less some ids, grouped by the shape of their work and cut to fit the memory."""
        left_out = set(without)
        groups: dict[tuple[Program, int, float], list[str]] = {}
        chunks = []
        for spec in (spec for spec in self.specs.values() if spec.id not in left_out):
            if spec.program is None:
                chunks.append(Chunk([spec.id]))
            else:
                shape = (spec.program, spec.settings.epochs, spec.settings.validation_share)
                groups.setdefault(shape, []).append(spec.id)
        # Labels, weights and batch orders, on the host and on the device.
        task_bytes = 3 * len(self.dataset.y_train) * (self.dataset.num_classes + 16)
        for (program, *_), ids in groups.items():
            size = hardware.chunk_size(self._footprint(program), task_bytes, self.execution)
            for start in range(0, len(ids), size):
                own = ids[start : start + size]
                chunks.append(Chunk(own, outcomes=[outcomes.new_outcome() for _ in own]))
        return chunks

    def first(self, chunk: Chunk) -> RunSpec:
        """A run that stands for its chunk."""
        return self.specs[chunk.ids[0]]

    def program(self, chunk: Chunk) -> Program:
        """That of a chunk whose method is not auto."""
        program = self.first(chunk).program
        assert program is not None
        return program

    def trainer(self, chunk: Chunk, state: State | None = None) -> Trainer:
        jobs = [self.simulation.job(self.specs[identity].settings) for identity in chunk.ids]
        return Trainer(self.program(chunk), jobs, self.train_feed, self.execution, state)

    def template(self, chunk: Chunk) -> State:
        """A state of the shape that each of the chunk's runs has."""
        task = self.simulation.job(self.first(chunk).settings).task
        return initial_state(self.program(chunk), task, self.dataset.x_train.shape[1:])

    def flops(self, chunk: Chunk) -> float:
        """The arithmetic that a chunk has left."""
        if self.first(chunk).settings.is_auto:
            return _AUTO_FLOPS_PER_ROW * len(self.dataset.y_train)
        per_step = max(1.0, self._footprint(self.program(chunk)).flops)
        return per_step * len(chunk.ids) * self._steps_left(chunk)

    def estimate_seconds(self, chunks: Iterable[Chunk]) -> float:
        """Times a few steps of each kind of chunk; the loss makes no difference to the time."""
        measured: dict[tuple[Any, ...], float] = {}
        seconds = 0.0
        for chunk in chunks:
            program = self.program(chunk)
            kind = (program.network, program.batch_size, program.method.views, len(chunk.ids))
            if kind not in measured:
                measured[kind] = self.trainer(chunk).probe()
            seconds += measured[kind] * self._steps_left(chunk)
        return seconds

    def _steps_left(self, chunk: Chunk) -> float:
        """In training steps, with the scoring counted in."""
        settings = self.first(chunk).settings
        rows, held_out = len(self.dataset.y_train), settings.validation_share
        scored_share = 0.1 + 0.9 / self.execution.evaluate_every
        evaluated = scored_share * (held_out * rows + len(self.dataset.y_test))
        per_epoch = ((1 - held_out) * rows + _EVALUATION_COST * evaluated) / settings.batch_size
        return per_epoch * (settings.epochs - chunk.epochs_done)

    def _footprint(self, program: Program) -> hardware.Footprint:
        return hardware.footprint(program, self.dataset.x_train.shape[1:], self.dataset.num_classes)
