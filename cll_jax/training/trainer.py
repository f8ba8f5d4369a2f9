"""The training loop for a stack of runs that share a program. A single run is a stack of one."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from cll_jax.training import cluster, hardware, step
from cll_jax.training.devices import Layout, as_device_type, stack
from cll_jax.training.hardware import Execution
from cll_jax.training.step import Epoch, Inputs, Program, Span, State, Task, Totals

_PROBE_SECONDS = 0.8


@dataclasses.dataclass(frozen=True)
class Job:
    """One run as the host holds it. The jobs of a stack have equally many rows and epochs."""

    seed: int
    task: Task
    train_rows: np.ndarray
    validation_rows: np.ndarray
    learning_rates: np.ndarray  # one for each epoch

    def epoch(self, index: int, batch_size: int) -> Epoch:
        """The batches of an epoch, which depend on the seed alone.

        The last batch is topped up with the epoch's first rows, so that all have one shape.
        """
        order = np.random.default_rng([self.seed, index]).permutation(self.train_rows)
        return Epoch(_in_batches(order, batch_size), self.learning_rates[index], index)


class Feed:
    """Inputs for the devices: resident on them, or streamed from the host or a mapped file."""

    def __init__(self, inputs: Inputs, resident: bool = True) -> None:
        self.inputs, self.resident = inputs, resident
        self._placed: dict[tuple[Any, ...], Inputs] = {}

    def on(self, layout: Layout) -> Inputs:
        if layout.devices not in self._placed:
            self._placed.clear()
            kept = self.inputs if self.resident else self.inputs._replace(x=None)
            self._placed[layout.devices] = layout.place_shared(kept)
        return self._placed[layout.devices]


class Trainer:
    """Trains jobs together, an epoch at a time, and keeps their state on the devices."""

    def __init__(
        self,
        program: Program,
        jobs: Sequence[Job],
        feed: Feed,
        execution: Execution | None = None,
        state: State | None = None,
    ) -> None:
        self.program, self.jobs, self.feed = program, jobs, feed
        self._execution = execution or Execution()
        self._tasks = stack([job.task for job in jobs])
        self._num_classes = self._tasks.assumptions.t_hat.shape[-1]
        example_shape = feed.inputs.x.shape[1:]
        size = hardware.footprint(program, example_shape, self._num_classes)
        self.layout = hardware.choose_layout(size, len(jobs), program.batch_size, self._execution)
        self._steps_per_call = hardware.steps_per_call(size, len(jobs))
        self._placed_tasks = self.layout.place_runs(self._tasks)
        if state is None:
            state = stack([initial_state(program, job.task, example_shape) for job in jobs])
        self._state = self.layout.place_runs(state)

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.jobs[0].train_rows) // self.program.batch_size)

    def state(self) -> State:
        """A host copy of the state, with a leading axis of runs."""
        return self._fetch(self._state)

    def train_epoch(
        self,
        index: int,
        on_progress: Callable[[float], None] | None = None,
        steps: int | None = None,
    ) -> Totals:
        """Trains for an epoch, or its first `steps`; returns each run's means over the steps."""
        steps = steps or self.steps_per_epoch
        epochs = stack([job.epoch(index, self.program.batch_size) for job in self.jobs])
        placed = self.layout.place_runs(epochs)
        zeros = Totals(np.zeros(len(self.jobs), np.float32), np.zeros(len(self.jobs), np.int32))
        totals = self.layout.place_runs(zeros)
        train = _compiled(step.train_span, self.program, self.layout)
        for start, streamed, shared in self._spans(self.feed, epochs.rows, steps):
            # Waiting here, not after the call, lets the next span's gathering overlap this one.
            jax.block_until_ready(totals)
            if start and on_progress is not None:
                on_progress(start / steps)
            own = (self._placed_tasks, placed, streamed)
            self._state, totals = train((self._state, totals), own, shared)
        return jax.tree.map(lambda total: total / steps, self._fetch(totals))

    def logits(self, feed: Feed, rows: np.ndarray | None = None) -> np.ndarray:
        """[runs, n, K] logits for each run's [runs, n] rows of a feed; all rows by default."""
        if rows is None:
            rows = np.tile(np.arange(len(feed.inputs.x)), (len(self.jobs), 1))
        batches = stack([_in_batches(own, self.program.batch_size) for own in rows])
        placed = self.layout.place_runs(batches)
        logits = self.layout.place_runs(np.zeros((*batches.shape, self._num_classes), np.float32))
        predict = _compiled(step.predict_span, self.program, self.layout)
        model = self._state._replace(optimizer=None)
        for _, streamed, shared in self._spans(feed, batches, batches.shape[1]):
            logits = predict(jax.block_until_ready(logits), (model, placed, streamed), shared)
        return self._fetch(logits).reshape(len(rows), -1, self._num_classes)[:, : rows.shape[1]]

    def decode(self, logits: np.ndarray) -> np.ndarray:
        """[runs, n] predicted classes from [runs, n, K] logits."""
        return np.asarray(_over_runs(step.decode, self.program)(*self._knowledge(), logits))

    def validate(self) -> tuple[np.ndarray, np.ndarray]:
        """Each run's loss and hit rate on its held-out rows."""
        rows = np.stack([job.validation_rows for job in self.jobs])
        held_out = (np.arange(len(rows))[:, None], rows)
        losses, hit_rates = _over_runs(step.validate, self.program)(
            *self._knowledge(),
            self.logits(self.feed, rows),
            self._tasks.labels[held_out],
            self._tasks.weights[held_out],
        )
        return np.asarray(losses), np.asarray(hit_rates)

    def probe(self) -> float:
        """Compiles, then returns the seconds of one step. It trains: discard this trainer."""

        def timed(steps: int) -> float:
            started = time.perf_counter()
            self.train_epoch(0, steps=steps)
            return cluster.from_leader(time.perf_counter() - started)

        timed(1)
        first = timed(1)
        steps = min(self.steps_per_epoch, max(2, round(_PROBE_SECONDS / first)))
        return first if steps == 1 else max(timed(steps) - first, 1e-6) / (steps - 1)

    def _knowledge(self) -> tuple[Any, Any]:
        return self._tasks.assumptions, self._fetch(self._state.params["method"])

    def _fetch(self, tree: Any) -> Any:
        return self.layout.fetch_runs(tree, len(self.jobs))

    def _spans(
        self, feed: Feed, rows: np.ndarray, steps: int
    ) -> Iterator[tuple[int, Any, tuple[Inputs, Span]]]:
        """Cuts [runs, steps, batch] rows into calls, with their inputs where those stream."""
        x = feed.inputs.x
        length = min(self._steps_per_call, rows.shape[1])
        if not feed.resident:
            # Two spans are alive at once, each both on the host and on the device.
            length = min(
                length, max(1, self._execution.memory // 8 // (rows[:, 0].size * x[0].nbytes))
            )
        for start in range(0, steps, length):
            stop = min(start + length, steps)
            streamed = None
            if not feed.resident:
                wanted = rows.take(np.arange(start, start + length), axis=1, mode="clip")
                streamed = self.layout.place_runs(as_device_type(x[wanted]))
            yield (
                start,
                streamed,
                (feed.on(self.layout), self.layout.place_shared(Span(start, stop))),
            )


def seed_key(seed: int, purpose: int) -> np.ndarray:
    """Raw key data for one use of a run's seed."""
    return np.asarray(jax.random.fold_in(jax.random.PRNGKey(seed), purpose))


def initial_state(program: Program, task: Task, example_shape: tuple[int, ...]) -> State:
    """One run's first state, made alone so that it is the same in any stack."""
    task = jax.tree.map(as_device_type, task._replace(labels=None, weights=None))
    return _init_state(program, task, np.zeros((1, *example_shape), np.float32))


_init_state = jax.jit(step.init_state, static_argnums=0)


@functools.lru_cache(maxsize=256)
def _compiled(function: Callable[..., Any], program: Program, layout: Layout) -> Callable[..., Any]:
    return layout.parallel(functools.partial(function, program, layout.batch_axis))


@functools.lru_cache(maxsize=256)
def _over_runs(function: Callable[..., Any], program: Program) -> Callable[..., Any]:
    return jax.jit(jax.vmap(functools.partial(function, program)))


def _in_batches(rows: np.ndarray, batch_size: int) -> np.ndarray:
    return np.resize(rows, (-(-len(rows) // batch_size), batch_size))
