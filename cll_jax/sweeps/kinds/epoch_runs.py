"""The runs of a method from the registry. Those that share a program train as one stack."""

import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from cll_jax._base.arrays import Arrays
from cll_jax._base.digests import digest
from cll_jax._base.notices import OnProgress, between
from cll_jax._base.plugins import source_digest
from cll_jax.auto.features.representation import points_of
from cll_jax.inputs.rows import Rows
from cll_jax.methods import Assumptions, Method, MethodState, registry
from cll_jax.methods.contract import with_shares_of
from cll_jax.models import build_model
from cll_jax.models.adapter import Network
from cll_jax.models.building import MODELS, as_given, definition_of, weights_digest
from cll_jax.sweeps.kinds import figures
from cll_jax.sweeps.kinds.contract import OnEpoch, RunKind
from cll_jax.sweeps.labelling import FOR_LEARNER, FOR_SPLIT, Labelling
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.settings import Grid, Settings
from cll_jax.sweeps.store import Chunk, Store
from cll_jax.training import cluster, hardware, optimizers
from cll_jax.training.devices import unstack
from cll_jax.training.jobs import Job
from cll_jax.training.own_code import OwnCode
from cll_jax.training.predictor import Predictor
from cll_jax.training.protocols import learning_rates
from cll_jax.training.step import Program, State, StoredInputs, Task, Totals, restored, state_arrays
from cll_jax.training.trainer import (
    Features,
    Feed,
    ScoredRows,
    Trainer,
    first_memory,
    first_state,
    initial_state,
    seed_key,
)

_log = logging.getLogger("cll_jax")
# A forward pass costs about this share of a training step.
_EVALUATION_COST = 0.4
# A method's state is taken to make the arrays of a run's rows this many times as large.
_STATE_FACTOR = 6


@dataclasses.dataclass(frozen=True)
class _Training:
    """The settings that every run of this kind has, since a protocol fills them.

    A user's optimiser or schedule may overrule the last two, which are then None.
    """

    model: str | nn.Module | Callable
    optimizer: optimizers.Optimizer
    batch_size: int
    epochs: int
    validation_share: float
    learning_rate: float | None = None
    schedule: optimizers.RateSchedule | None = None

    @classmethod
    def of(cls, settings: Settings) -> "_Training":
        return cls(**settings.given(*(field.name for field in dataclasses.fields(cls))))

    def validation_size(self, rows: int) -> int:
        """How many of the rows are held out. At least one is left to train on."""
        return min(round(self.validation_share * rows), rows - 1)

    def rates(self, rows: int) -> np.ndarray:
        """`Job.learning_rates` for a data set of so many rows."""
        schedule = optimizers.imported(self.schedule or "constant")
        if isinstance(schedule, str):
            # A ready-made optimiser takes no notice of these rates.
            return learning_rates(schedule, self.learning_rate or 1.0, self.epochs)
        steps = math.ceil((rows - self.validation_size(rows)) / self.batch_size)
        return optimizers.step_rates(schedule, self.epochs * steps).reshape(self.epochs, steps)


