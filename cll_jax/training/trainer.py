"""The training loop for a stack of runs that share a program. A single run is a stack of one."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

import chex
import jax
import numpy as np

from cll_jax._base.progress import Progress, quietly
from cll_jax.maths.types import Array
from cll_jax.methods import Assumptions
from cll_jax.training import cluster, hardware, optimizers, step
from cll_jax.training.devices import Layout, Tree, as_device_type, stack, unstack
from cll_jax.training.hardware import Execution
from cll_jax.training.jobs import Job, StepsJob, in_batches
from cll_jax.training.step import Inputs, Program, Span, State, Task, Totals

AnyJob = TypeVar("AnyJob", bound=Job | StepsJob)
# A run's time is estimated from steps that take about this long together.
_PROBE_SECONDS = 0.5
# Two timings differ clearly if one is this many times the other.
_CLEAR_RATIO = 1.8


class Feed:
    """Inputs for the devices: resident on them, or streamed from the host or a mapped file."""

    def __init__(self, inputs: Inputs, resident: bool = True) -> None:
        self.inputs, self.resident = inputs, resident
        self._placed: dict[tuple[jax.Device, ...], Inputs] = {}

    def on(self, layout: Layout) -> Inputs:
        """The inputs on a layout's devices. Only the latest copy is kept, to spare memory."""
        if layout.devices not in self._placed:
            self._placed.clear()
            # Streamed rows come with each call, so only their scaling is placed here.
            kept = self.inputs if self.resident else self.inputs._replace(x=np.empty(0))
            self._placed[layout.devices] = layout.place_shared(kept)
        return self._placed[layout.devices]


