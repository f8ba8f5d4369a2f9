"""Carrying out a plan, from whatever its store already holds."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cll_jax import auto
from cll_jax._base.errors import InputError
from cll_jax._base.progress import Progress, between, quietly
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.records import Record, up_to_date
from cll_jax.sweeps.results import Restored, Results, Run
from cll_jax.sweeps.store import Chunk, FolderStore, MemoryStore, Store
from cll_jax.training import cluster

# It is called with a run's id and settings, and with the figures of one of its epochs.
EpochCallback = Callable[[Record, Record], object]


@contextlib.contextmanager
def open_sweep(plan: Plan, out: Path | None, on_embedding: Progress = quietly) -> Iterator["Sweep"]:
    """Takes the folder for the plan, and finds what it already holds."""
    store = MemoryStore() if out is None else FolderStore(out)
    with store.locked():
        plan.embed(store, on_embedding)
        yield Sweep(plan, store)


class Sweep:
    """A plan with its finished runs and its `pending` chunks."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self._store = plan, store
        described = {spec.id: spec.described for spec in plan.specs.values()}
        chunks, records = store.claim(described, auto.VERSION)
        chunks = [chunk for chunk in chunks if set(chunk.ids) <= plan.specs.keys()]
        checkpointed = {identity for chunk in chunks for identity in chunk.ids}
        # A finished run stays finished even if its checkpoint has been deleted or damaged.
        self._finished = {
            record["id"]: Run(record, plan.specs[record["id"]], _lost_predictor)
            for record in records
            if record["id"] in plan.specs and record["id"] not in checkpointed
        }
        for chunk in chunks:
            if chunk.finished:
                self._collect(chunk)
        self.pending = [chunk for chunk in chunks if not chunk.finished]
        self.pending += plan.chunks(without=checkpointed | self._finished.keys())

    def run(
        self, on_progress: Progress = quietly, on_epoch: EpochCallback | None = None
    ) -> Results:
        """Trains the pending chunks. results.json is rewritten as each one finishes."""
        plan, total = self.plan, len(self.plan.specs)

        def report(identity: str, figures: Record) -> None:
            if on_epoch is not None and cluster.is_leader():
                on_epoch({"id": identity, **plan.specs[identity].described}, figures)

        costs = [plan.flops(chunk) for chunk in self.pending]
        for index, chunk in enumerate(self.pending):
            if index:
                self._publish()
            prefix = f"{len(self._finished)}/{total} runs done, " if total > len(chunk.ids) else ""
            stage = stage_of(on_progress, costs, index, prefix)
            plan.kind(chunk).train(chunk, plan.settings(chunk), self._store, stage, report)
            self._collect(chunk)
        return self._publish()

    def _collect(self, chunk: Chunk) -> None:
        for index, identity in enumerate(chunk.ids):
            self._finished[identity] = self._finished_run(chunk, index)

    def _finished_run(self, chunk: Chunk, index: int) -> Run:
        spec, store = self.plan.specs[chunk.ids[index]], self._store
        figures = spec.kind.figures(spec.settings, chunk.outcomes[index])
        seconds = round(chunk.seconds / len(chunk.ids), 3)
        record = up_to_date({"id": spec.id, **spec.described, "seconds": seconds, **figures})

        # The weights are read back on demand, so a long sweep does not pile them up.
        def load() -> Restored:
            arrays = store.arrays(chunk)
            predictor = spec.kind.predictor(spec.settings, arrays, index)
            return Restored(predictor, spec.kind.stored_inputs(arrays))

        return Run(record, spec, load)

    def _publish(self) -> Results:
        finished = self._finished
        runs = [finished[identity] for identity in self.plan.specs if identity in finished]
        self._store.publish([run.record for run in runs])
        return Results(runs)


def stage_of(on_progress: Progress, costs: Sequence[float], index: int, prefix: str) -> Progress:
    """The callback for one of several pieces of work, whose texts it gives a prefix."""
    total = sum(costs) or 1.0
    stage = between(on_progress, sum(costs[:index]) / total, sum(costs[: index + 1]) / total)
    return lambda share, text: stage(share, prefix + text)


def _lost_predictor() -> Restored:
    raise InputError(
        "This run's checkpoint is gone, so only its figures remain. "
        "Train it in another folder to get its parameters back."
    )