class EpochRuns(RunKind):
    """Trains networks an epoch at a time, with scores and checkpoints in between.

    If its runs are to be stored, it traces the user's own code to learn whether that has changed.
    """

    def __init__(
        self, simulation: Labelling, execution: hardware.Execution, is_stored: bool = False
    ) -> None:
        super().__init__(simulation, execution)
        self._is_stored = is_stored
        self._given_program = functools.cache(self._build_program)
        self._own_code: dict[Program, OwnCode] = {}
        self._ready: dict[Program, Program] = {}

    @functools.cached_property
    def train_feed(self) -> Feed:
        x = self.dataset.x_train
        return self._feed(x, functools.cache(lambda: points_of(self.dataset.rows(x))))

    @functools.cached_property
    def test_rows(self) -> ScoredRows:
        return ScoredRows(self._feed(self.dataset.x_test), self.dataset.y_test)

    @staticmethod
    def check_method(method: registry.MethodLike, grid: Grid) -> None:
        takes_loss = registry.get_method(method).default_loss is not None
        if len(grid["method"]) == 1 and "loss" in grid and not takes_loss:
            raise registry.takes_no_loss(registry.name_of(method))

    def reason_to_skip(self, settings: Settings) -> str | None:
        method = registry.get_method(settings.method)
        if method.default_loss is None:
            return None
        loss = registry.get_loss(settings.loss or method.default_loss)
        return registry.unusable_loss(method, loss)

    def complete(self, settings: Settings) -> Settings:
        method, training = registry.get_method(settings.method), _Training.of(settings)
        loss = None if method.default_loss is None else settings.loss or method.default_loss
        loss_name = None if loss is None else registry.name_of(loss)
        rows = len(self.dataset.y_train)
        batch_size = min(training.batch_size, rows - training.validation_size(rows))
        changes: dict[str, Any] = {"loss": loss, "batch_size": batch_size}
        if registry.get_augmentation(settings.augment) is None:
            changes["augment"] = None
        if not method.ascends:
            changes |= {"beta": None, "gamma": None}
        if loss_name != "gce":
            changes |= {"gce_q": None}
        if loss_name != "sl":
            changes |= {"sl_alpha": None, "sl_a": None}
        given = (settings.hyperparameters or {}).items()
        own = {name: value for name, value in given if name in method.hyperparameters}
        changes["hyperparameters"] = registry.hyperparameters_of(method, own) or None
        overruled, _ = optimizers.overruled_settings(settings.optimizer, settings.schedule)
        changes |= dict.fromkeys(overruled)
        settings = dataclasses.replace(settings, **changes)
        # Working out the rates refuses a schedule that gives none.
        _Training.of(settings).rates(rows)
        # Tracing the program refuses a model that does not fit the data.
        self._footprint(self._given_program(settings))
        self._own(settings).check_gamma(settings.gamma)
        return settings

    def code(self, settings: Settings) -> str | None:
        program = self._program(settings)
        if program.code is None or program.method.start is None:
            return program.code
        # The first state is made on the host, so only its values show what that code does.
        first = first_memory(program.method, self.job(settings), self.train_feed)
        return digest(program.code, [np.asarray(a, float).round(4) for a in jax.tree.leaves(first)])

    def code_digests(self, settings: Settings) -> list[str]:
        module = self._given_program(settings).network.module
        return [*_code_digests(settings, module), *self._optax_digests(settings).values()]

    def recorded(self, settings: Settings) -> Record:
        return {
            name: optax_name(name, getattr(settings, name), identity)
            for name, identity in self._optax_digests(settings).items()
        }

    def labels(self, settings: Settings) -> np.ndarray:
        if registry.get_method(settings.method).supervised:
            return np.eye(self.dataset.num_classes, dtype=np.uint8)[self.dataset.y_train]
        return super().labels(settings)

    def chunks(self, runs: Mapping[str, Settings]) -> list[Chunk]:
        """Groups the runs by the shape of their work, and cuts the groups to fit the memory."""
        groups: dict[tuple[Program, int | None, float | None], list[str]] = {}
        # Runs with one seed stay together, since they share their batches.
        for identity, settings in sorted(runs.items(), key=lambda run: run[1].seed):
            shape = (self._program(settings), settings.epochs, settings.validation_share)
            groups.setdefault(shape, []).append(identity)
        # A run's labels, weights and batch orders lie both on the host and on the device.
        task_bytes = 3 * len(self.dataset.y_train) * (self.dataset.num_classes + 16)
        chunks = []
        for (program, *_), group in groups.items():
            own_bytes = task_bytes * (1 if program.method.start is None else _STATE_FACTOR)
            size = hardware.chunk_size(self._footprint(program), own_bytes, self.execution)
            for start in range(0, len(group), size):
                ids = group[start : start + size]
                chunks.append(Chunk(ids, outcomes=[figures.new_outcome() for _ in ids]))
        return chunks

    def flops(self, chunk: Chunk, runs: Sequence[Settings]) -> float:
        per_step = max(1.0, self._footprint(self._program(runs[0])).flops)
        return per_step * len(runs) * self._steps_left(chunk, runs[0])

    def estimate_seconds(self, chunks: Iterable[tuple[Chunk, Sequence[Settings]]]) -> float:
        """Times a few steps of each shape of chunk. The loss makes no difference to the time."""
        step_seconds: dict[tuple[object, ...], float] = {}
        seconds = 0.0
        for chunk, runs in chunks:
            program = self._program(runs[0])
            shape = (
                program.network,
                program.batch_size,
                program.method.views,
                program.augment,
                program.optimizer,
                len(runs),
            )
            if shape not in step_seconds:
                step_seconds[shape] = self.trainer(runs).probe()
            seconds += step_seconds[shape] * self._steps_left(chunk, runs[0])
        return seconds

    def job(self, settings: Settings) -> Job:
        """The run as the trainer sees it."""
        training, labels = _Training.of(settings), self.labels(settings)
        order = np.random.default_rng(seed_key(settings.seed, FOR_SPLIT)).permutation(len(labels))
        held_out, train_rows = np.split(order, [training.validation_size(len(labels))])
        assumptions = self.simulation.assumptions(settings)
        if settings.label_shares == "observed":
            assumptions = _with_observed_shares(assumptions, labels[train_rows])
        elif settings.class_shares is None and not registry.get_method(settings.method).supervised:
            assumptions = with_shares_of(labels[train_rows], assumptions)
        task = Task(
            seed_key(settings.seed, FOR_LEARNER),
            labels,
            np.ones(len(labels), np.float32),
            assumptions,
            **settings.given("beta", "gamma", "weight_decay"),
        )
        return Job(settings.seed, task, train_rows, np.sort(held_out), training.rates(len(labels)))

    def trainer(self, runs: Sequence[Settings], state: State | None = None) -> Trainer[Job]:
        """The trainer of a chunk's runs, from their start or from a stacked `state`."""
        jobs = [self.job(settings) for settings in runs]
        return Trainer(self._program(runs[0]), jobs, self.train_feed, self.execution, state)

    def train(
        self,
        chunk: Chunk,
        runs: Sequence[Settings],
        store: Store,
        on_progress: OnProgress,
        on_epoch: OnEpoch,
    ) -> None:
        state = None
        if chunk.epochs_done:
            arrays = cluster.arrays_from_leader(lambda: store.arrays(chunk))
            state = restored(
                first_state(self._program(runs[0]), self.job(runs[0]), self.train_feed), arrays
            )
        trainer = self.trainer(runs, state)
        for outcome, job, settings in zip(chunk.outcomes, trainer.jobs, runs, strict=True):
            shares = np.asarray(job.task.assumptions.class_shares)
            if settings.class_shares is None and np.ptp(shares):
                outcome["estimated_shares"] = shares.round(4).tolist()
        epochs, last_saved = _Training.of(runs[0]).epochs, time.monotonic()
        epochs_left = range(chunk.epochs_done + 1, epochs + 1)
        for done, epoch in enumerate(epochs_left):
            stage = between(on_progress, done / len(epochs_left), (done + 1) / len(epochs_left))
            means = self._train_epoch(chunk, trainer, epoch, epochs, stage)
            ascends = trainer.program.method.ascends
            for run, scores in figures.of_epoch(chunk.outcomes, epoch, means, ascends).items():
                on_epoch(chunk.ids[run], scores)
            if chunk.finished:
                break
            waited = time.monotonic() - last_saved
            if store.resumes and cluster.from_leader(waited >= self.execution.checkpoint_seconds):
                store.save(chunk, state_arrays(trainer.state()))
                last_saved = time.monotonic()
        store.save(chunk, state_arrays(trainer.state()._replace(optimizer=None)))

    def figures(self, settings: Settings, outcome: Record) -> Record:
        return figures.summarise(outcome, settings.protocol)

    def predictor(self, settings: Settings, arrays: Arrays, index: int) -> Predictor:
        program, task = self._program(settings), self.job(settings).task
        blank = initial_state(program, task, self.dataset.x_train.shape[1:])
        stacked = restored(blank._replace(optimizer=None), arrays)
        return Predictor.of(program, task.assumptions, unstack(stacked, index).weights())

    def method_state(self, settings: Settings, arrays: Arrays, index: int) -> MethodState:
        blank = first_state(self._program(settings), self.job(settings), self.train_feed)
        return unstack(restored(blank._replace(optimizer=None), arrays).memory, index)

    def inputs(self, x: np.ndarray) -> Rows:
        shift, scale = self.dataset.scaling
        return Rows(x.shape, lambda rows: (x[rows].astype(np.float32) - shift) * scale)

    def _train_epoch(
        self, chunk: Chunk, trainer: Trainer[Job], epoch: int, epochs: int, on_progress: OnProgress
    ) -> Totals:
        """Trains and scores an epoch, which counts from 1, and records it in the chunk."""
        started, text = time.monotonic(), f"epoch {epoch}/{epochs}"
        scored = epoch % self.execution.evaluate_every == 0 or figures.in_last_tenth(epoch, epochs)
        test = self.test_rows if scored else None
        means = trainer.train_epoch(epoch - 1, lambda share, _: on_progress(share, text), test=test)
        figures.record_training(chunk.outcomes, epoch, means)
        if scored:
            ascends = trainer.program.method.ascends
            figures.record_scores(chunk.outcomes, epoch, means, ascends, self.dataset)
        on_progress(1.0, text)
        all_diverged = all(outcome["diverged_at_epoch"] for outcome in chunk.outcomes)
        chunk.epochs_done, chunk.finished = epoch, epoch == epochs or all_diverged
        chunk.seconds += time.monotonic() - started
        return means

    def _build_program(self, settings: Settings) -> Program:
        training, x = _Training.of(settings), self.dataset.x_train
        has_images = x.ndim == 4 and x.dtype == np.uint8
        method, loss = registry.method_and_loss(
            settings.method, settings.loss, self.simulation.assumptions(settings), has_images
        )
        network = Network(build_model(training.model, self.dataset.num_classes), settings.precision)
        optimizer = optimizers.imported(training.optimizer)
        augment = registry.get_augmentation(settings.augment, has_images)
        return Program(network, method, loss, optimizer, training.batch_size, augment)

    def _own(self, settings: Settings) -> OwnCode:
        if (program := self._given_program(settings)) not in self._own_code:
            assumptions, shape = self.simulation.assumptions(settings), self.dataset.x_train.shape
            self._own_code[program] = OwnCode(program, assumptions, shape[1:])
        return self._own_code[program]

    def _program(self, settings: Settings) -> Program:
        if (program := self._given_program(settings)) not in self._ready:
            own = self._own(settings)
            is_traced = self._is_stored and own.has_code
            self._ready[program] = (
                own.with_code(self.job(settings), self.train_feed) if is_traced else own.program
            )
        return self._ready[program]

    def _optax_digests(self, settings: Settings) -> dict[str, str]:
        """Hashes of the optimiser and of the schedule, where those are the user's own."""
        digests = {}
        if not isinstance(self._given_program(settings).optimizer, str):
            digests["optimizer"] = self._own(settings).optimizer_fingerprint
        if callable(schedule := optimizers.imported(settings.schedule)):
            digests["schedule"] = optimizers.schedule_fingerprint(schedule)
        return digests

    def _footprint(self, program: Program) -> hardware.Footprint:
        return hardware.footprint(program, self.dataset.x_train.shape[1:], self.dataset.num_classes)

    def _feed(self, x: np.ndarray, features: Features | None = None) -> Feed:
        input_bytes = self.dataset.x_train.nbytes + self.dataset.x_test.nbytes
        return Feed(
            StoredInputs(x, *self.dataset.scaling),
            self.execution.keeps_resident(input_bytes),
            features,
        )

    def _steps_left(self, chunk: Chunk, settings: Settings) -> float:
        """The work that one of a chunk's runs has left, in training steps, with its scoring."""
        training, rows = _Training.of(settings), len(self.dataset.y_train)
        held_out = training.validation_share * rows
        # Every epoch of the last tenth is scored.
        scored_share = 0.1 + 0.9 / self.execution.evaluate_every
        scored_rows = scored_share * (held_out + len(self.dataset.y_test))
        per_epoch = (rows - held_out + _EVALUATION_COST * scored_rows) / training.batch_size
        return per_epoch * (training.epochs - chunk.epochs_done)


