"""The deep student on the training loop: its size, its time, and its optimiser."""

import dataclasses
import functools
import math
import time
from typing import NamedTuple, Self

import jax
import numpy as np
import optax

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress
from cll_jax.auto.deep import targets
from cll_jax.auto.deep.checkpoints import EPOCHS_DONE, Checkpoint
from cll_jax.auto.deep.network import ConvNet, whitening
from cll_jax.auto.deep.targets import Teaching
from cll_jax.auto.numerics import sample_rows
from cll_jax.maths.arguments import Scalar
from cll_jax.models.adapter import Network
from cll_jax.training.choices import Choices
from cll_jax.training.devices import stack, unstack
from cll_jax.training.hardware import Execution
from cll_jax.training.jobs import StepsJob
from cll_jax.training.predictor import Predictor
from cll_jax.training.step import Program, State, StoredInputs, Task, restored, state_arrays
from cll_jax.training.trainer import Feed, Trainer, initial_state, seed_key

# The convolutions' rate is this many times that of the other weights.
_MUON_GAIN = 5.0
# The rate rises over the first share of the steps. The beliefs stay put during the second, while
# the network still knows less than they do.
_WARM_UP, _COPYING = 0.1, 0.07
# The rate and the classes' scales change after each round, of which there are at least this many.
_ROUNDS_PER_EPOCH, _FEWEST_ROUNDS = 2, 40
_WHITENING_IMAGES = 2000


class _Scale(NamedTuple):
    """Larger images shrink to about side × side pixels, and training looks at `views` of them."""

    side: int
    channels: int
    views: int
    most_epochs: int
    batch_size: int


_ON_CPU = _Scale(side=32, channels=32, views=2_200_000, most_epochs=100, batch_size=128)
_ON_ACCELERATOR = _Scale(side=64, channels=128, views=15_000_000, most_epochs=300, batch_size=512)
_FEWEST_EPOCHS = 3
# The network halves each side three times, and needs two pixels left.
_SIDE_MULTIPLE, _SMALLEST_SIDE = 8, 16
# Small data gets smaller batches, so that an epoch still has about this many steps.
_STEPS_PER_EPOCH, _SMALLEST_BATCH = 16, 32
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05


class Budget(NamedTuple):
    """The network and its training. The user's own settings come before the defaults."""

    network: ConvNet
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float

    @classmethod
    def of(cls, shape: tuple[int, ...], choices: Choices) -> Self:
        """For [n, height, width, channels] images."""
        count, height, width, _ = shape
        scale = _ON_CPU if jax.default_backend() == "cpu" else _ON_ACCELERATOR
        zoom = min(1, scale.side / math.sqrt(height * width))
        rows, columns = (
            max(_SMALLEST_SIDE, _SIDE_MULTIPLE * round(zoom * side / _SIDE_MULTIPLE))
            for side in (height, width)
        )
        epochs = min(max(round(scale.views / count), _FEWEST_EPOCHS), scale.most_epochs)
        batch_size = 2 ** round(math.log2(max(count / _STEPS_PER_EPOCH, _SMALLEST_BATCH)))
        return cls(
            ConvNet(len(choices.assumptions.t_hat), rows, columns, scale.channels),
            choices.epochs or epochs,
            choices.batch_size or min(batch_size, scale.batch_size),
            choices.learning_rate or _LEARNING_RATE,
            _WEIGHT_DECAY if choices.weight_decay is None else choices.weight_decay,
        )

    def steps(self, rows: int) -> int:
        """How many updates the whole training on so many rows takes."""
        return math.ceil(self.epochs * rows / self.batch_size)