class Trainer(Generic[AnyJob]):
    """Trains jobs together, an epoch at a time, and keeps their state on the devices.

    The jobs have equally many epochs and steps. A `state` with a leading axis of runs resumes them.
    """

    def __init__(
        self,
        program: Program,
        jobs: Sequence[AnyJob],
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

    def state(self) -> State:
        """A host copy of the state, with a leading axis of runs."""
        return self._fetch(self._state)

    def weights(self) -> list[dict[str, chex.ArrayTree]]:
        """A host copy of each run's weights, as a `Predictor` takes them."""
        stacked = self._fetch(self._state.weights())
        return [unstack(stacked, run) for run in range(len(self.jobs))]

    def train(self, on_progress: Progress = quietly) -> None:
        """Trains from the first epoch to the last, with no scoring in between."""
        epochs = len(self.jobs[0].learning_rates)
        for index in range(epochs):
            on_progress(index / epochs, "training")
            self.train_epoch(index)

    def relabel(self, labels: Sequence[chex.ArrayTree]) -> None:
        """Replaces each run's labels, for a method whose targets move between epochs."""
        self._tasks = self._tasks._replace(labels=stack(list(labels)))
        self._placed_tasks = self.layout.place_runs(self._tasks)

    def train_epoch(
        self,
        index: int,
        on_progress: Progress = quietly,
        steps: int | None = None,
        keep_logits: bool = False,
    ) -> Totals:
        """Trains for an epoch, or its first `steps`, and returns each run's means over them."""
        batch_size, runs = self.program.batch_size, len(self.jobs)
        steps = steps or self.jobs[0].steps_in(index, batch_size)
        epochs = stack([job.epoch(index, batch_size) for job in self.jobs])
        placed_epochs = self.layout.place_runs(epochs)
        zeros = Totals(np.zeros(runs, np.float32), np.zeros(runs, np.int32))
        if keep_logits:
            shape = (*epochs.rows.shape, self._num_classes)
            zeros = zeros._replace(logits=np.zeros(shape, np.float32))
        totals = self.layout.place_runs(zeros)
        train = _compiled(step.train_span, self.program, self.layout)
        for start, streamed, shared in self._spans(self.feed, epochs.rows, steps):
            # Waiting here, not after the call, lets the next span's gathering overlap this one.
            jax.block_until_ready(totals)
            if start:
                on_progress(start / steps, "training")
            per_run = (self._placed_tasks, placed_epochs, streamed)
            self._state, totals = train((self._state, totals), per_run, shared)
        loss, ascents, logits = self._fetch(totals)
        return Totals(loss / steps, ascents / steps, logits)

    def logits(self, feed: Feed, rows: np.ndarray | None = None) -> np.ndarray:
        """[runs, n, K] logits for each run's [runs, n] rows of a feed, or for all of its rows."""
        if rows is None:
            rows = np.tile(np.arange(len(feed.inputs.x)), (len(self.jobs), 1))
        batches = stack([in_batches(run_rows, self.program.batch_size) for run_rows in rows])
        placed = self.layout.place_runs(batches)
        logits = self.layout.place_runs(np.zeros((*batches.shape, self._num_classes), np.float32))
        predict = _compiled(step.predict_span, self.program, self.layout)
        model = self._state._replace(optimizer=None)
        for _, streamed, shared in self._spans(feed, batches, batches.shape[1]):
            logits = predict(jax.block_until_ready(logits), (model, placed, streamed), shared)
        return self._fetch(logits).reshape(len(rows), -1, self._num_classes)[:, : rows.shape[1]]

    def decode(self, logits: np.ndarray) -> np.ndarray:
        """[runs, n] predicted classes from [runs, n, K] logits."""
        decode = _over_runs(step.decode, self.program)
        return np.asarray(decode(self._tasks.assumptions, self._method_params(), logits))

    def validate(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each run's loss, hit rate and Brier score on its [runs, n] held-out rows."""
        held_out = (np.arange(len(rows))[:, None], rows)
        figures = _over_runs(step.validate, self.program)(
            self._tasks.assumptions,
            self._method_params(),
            self.logits(self.feed, rows),
            self._tasks.labels[held_out],
            self._tasks.weights[held_out],
        )
        return tuple(map(np.asarray, figures))

    def probe(self) -> float:
        """Compiles, then measures the seconds of one step. It trains, so discard this trainer."""

        def timed(steps: int) -> float:
            started = time.perf_counter()
            self.train_epoch(0, steps=steps)
            return cluster.from_leader(time.perf_counter() - started)

        # The faster of two calls is neither one that compiled, nor likely one that was disturbed.
        one_step = min(timed(1), timed(1))
        most = self.jobs[0].steps_in(0, self.program.batch_size)
        steps = min(most, max(2, round(_PROBE_SECONDS / one_step)))
        if steps == 1:
            return one_step
        many_steps = min(timed(steps), timed(steps))
        # The difference leaves out the fixed cost of a call. A small one may be mere noise, and
        # then the mean is safer, since it errs upwards.
        if many_steps > _CLEAR_RATIO * one_step:
            return (many_steps - one_step) / (steps - 1)
        return many_steps / steps

    def _method_params(self) -> chex.ArrayTree:
        return self._fetch(self._state.params["method"])

    def _fetch(self, tree: Tree) -> Tree:
        return self.layout.fetch_runs(tree, len(self.jobs))

    def _spans(
        self, feed: Feed, rows: Array, steps: int
    ) -> Iterator[tuple[int, np.ndarray | None, tuple[Inputs, Span]]]:
        """Cuts [runs, steps, batch] rows into calls.

        Yields a call's first step, its inputs if they are streamed, and what all runs share.
        """
        x = feed.inputs.x
        length = min(self._steps_per_call, rows.shape[1])
        if not feed.resident:
            step_bytes = rows[:, 0].size * x[0].nbytes
            # The inputs get half of the memory. Two spans are alive at once, and each is both on
            # the host and on the device.
            length = min(length, max(1, self._execution.memory // 8 // step_bytes))
        for start in range(0, steps, length):
            streamed = None
            if not feed.resident:
                wanted = rows.take(np.arange(start, start + length), axis=1, mode="clip")
                streamed = self.layout.place_runs(as_device_type(x[wanted]))
            stop = min(start + length, steps)
            span = Span(start, stop, None if jax.default_backend() == "cpu" else stop - start)
            yield start, streamed, (feed.on(self.layout), self.layout.place_shared(span))


def seed_key(seed: int, purpose: int) -> np.ndarray:
    """Raw key data for one use of a run's seed."""
    return np.asarray(jax.random.fold_in(jax.random.PRNGKey(seed), purpose))


def initial_state(program: Program, task: Task, example_shape: tuple[int, ...]) -> State:
    """One run's first state. It is made alone, so that it is the same in any stack."""
    # Without the rows, one compiled program serves data sets of any length.
    task = jax.tree.map(as_device_type, task._replace(labels=np.empty(0), weights=np.empty(0)))
    return _init_state(program, task, np.zeros((1, *example_shape), np.float32))


def optimizer_fingerprint(
    program: Program, assumptions: Assumptions, example_shape: tuple[int, ...]
) -> str:
    """`optimizers.fingerprint` for the parameters that the program trains."""
    task = jax.tree.map(as_device_type, Task(seed_key(0, 0), None, np.empty(0), assumptions))
    example = np.zeros((1, *example_shape), np.float32)
    params, _ = jax.eval_shape(functools.partial(step.init_params, program), task, example)
    return optimizers.fingerprint(program.optimizer, params)


_init_state = jax.jit(step.init_state, static_argnums=0)


@functools.lru_cache(maxsize=256)
def _compiled(function: Callable, program: Program, layout: Layout) -> Callable:
    return layout.parallel(functools.partial(function, program, layout.batch_axis))


@functools.lru_cache(maxsize=256)
def _over_runs(function: Callable, program: Program) -> Callable:
    return jax.jit(jax.vmap(functools.partial(function, program)))