def _with_observed_shares(assumptions: Assumptions, labels: np.ndarray) -> Assumptions:
    observed = labels.sum(0) / labels.sum()
    class_shares = observed @ assumptions.t_inv
    if class_shares.min() < 0:
        _log.warning(
            "The observed label shares imply a share of %.3f for class %d, so its risk is "
            "negative from the start and training may collapse. Use label_shares=implied.",
            class_shares.min(),
            class_shares.argmin(),
        )
    return assumptions._replace(label_shares=observed)


def _code_digests(settings: Settings, module: nn.Module) -> list[str]:
    """Hashes of the loss, the method and the model, less the built-in ones. Ids depend on them."""
    definitions = [
        registry.user_definition("loss", settings.loss),
        registry.user_definition("method", settings.method),
        None if type(module) in MODELS.values() else definition_of(module),
    ]
    found = [
        _method_digest(definition) if isinstance(definition, Method) else source_digest(definition)
        for definition in definitions
        if definition is not None
    ]
    weights = weights_digest(as_given(module))
    return found if weights is None else [*found, weights]


def optax_name(setting: str, value: object, identity: str) -> str:
    """The name of an optimiser or a schedule. One that has none is known by its hash."""
    return (
        f"{setting} {identity[:6]}" if optimizers.is_anonymous(value) else registry.name_of(value)
    )


def _method_digest(method: Method) -> str:
    """Hashes what differs from the defaults, so that changes to those leave stored runs valid."""
    plain = Method(method.name, method.objective)
    optional = [f for f in (method.init, method.decode) if f not in (plain.init, plain.decode)]
    functions: list[Callable] = [*optional, method.objective, *method.views]
    # The name shows the arguments of a partial function.
    code = [(registry.name_of(function), source_digest(function)) for function in functions]
    return digest(code, method.ascends, method.supervised)