def train(
    images: np.ndarray,
    teaching: Teaching,
    budget: Budget,
    choices: Choices,
    execution: Execution,
    checkpoint: Checkpoint,
    on_progress: OnProgress,
) -> Predictor:
    """Trains on images of the network's own size. The result is the same with any interruption."""
    program, job = _program(budget, teaching.lesson), _job(teaching, budget, choices)
    state, first_round = _first_state(program, job, teaching, images), 0
    if stored := checkpoint.stored:
        state, first_round = restored(unstack(state, 0), stored), int(stored["rounds_done"])
    feed = Feed(StoredInputs(images), execution.keeps_resident(images.nbytes))
    trainer = Trainer(program, [job], feed, execution, state)

    rounds, last_saved = len(job.learning_rates), time.monotonic()
    for index in range(first_round, rounds):
        epochs_done = budget.epochs * index // rounds
        on_progress(index / rounds, f"epoch {epochs_done + 1}/{budget.epochs}")
        if time.monotonic() - last_saved >= execution.checkpoint_seconds:
            done = {"rounds_done": np.array(index), EPOCHS_DONE: np.array(epochs_done)}
            checkpoint.save(done | state_arrays(trainer.state()))
            last_saved = time.monotonic()
        if not np.isfinite(trainer.train_epoch(index).loss).all():
            raise InputError("Training diverged. Give a lower learning_rate.")
    return Predictor.of(program, choices.assumptions, trainer.weights()[0])


def step_seconds(budget: Budget, channels: int, choices: Choices, execution: Execution) -> float:
    """Times some steps on random images."""
    rows, network = 16 * budget.batch_size, budget.network
    generator, size = np.random.default_rng(0), network.num_classes
    images = generator.random((rows, network.rows, network.columns, channels), np.float32)
    beliefs = np.full((rows, size), 1 / size, np.float32)
    teaching = Teaching(beliefs, np.zeros_like(beliefs), np.ones(rows), beliefs[0])
    job = dataclasses.replace(_job(teaching, budget, choices), steps=16, round_steps=16)
    program = _program(budget, teaching.lesson)
    feed = Feed(StoredInputs(images.astype(np.float16)))
    state = _first_state(program, job, teaching, images)
    return Trainer(program, [job], feed, execution, state).probe()


def _first_state(program: Program, job: StepsJob, teaching: Teaching, images: np.ndarray) -> State:
    """A stack of one."""
    state = initial_state(program, job.task, images.shape[1:])
    fixed = whitening(images[sample_rows(len(images), _WHITENING_IMAGES)])
    memory = teaching.first_memory(math.ceil(_COPYING * job.steps))
    return stack([state._replace(collections={**state.collections, "fixed": fixed}, memory=memory)])


def _program(budget: Budget, lesson: targets.Lesson) -> Program:
    method, optimizer = targets.method(budget.network.mirror, lesson), _Muon(budget.weight_decay)
    return Program(Network(budget.network), method, None, optimizer, budget.batch_size)


def _job(teaching: Teaching, budget: Budget, choices: Choices) -> StepsJob:
    rows = len(teaching.weights)
    steps = budget.steps(rows)
    round_steps = math.ceil(steps / max(_ROUNDS_PER_EPOCH * budget.epochs, _FEWEST_ROUNDS))
    rounds = math.ceil(steps / round_steps)
    done = (np.arange(rounds) + 0.5) / rounds
    rates = budget.learning_rate * np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
    key = seed_key(choices.seed, 0)
    task = Task(key, teaching.log_evidence, teaching.weights, choices.assumptions)
    return StepsJob(choices.seed, task, np.arange(rows), rounds * round_steps, round_steps, rates)


@dataclasses.dataclass(frozen=True)
class _Muon:
    """Muon for the convolutions, which learn in fewer steps by it, and Adam for the rest."""

    weight_decay: float

    def __call__(self, rate: Scalar) -> optax.GradientTransformation:
        as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
        return optax.contrib.muon(
            _MUON_GAIN * rate,
            ns_steps=3,
            beta=0.9,
            weight_decay=self.weight_decay,
            adam_learning_rate=rate,
            muon_weight_dimension_numbers=functools.partial(
                jax.tree.map, lambda leaf: as_matrix if leaf.ndim == 4 else None
            ),
        )
