"""Carrying out a plan: a whole grid of runs in one process, resumable."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import jax
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.progress import Progress
from cll_jax.sweeps import outcomes
from cll_jax.sweeps.environment import describe_environment
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.records import write_results
from cll_jax.sweeps.results import Results, Run, Trained
from cll_jax.sweeps.settings import Settings
from cll_jax.sweeps.store import Arrays, Chunk, Store, restore, state_arrays
from cll_jax.training import cluster


class Pipeline(Protocol):
    """Carries out the runs of method auto, whose learner lies above this package."""

    def learn(
        self, settings: Settings, on_progress: Progress
    ) -> tuple[outcomes.Outcome, dict[str, np.ndarray]]:
        """The run's figures, and arrays for its checkpoint."""

    def restore(self, arrays: dict[str, np.ndarray]) -> Trained:
        """The model in such arrays."""


@contextlib.contextmanager
def open_sweep(plan: Plan, out: Path | None, auto: Pipeline | None = None) -> Iterator["Sweep"]:
    """Takes the folder for the plan, and finds what it already holds."""
    store = None if out is None else Store(out)
    with contextlib.ExitStack() as held:
        if store is not None:
            cluster.on_leader(lambda: held.enter_context(store.locked()))
        yield Sweep(plan, store, auto)


class Sweep:
    """A plan with its finished runs and its `pending` chunks."""

    def __init__(self, plan: Plan, store: Store | None, auto: Pipeline | None) -> None:
        self.plan, self._store, self._auto = plan, store, auto
        fields, records = cluster.on_leader(self._read_store) if store else ([], [])
        stored = [Chunk(**each) for each in fields if set(each["ids"]) <= set(plan.specs)]
        started = {identity for chunk in stored for identity in chunk.ids}
        # A finished run stays finished even if its checkpoint has been deleted or damaged.
        self._runs = {
            record["id"]: self._run(record, _lost_state)
            for record in records
            if record["id"] in plan.specs and record["id"] not in started
        }
        self.pending = [chunk for chunk in stored if not chunk.finished]
        self.pending += plan.chunks(without=started | set(self._runs))
        for chunk in stored:
            if chunk.finished:
                self._collect(chunk, {})

    def run(self, progress: Progress | None = None) -> Results:
        """Trains the pending chunks. results.json is rewritten as each one finishes."""
        costs = [self.plan.flops(chunk) for chunk in self.pending]
        total = len(self.plan.specs)
        for index, chunk in enumerate(self.pending):
            if index:
                self._publish()
            prefix = f"{len(self._runs)}/{total} runs done, " if total > len(chunk.ids) else ""
            report = part_of(progress, costs, index, prefix)
            work = self._learn if self.plan.first(chunk).settings.is_auto else self._train
            self._collect(chunk, work(chunk, report))
        return self._publish()

    def _read_store(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        assert self._store is not None
        self._store.claim(list(self.plan.specs.values()))
        return [vars(chunk) for chunk in self._store.chunks()], self._store.records()

    def _learn(self, chunk: Chunk, report: Progress) -> Arrays:
        assert self._auto is not None
        started, settings = time.monotonic(), self.plan.first(chunk).settings
        outcome, arrays = self._auto.learn(settings, lambda share, _: report(share, "auto"))
        report(1.0, "auto")
        chunk.outcomes, chunk.finished = [outcome], True
        chunk.seconds = time.monotonic() - started
        if self._store is not None:
            self._store.save(chunk, arrays)
        return arrays

    def _train(self, chunk: Chunk, report: Progress) -> Arrays:
        plan, store, resumed_at, state = self.plan, self._store, chunk.epochs_done, None
        if store is not None and resumed_at:
            arrays = cluster.arrays_from_leader(lambda: store.arrays(chunk))
            state = restore(plan.template(chunk), arrays)
        trainer = plan.trainer(chunk, state)
        epochs, last_saved = plan.first(chunk).settings.epochs, time.monotonic()

        def report_part(part: float, text: str = "") -> None:
            done = (chunk.epochs_done + part - resumed_at) / (epochs - resumed_at)
            report(done, f"epoch {chunk.epochs_done + 1}/{epochs}")

        while True:
            started = time.monotonic()
            means = trainer.train_epoch(chunk.epochs_done, report_part)
            epoch = chunk.epochs_done + 1
            outcomes.record_training(chunk.outcomes, epoch, means)
            if epoch % plan.execution.evaluate_every == 0 or outcomes.in_last_tenth(epoch, epochs):
                outcomes.record_scores(
                    chunk.outcomes, epoch, means, trainer, plan.test_feed, plan.dataset
                )
            report_part(1.0)
            chunk.epochs_done = epoch
            chunk.seconds += time.monotonic() - started
            all_diverged = all(outcome["diverged_at_epoch"] for outcome in chunk.outcomes)
            chunk.finished = chunk.epochs_done == epochs or all_diverged
            due = store and cluster.from_leader(
                time.monotonic() - last_saved >= plan.execution.checkpoint_seconds
            )
            if not (chunk.finished or due):
                continue
            state = trainer.state()
            arrays = state_arrays(state._replace(optimizer=None) if chunk.finished else state)
            if store is not None:
                cluster.on_leader(functools.partial(store.save, chunk, arrays))
            if chunk.finished:
                return arrays
            last_saved = time.monotonic()

    def _collect(self, chunk: Chunk, arrays: Arrays) -> None:
        # With a store, parameters are read back on demand, so a long sweep does not pile them up.
        store = self._store
        kept = {} if store else arrays

        def load(index: int) -> Trained:
            return self._restore(chunk, index, store.arrays(chunk) if store else kept)

        for index, (identity, outcome) in enumerate(zip(chunk.ids, chunk.outcomes, strict=True)):
            spec = self.plan.specs[identity]
            if not spec.settings.is_auto:
                outcome = outcomes.summarise(outcome, spec.settings.protocol)
            seconds = round(chunk.seconds / len(chunk.ids), 3)
            record = {"id": identity, **spec.described, "seconds": seconds, **outcome}
            self._runs[identity] = self._run(record, functools.partial(load, index))

    def _restore(self, chunk: Chunk, index: int, arrays: Arrays) -> Trained:
        plan, settings = self.plan, self.plan.specs[chunk.ids[index]].settings
        if settings.is_auto:
            assert self._auto is not None
            return self._auto.restore(arrays)
        stacked = restore(plan.template(chunk)._replace(optimizer=None), arrays)
        state = jax.tree.map(lambda leaf: np.array(leaf[index]), stacked)
        told = plan.simulation.assumptions(settings)
        return Trained.of(plan.program(chunk), state, told, plan.dataset.scaling)

    def _run(self, record: dict[str, Any], load: Callable[[], Trained]) -> Run:
        return Run(record, self.plan.specs[record["id"]], self.plan.simulation, load)

    def _publish(self) -> Results:
        runs = [self._runs[identity] for identity in self.plan.specs if identity in self._runs]
        if (store := self._store) is not None:
            records = [run.record for run in runs]
            cluster.on_leader(lambda: write_results(store.folder, records, describe_environment()))
        return Results(runs)


def part_of(progress: Progress | None, costs: list[float], index: int, prefix: str) -> Progress:
    """Reports the progress of one of several pieces of work as progress of the whole."""

    def report(part: float, text: str) -> None:
        if progress is not None:
            progress((sum(costs[:index]) + part * costs[index]) / sum(costs), prefix + text)

    return report


def _lost_state() -> Trained:
    raise InputError(
        "This run's checkpoint is gone, so only its figures remain. "
        "Train it in another folder to get its parameters back."
    )
