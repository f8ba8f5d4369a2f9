"""The training loop for a stack of runs that share a program. A single run is a stack of one.

The calling thread only starts work and fetches a few numbers, so that a fast device is kept busy.
"""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar, cast

import chex
import jax
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, quietly
from cll_jax.methods import Method, MethodState, TrainingSet
from cll_jax.training import cluster, hardware, step
from cll_jax.training.devices import Layout, Tree, as_device_type, available_cores, stack, unstack
from cll_jax.training.hardware import Execution
from cll_jax.training.jobs import Job, StepsJob, first_with_same_batches, in_batches
from cll_jax.training.step import Epoch, Program, Scores, Span, State, StoredInputs, Task, Totals

AnyJob = TypeVar("AnyJob", bound=Job | StepsJob)
Features = Callable[[], np.ndarray]
# A run's time is estimated from steps that take about this long together.
_PROBE_SECONDS = 0.5
# Two timings differ clearly if one is this many times the other.
_CLEAR_RATIO = 1.8


class Feed:
    """Inputs for the devices: resident on them, or streamed from the host or a mapped file.

    `features` is `TrainingSet.features`, for a method that asks. If the inputs are padded, `rows`
    of them are real.
    """

    def __init__(
        self,
        inputs: StoredInputs,
        resident: bool = True,
        features: Features | None = None,
        rows: int | None = None,
    ) -> None:
        self.inputs, self.resident, self.features, self.rows = inputs, resident, features, rows
        self._placed: dict[tuple[jax.Device, ...], StoredInputs] = {}

    def on(self, layout: Layout) -> StoredInputs:
        """The inputs on a layout's devices. Only the latest copy is kept, to spare memory."""
        if layout.devices not in self._placed:
            self._placed.clear()
            # Streamed rows come with each call, so only their scaling is placed here.
            kept = self.inputs if self.resident else self.inputs._replace(x=np.empty(0))
            self._placed[layout.devices] = layout.place_shared(kept)
        return self._placed[layout.devices]


@dataclasses.dataclass(frozen=True, eq=False)
class ScoredRows:
    """The test rows, and their [n] true classes. Those reach only `step.score`."""

    feed: Feed
    classes: np.ndarray


class _Draw(NamedTuple):
    """What an epoch starts from. The [groups, steps, batch] rows are on the host too."""

    rows: np.ndarray
    epochs: Epoch
    rates: chex.Array
    zeros: Totals


@dataclasses.dataclass
class _Prediction:
    """Rows that are predicted again and again, each time into the same buffer on the devices."""

    feed: Feed
    rows: np.ndarray
    placed_rows: chex.Array
    logits: chex.Array


