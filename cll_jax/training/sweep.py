"""A whole grid of runs in one process, resumable."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cll_jax.data import Dataset, load_dataset
from cll_jax.digests import digest
from cll_jax.report.records import write_results
from cll_jax.training import cluster, grid, outcomes, planning
from cll_jax.training.environment import describe_environment
from cll_jax.training.grid import RunSpec
from cll_jax.training.results import Results, Run
from cll_jax.training.settings import parse_options
from cll_jax.training.simulation import Simulation
from cll_jax.training.step import Inputs, Program, State
from cll_jax.training.store import Chunk, Store, restore
from cll_jax.training.trainer import Feed, Trainer, initial_state


# Called with the share of the remaining work that is done, and a few words on where it stands.
Progress = Callable[[float, str], None]
# A forward pass as a share of a training step.
_EVALUATION_COST = 0.4


def sweep(
    *,
    out: str | os.PathLike[str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    memory_gb: float | None = None,
    split_batch: bool | None = None,
    checkpoint_seconds: float = 30.0,
    **settings: Any,
) -> Results:
    """Trains every combination of the settings, which are the flags of `cll-jax run`.

    A list multiplies into the sweep, as in `sweep(loss=["cce", "mae"], noise_rate=[0, 0.2])`.
    Beside names, `loss` and `method` take functions, `model` a Flax module, `transition` and
    `assume` matrices, and `dataset` a mapping with x_train, y_train, x_test and y_test.

    Args:
        out: a folder for results.json and checkpoints; the same call resumes there. Without it,
            nothing is written.
        data_dir: where to look for the data before any download.
        progress: called with the share that is done and a line of text.
        memory_gb: the memory to plan for on each device; by default it is measured.
        split_batch: whether each run's batch is split over the devices; by default, where it pays.
        checkpoint_seconds: the least time between two checkpoints, which follow whole epochs.
    """
    plan = Sweep(settings, data_dir, planning.Hardware(memory_gb, split_batch))
    return plan.run(None if out is None else Path(out), progress, checkpoint_seconds)


class Sweep:
    """A checked grid of runs on one data set."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        data_dir: str | os.PathLike[str] | None = None,
        hardware: planning.Hardware | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        options = parse_options(settings)
        grid.check_names(options)
        source, size = options.get("dataset", ["digits"])[0], options.get("train_size", [None])[0]
        self.dataset = data = (dataset or load_dataset(source, data_dir)).head(size)
        self.simulation = Simulation(data)
        self.specs = {spec.id: spec for spec in grid.expand(options, self.simulation)}
        self.id = digest(list(self.specs))
        self.hardware = hardware or planning.Hardware()
        for program in {spec.program for spec in self.specs.values()}:
            self._footprint(program)
        cluster.check_agreement(self.id)
        resident = self.hardware.keeps_resident(data.x_train.nbytes + data.x_test.nbytes)
        self._train_feed = Feed(Inputs(data.x_train, *data.scaling), resident)
        self._test_feed = Feed(Inputs(data.x_test, *data.scaling), resident)

    def run(
        self,
        out: Path | None = None,
        progress: Progress | None = None,
        checkpoint_seconds: float = 30.0,
        before_training: Callable[[list[Chunk]], None] | None = None,
    ) -> Results:
        """Trains whatever `out` does not hold yet. `before_training` is shown that work."""
        store = None if out is None else Store(out)
        with store.locked() if store and cluster.is_leader() else contextlib.nullcontext():
            chunks = self.chunks(store)
            pending = [chunk for chunk in chunks if not chunk.finished]
            if before_training is not None:
                before_training(pending)
            runs: dict[str, Run] = {}
            for chunk in chunks:
                if chunk.finished:
                    runs |= self._runs(chunk, store, None)
            total, done = sum(map(self.flops, pending)), 0.0
            for chunk in pending:
                share = self.flops(chunk) / total
                report = _within(progress, done, share, f"{len(runs)}/{len(self.specs)} runs done")
                state = self._train(chunk, store, report, checkpoint_seconds)
                runs |= self._runs(chunk, store, state)
                done += share
                if chunk is not pending[-1]:
                    self._publish(runs, out)
            return self._publish(runs, out)

    def chunks(self, store: Store | None) -> list[Chunk]:
        """The stored chunks, then the other runs grouped by program and cut to fit the memory."""

        def read_store() -> list[dict[str, Any]]:
            assert store is not None
            store.claim(list(self.specs.values()))
            return [vars(chunk) for chunk in store.chunks()]

        stored = [Chunk(**fields) for fields in cluster.on_leader(read_store)] if store else []
        chunks = [chunk for chunk in stored if set(chunk.ids) <= set(self.specs)]
        started = {identity for chunk in chunks for identity in chunk.ids}
        groups: dict[Program, list[str]] = {}
        for spec in self.specs.values():
            if spec.id not in started:
                groups.setdefault(spec.program, []).append(spec.id)
        # Labels, weights and batch orders, on the host and on the device.
        task_bytes = 3 * len(self.dataset.y_train) * (self.dataset.num_classes + 16)
        for program, ids in groups.items():
            size = planning.chunk_size(self._footprint(program), task_bytes, self.hardware)
            for start in range(0, len(ids), size):
                own = ids[start : start + size]
                chunks.append(Chunk(own, outcomes=[outcomes.new_outcome() for _ in own]))
        return chunks

    def flops(self, chunk: Chunk) -> float:
        """The arithmetic that a chunk has left."""
        per_step = max(1.0, self._footprint(self._first(chunk).program).flops)
        return per_step * len(chunk.ids) * self._steps_left(chunk)

    def estimate_seconds(self, chunks: list[Chunk]) -> float:
        """Times a few steps of each program, which also compiles it for the run itself."""
        measured: dict[tuple[Program, int], float] = {}
        seconds = 0.0
        for chunk in chunks:
            kind = (self._first(chunk).program, len(chunk.ids))
            if kind not in measured:
                measured[kind] = self.trainer(chunk).probe(cluster.from_leader)
            seconds += measured[kind] * self._steps_left(chunk)
        return seconds

    def trainer(self, chunk: Chunk, state: State | None = None) -> Trainer:
        jobs = [self.simulation.job(self.specs[identity].settings) for identity in chunk.ids]
        return Trainer(self._first(chunk).program, jobs, self._train_feed, self.hardware, state)

    def _train(
        self, chunk: Chunk, store: Store | None, report: Progress, checkpoint_seconds: float
    ) -> State:
        spec, resumed_at, state = self._first(chunk), chunk.epochs_done, None
        if store is not None and resumed_at:
            arrays = cluster.arrays_from_leader(lambda: store.arrays(chunk))
            state = restore(self._template(spec), arrays)
        trainer = self.trainer(chunk, state)
        epochs, last_saved = spec.settings.epochs, time.monotonic()

        def report_part(part: float) -> None:
            done = (chunk.epochs_done + part - resumed_at) / (epochs - resumed_at)
            report(done, f"epoch {chunk.epochs_done + 1}/{epochs}")

        while True:
            started = time.monotonic()
            # The last span is reported when the epoch is scored, not when it is dispatched.
            means = trainer.train_epoch(chunk.epochs_done, lambda part: report_part(0.9 * part))
            outcomes.record_epoch(chunk.outcomes, trainer, means, self._test_feed, self.dataset)
            report_part(1.0)
            chunk.epochs_done += 1
            chunk.seconds += time.monotonic() - started
            all_diverged = all(outcome["diverged_at_epoch"] for outcome in chunk.outcomes)
            chunk.finished = chunk.epochs_done == epochs or all_diverged
            due = store and cluster.from_leader(time.monotonic() - last_saved >= checkpoint_seconds)
            if not (chunk.finished or due):
                continue
            state = trainer.state()
            if chunk.finished:
                state = state._replace(optimizer=None)
            if store is not None:
                cluster.on_leader(functools.partial(store.save, chunk, state))
            if chunk.finished:
                return state
            last_saved = time.monotonic()

    def _runs(self, chunk: Chunk, store: Store | None, state: State | None) -> dict[str, Run]:
        # With a store, parameters are read back on demand, so a long sweep does not pile them up.
        kept = None if store else state

        def load_state(index: int) -> State:
            stacked = kept
            if store is not None:
                template = self._template(self._first(chunk))._replace(optimizer=None)
                stacked = restore(template, store.arrays(chunk))
            return jax.tree.map(lambda leaf: np.array(leaf[index]), stacked)

        runs = {}
        for index, (identity, outcome) in enumerate(zip(chunk.ids, chunk.outcomes, strict=True)):
            spec = self.specs[identity]
            record = {
                "id": identity,
                **spec.described,
                "seconds": round(chunk.seconds / len(chunk.ids), 3),
                **outcomes.summarise(outcome, spec.settings.protocol),
            }
            runs[identity] = Run(
                record, spec, self.simulation, functools.partial(load_state, index)
            )
        return runs

    def _publish(self, runs: dict[str, Run], out: Path | None) -> Results:
        results = Results([runs[identity] for identity in self.specs if identity in runs])
        if out is not None:
            records = [run.record for run in results]
            cluster.on_leader(lambda: write_results(out, records, describe_environment()))
        return results

    def _first(self, chunk: Chunk) -> RunSpec:
        return self.specs[chunk.ids[0]]

    def _steps_left(self, chunk: Chunk) -> float:
        """In training steps, with the evaluation after each epoch counted in."""
        settings = self._first(chunk).settings
        rows, held_out = len(self.dataset.y_train), settings.validation_share
        evaluated = held_out * rows + len(self.dataset.y_test)
        per_epoch = ((1 - held_out) * rows + _EVALUATION_COST * evaluated) / settings.batch_size
        return per_epoch * (settings.epochs - chunk.epochs_done)

    def _footprint(self, program: Program) -> planning.Footprint:
        return planning.footprint(program, self.dataset.x_train.shape[1:], self.dataset.num_classes)

    def _template(self, spec: RunSpec) -> State:
        task = self.simulation.job(spec.settings).task
        return initial_state(spec.program, task, self.dataset.x_train.shape[1:])


def _within(progress: Progress | None, start: float, share: float, prefix: str) -> Progress:
    def report(part: float, text: str) -> None:
        if progress is not None:
            progress(start + share * part, f"{prefix}, {text}")

    return report
