"""Carrying out a plan: a whole grid of runs in one process, resumable."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cll_jax.errors import InputError
from cll_jax.report.records import write_results
from cll_jax.training import cluster, outcomes
from cll_jax.training.environment import describe_environment
from cll_jax.training.plan import Plan
from cll_jax.training.planning import Execution
from cll_jax.training.results import Results, Run
from cll_jax.training.step import State
from cll_jax.training.store import Chunk, Store, restore

# Called with the share of the remaining work that is done, and a few words on where it stands.
Progress = Callable[[float, str], None]


def sweep(
    *,
    out: str | os.PathLike[str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    memory_gb: float | None = None,
    split_batch: bool | None = None,
    checkpoint_seconds: float = 30.0,
    evaluate_every: int = 1,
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
        evaluate_every: score only every so many epochs, and each one of the last tenth.
    """
    plan = Plan(
        [settings], data_dir, Execution(memory_gb, split_batch, checkpoint_seconds, evaluate_every)
    )
    with open_sweep(plan, None if out is None else Path(out).expanduser()) as opened:
        return opened.run(progress)


@contextlib.contextmanager
def open_sweep(plan: Plan, out: Path | None) -> Iterator["Sweep"]:
    """Takes the folder for the plan, and finds what it already holds."""
    store = None if out is None else Store(out)
    with contextlib.ExitStack() as held:
        if store is not None:
            cluster.on_leader(lambda: held.enter_context(store.locked()))
        yield Sweep(plan, store)


class Sweep:
    """A plan with its finished runs and its `pending` chunks."""

    def __init__(self, plan: Plan, store: Store | None) -> None:
        self.plan, self._store = plan, store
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
                self._collect(chunk, None)

    def run(self, progress: Progress | None = None) -> Results:
        """Trains the pending chunks. results.json is rewritten as each one finishes."""
        costs = [self.plan.flops(chunk) for chunk in self.pending]
        total = len(self.plan.specs)
        for index, chunk in enumerate(self.pending):
            if index:
                self._publish()
            prefix = f"{len(self._runs)}/{total} runs done, " if total > len(chunk.ids) else ""
            report = part_of(progress, costs, index, prefix)
            self._collect(chunk, self._train(chunk, report))
        return self._publish()

    def _read_store(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        assert self._store is not None
        self._store.claim(list(self.plan.specs.values()))
        return [vars(chunk) for chunk in self._store.chunks()], self._store.records()

    def _train(self, chunk: Chunk, report: Progress) -> State:
        plan, store, resumed_at, state = self.plan, self._store, chunk.epochs_done, None
        if store is not None and resumed_at:
            arrays = cluster.arrays_from_leader(lambda: store.arrays(chunk))
            state = restore(plan.template(chunk), arrays)
        trainer = plan.trainer(chunk, state)
        epochs, last_saved = plan.first(chunk).settings.epochs, time.monotonic()

        def report_part(part: float) -> None:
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
            if chunk.finished:
                state = state._replace(optimizer=None)
            if store is not None:
                cluster.on_leader(functools.partial(store.save, chunk, state))
            if chunk.finished:
                return state
            last_saved = time.monotonic()

    def _collect(self, chunk: Chunk, state: State | None) -> None:
        # With a store, parameters are read back on demand, so a long sweep does not pile them up.
        store = self._store
        kept = None if store else state

        def load_state(index: int) -> State:
            stacked = kept
            if store is not None:
                template = self.plan.template(chunk)._replace(optimizer=None)
                stacked = restore(template, store.arrays(chunk))
            return jax.tree.map(lambda leaf: np.array(leaf[index]), stacked)

        for index, (identity, outcome) in enumerate(zip(chunk.ids, chunk.outcomes, strict=True)):
            spec = self.plan.specs[identity]
            record = {
                "id": identity,
                **spec.described,
                "seconds": round(chunk.seconds / len(chunk.ids), 3),
                **outcomes.summarise(outcome, spec.settings.protocol),
            }
            self._runs[identity] = self._run(record, functools.partial(load_state, index))

    def _run(self, record: dict[str, Any], load_state: Callable[[], State]) -> Run:
        return Run(record, self.plan.specs[record["id"]], self.plan.simulation, load_state)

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


def _lost_state() -> State:
    raise InputError(
        "This run's checkpoint is gone, so only its figures remain. "
        "Train it in another folder to get its parameters back."
    )