class _Scoring(NamedTuple):
    """What scoring needs on the devices, placed once for all epochs."""

    test: _Prediction
    validation: _Prediction | None
    held_out: chex.Array
    test_classes: chex.Array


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
        tasks = [job.task for job in jobs]
        if program.method.after_epoch is not None:
            tasks = [job.task._replace(is_trained=_is_trained(job)) for job in jobs]
        self._tasks = stack(tasks)
        self._num_classes = self._tasks.assumptions.t_hat.shape[-1]
        example_shape = feed.inputs.x.shape[1:]
        size = hardware.footprint(program, example_shape, self._num_classes)
        orders = first_with_same_batches(jobs)
        self.layout = hardware.choose_layout(size, orders, program.batch_size, self._execution)
        self._group_orders = orders[:: self.layout.group_size]
        self._steps_per_call = hardware.steps_per_call(size, len(jobs))
        self._placed_tasks = self.layout.place_runs(self._tasks)
        if state is None:
            state = stack([first_state(program, job, feed) for job in jobs])
        self._state = self.layout.place_runs(state)
        self._drawer = ThreadPoolExecutor(1)
        self._drawn: dict[int, Future[_Draw]] = {}
        self._scoring: dict[ScoredRows, _Scoring] = {}
        self._place_span = functools.cache(self.layout.place_shared)

    def state(self) -> State:
        """A host copy of the state, with a leading axis of runs."""
        return self._fetch(self._state)

    def weights(self) -> list[dict[str, chex.ArrayTree]]:
        """A host copy of each run's weights, as a `Predictor` takes them."""
        stacked = self._fetch(self._state.weights())
        return [unstack(stacked, run) for run in range(len(self.jobs))]

    def train(self, on_progress: OnProgress = quietly) -> None:
        """Trains from the first epoch to the last, with no scoring in between."""
        epochs = len(self.jobs[0].learning_rates)
        for index in range(epochs):
            on_progress(index / epochs, "training")
            self.train_epoch(index)

    def train_epoch(
        self,
        index: int,
        on_progress: OnProgress = quietly,
        steps: int | None = None,
        test: ScoredRows | None = None,
    ) -> Totals:
        """Trains for an epoch, or its first `steps`, and returns each run's means over them.

        With `test`, it then scores those rows and each `Job`'s held-out ones.
        """
        is_whole = steps is None
        steps = steps or self.jobs[0].steps_in(index, self.program.batch_size)
        rows, epochs, rates, totals = self._draw_ahead(index)
        train = _compiled(step.train_span, self.program, self.layout)
        for start, streamed, shared in self._spans(self.feed, rows, steps):
            if start:
                # Waiting here, not after the call, lets this span's gathering overlap the last one.
                jax.block_until_ready(totals)
                on_progress(start / steps, "training")
            carry, per_run = (self._state, totals), (self._placed_tasks, rates)
            self._state, totals = train(carry, per_run, (epochs, streamed), shared)
        if is_whole and self.program.method.after_epoch is not None:
            end = _compiled(step.end_epoch, self.program, self.layout)
            self._state = end(self._state, self._placed_tasks, epochs, None)
        if test is not None:
            totals = totals._replace(scores=self._score(test))
        totals = self._fetch(totals)
        return totals._replace(loss=totals.loss / steps, ascents=totals.ascents / steps)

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

    def _draw_ahead(self, index: int) -> _Draw:
        """An epoch's draw. The next one is made in another thread while this one trains."""
        wanted = range(index, min(index + 2, len(self.jobs[0].learning_rates)))
        self._drawn = {i: self._drawn.get(i) or self._drawer.submit(self._draw, i) for i in wanted}
        return self._drawn.pop(index).result()

    def _draw(self, index: int) -> _Draw:
        runs, batch_size = len(self.jobs), self.program.batch_size
        distinct = set(self._group_orders)
        with ThreadPoolExecutor(_cores()) as pool:
            drawn = {run: pool.submit(self.jobs[run].epoch, index, batch_size) for run in distinct}
        epochs = stack([drawn[run].result() for run in self._group_orders])
        steps = epochs.rows.shape[1]
        rates = stack([np.broadcast_to(job.learning_rates[index], steps) for job in self.jobs])
        zeros = Totals(np.zeros(runs, np.float32), np.zeros(runs, np.int32))
        rows = np.asarray(epochs.rows)
        epochs, rates, zeros = self.layout.place_runs((epochs, rates, zeros))
        return _Draw(rows, epochs, rates, zeros)

    def _score(self, test: ScoredRows) -> Scores:
        """Starts the scoring. Its results stay on the devices."""
        if test not in self._scoring:
            jobs = cast(Sequence[Job], self.jobs)
            held_out = stack([jobs[run].validation_rows for run in self._group_orders])
            everything = np.tile(np.arange(len(test.classes)), (len(held_out), 1))
            self._scoring[test] = _Scoring(
                self._prediction(test.feed, everything),
                self._prediction(self.feed, held_out) if held_out.size else None,
                self.layout.place_runs(held_out),
                self.layout.place_shared(test.classes),
            )
        tested, validated, held_out, classes = self._scoring[test]
        logits = self._predict(tested), validated and self._predict(validated)
        per_run = (self._state.params["method"], self._state.memory, self._placed_tasks, *logits)
        return _compiled(step.score, self.program, self.layout)(None, per_run, held_out, classes)

    def _prediction(self, feed: Feed, rows: np.ndarray) -> _Prediction:
        batches = stack([in_batches(each, self.program.batch_size) for each in rows])
        placed = self.layout.place_runs(batches)
        return _Prediction(feed, batches, placed, self._blank_logits(batches))

    def _predict(self, wanted: _Prediction) -> chex.Array:
        predict = _compiled(step.predict_span, self.program, self.layout)
        model = self._state._replace(optimizer=None, memory=MethodState())
        for start, streamed, shared in self._spans(wanted.feed, wanted.rows, wanted.rows.shape[1]):
            if start:
                jax.block_until_ready(wanted.logits)
            wanted.logits = predict(wanted.logits, model, (wanted.placed_rows, streamed), shared)
        return wanted.logits

    def _blank_logits(self, rows: np.ndarray) -> chex.Array:
        shape = (len(self.jobs), *rows.shape[1:], self._num_classes)
        return self.layout.place_runs(np.zeros(shape, np.float32))

    def _fetch(self, tree: Tree) -> Tree:
        return self.layout.fetch_runs(tree, len(self.jobs))

    def _spans(
        self, feed: Feed, rows: np.ndarray, steps: int
    ) -> Iterator[tuple[int, np.ndarray | None, tuple[StoredInputs, Span]]]:
        """Cuts [groups, steps, batch] rows into calls.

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
            yield start, streamed, (feed.on(self.layout), self._place_span(span))


def seed_key(seed: int, purpose: int) -> np.ndarray:
    """Raw key data for one use of a run's seed."""
    return np.asarray(jax.random.fold_in(jax.random.PRNGKey(seed), purpose))


def first_state(program: Program, job: Job | StepsJob, feed: Feed) -> State:
    """`initial_state`, with the method's own."""
    state = initial_state(program, job.task, feed.inputs.x.shape[1:])
    return state._replace(memory=first_memory(program.method, job, feed))


def first_memory(method: Method, job: Job | StepsJob, feed: Feed) -> MethodState:
    """Calls `Method.start`. Rows that only pad a task are hidden from it."""
    if method.start is None:
        return MethodState()
    task, is_trained = job.task, _is_trained(job)
    count = feed.rows or len(is_trained)
    labels = np.asarray(task.labels, np.float32) * is_trained[:, None]
    rows = labels[:count], (task.weights * is_trained)[:count]
    memory = method.start(TrainingSet(*rows, task.assumptions, job.seed, feed.features))  # type: ignore[arg-type]
    if not isinstance(memory, MethodState) or any(
        np.shape(leaf)[:1] != (count,) for leaf in jax.tree.leaves(memory.rows)
    ):
        raise InputError(
            f"The start of {method.name} must give a MethodState, with {count:,} rows."
        )
    memory = jax.tree.map(as_device_type, memory)
    padding = np.arange(len(is_trained))
    return memory._replace(
        rows=jax.tree.map(lambda a: a.take(padding, 0, mode="clip"), memory.rows)
    )


def _is_trained(job: Job | StepsJob) -> np.ndarray:
    return np.bincount(job.train_rows, minlength=len(job.task.weights)) > 0


def initial_state(program: Program, task: Task, example_shape: tuple[int, ...]) -> State:
    """One run's first state. It is made alone, so that it is the same in any stack."""
    # Without the rows, one compiled program serves data sets of any length.
    task = jax.tree.map(as_device_type, task._replace(labels=np.empty(0), weights=np.empty(0)))
    return _init_state(program, task, np.zeros((1, *example_shape), np.float32))


_init_state = jax.jit(step.init_state, static_argnums=0)
_cores = functools.cache(available_cores)


@functools.lru_cache(maxsize=256)
def _compiled(function: Callable, program: Program, layout: Layout) -> Callable:
    return layout.parallel(functools.partial(function, program, layout.batch_axis))
