"""The recipe of effort "high": hold some labels out, fit `auto`, train a network on, and judge."""

import dataclasses
import functools
import logging
import math

import jax
import numpy as np
from scipy.special import log_softmax, softmax

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, between, counted, duration
from cll_jax.auto import recipe as ordinary_recipe
from cll_jax.auto.calibration import fit_inverse_temperature, share_offsets
from cll_jax.auto.deep import training
from cll_jax.auto.deep.checkpoints import EPOCHS_DONE, Checkpoint, in_cache
from cll_jax.auto.deep.network import resized
from cll_jax.auto.deep.targets import Teaching, likely_shares
from cll_jax.auto.deep.training import Budget
from cll_jax.auto.deep.views import mirroring_keeps_classes
from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.numerics import sample_rows
from cll_jax.auto.recipe import Learned, Learner
from cll_jax.auto.tuning import TUNING
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.training.choices import Choices
from cll_jax.training.hardware import Execution
from cll_jax.training.predictor import Predictor

_log = logging.getLogger("cll_jax")

# Raise this whenever a change gives other results, so that no older checkpoint is resumed.
VERSION = 2

# The ordinary fit takes about the first share of the time, and training ends at the second.
_ORDINARY_SHARE, _TRAINED_SHARE = 0.03, 0.99
# These many images estimate a class's share, or a mean probability, to within about a point.
_SAMPLE_ROWS = 5000
# Images are resized about this many values at a time.
_BATCH_VALUES = 2**22
_SMALLEST_SIDE = 4

# This many rows' labels are held out, as far as that is between these shares of them.
_WANTED_ROWS, _SHARES = 2500, (0.05, 0.2)
# A loss of this many standard errors comes by luck once in twenty times.
_CLEAR_LOSS = 1.645
_FACTORS = np.geomspace(0.1, 1.5, 48)


def check_images(shape: tuple[int, ...]) -> None:
    """Refuses inputs of this shape unless they are [n, height, width, channels] images."""
    if len(shape) != 4 or min(shape[1:3]) < _SMALLEST_SIDE:
        raise InputError(
            f"Effort high trains a convolutional network, so it needs images of at least "
            f"{_SMALLEST_SIDE} × {_SMALLEST_SIDE} pixels, and these inputs are {list(shape)}. "
            "Leave effort out, or give an array of images or a column of pictures."
        )


def epoch_seconds(shape: tuple[int, ...], choices: Choices, execution: Execution) -> float:
    """An epoch's part of the time of a fit to images of this shape, from timing a few steps."""
    budget = Budget.of(shape, choices)
    step_seconds = training.step_seconds(budget, shape[3], choices, execution)
    return shape[0] / budget.batch_size * step_seconds / (1 - _ORDINARY_SHARE)


@dataclasses.dataclass(frozen=True)
class DeepFit:
    """One fit to [n, height, width, channels] images from 0 to 1, which `learner` also has."""

    learner: Learner
    images: Rows
    labels: Labels
    choices: Choices
    execution: Execution

    def __post_init__(self) -> None:
        if not len(self._held_out):
            raise InputError(
                "Effort high holds some labels out, and these are all on copies of one image or "
                "in one group."
            )

    @functools.cached_property
    def key(self) -> str:
        """A hash of all that decides the result, which a checkpoint must share."""
        labels, choices, budget = self.labels, self.choices, self._budget
        return digest(
            [VERSION, ordinary_recipe.VERSION, self.images.shape, self._small_images],
            [labels.statements, labels.weights, labels.groups],
            [choices.seed, choices.folds, choices.match_shares, choices.transition_known],
            [choices.assumptions.t_hat, choices.assumptions.class_shares],
            [budget.network.channels, *budget[1:]],
        )

    def learn_in_cache(self, on_progress: OnProgress) -> Learned:
        """States the time, and learns with a checkpoint in the user's cache."""
        with in_cache(self.key) as checkpoint:
            done = int(checkpoint.stored[EPOCHS_DONE]) if checkpoint.stored else 0
            seconds = epoch_seconds(self.images.shape, self.choices, self.execution)
            _log.info(
                "%s will take about %s, and a minute to start; fewer epochs shorten it. If it is "
                "stopped, the same fit resumes.",
                f"Resuming after epoch {done}, the rest" if checkpoint.stored else "This",
                duration(seconds * (self._budget.epochs - done)),
            )
            return self.learn(checkpoint, on_progress)

    def learn(self, checkpoint: Checkpoint, on_progress: OnProgress) -> Learned:
        """The calibrated network, unless held-out labels clearly prefer the ordinary student."""
        rows = self._held_out
        seen = without_labels_of(rows, self.labels)
        ordinary = self._ordinary(seen, between(on_progress, 0, _ORDINARY_SHARE))
        assert ordinary.label_fit is not None
        beliefs = np.exp(ordinary.predictor.log_probabilities(self.images))
        network = self._trained(
            ordinary.predictor,
            self._teaching(beliefs, ordinary.label_fit.beside_teacher().log_evidence(seen)),
            checkpoint,
            between(on_progress, _ORDINARY_SHARE, _TRAINED_SHARE),
        )
        network = self._calibrated(network, beliefs, ordinary.label_fit)
        log_p, rival = (
            p.log_probabilities(self.images, rows) for p in (network, ordinary.predictor)
        )
        losses = ordinary.label_fit.losses(self.labels.select(rows))
        if is_clearly_worse(losses(log_p), losses(rival)):
            kept = self._ordinary(self.labels, between(on_progress, _TRAINED_SHARE, 1))
            description = f"{kept.description}; a convolutional network did worse, and was dropped"
            return dataclasses.replace(
                kept, description=description, candidates=kept.candidates + 1
            )
        on_progress(1, "done")
        views = "shifted and mirrored" if getattr(network.module, "mirror", False) else "shifted"
        description = (
            f"a convolutional network of width {self._budget.network.channels}, after "
            f"{counted(self._budget.epochs, 'epoch')} on {views} views"
        )
        return Learned(network, log_p, description, 2, ordinary.noise, held_out=rows)

    @functools.cached_property
    def _budget(self) -> Budget:
        return Budget.of(self.images.shape, self.choices)

    @functools.cached_property
    def _held_out(self) -> np.ndarray:
        return held_out_rows(self.labels, self.choices.seed)

    @functools.cached_property
    def _small_images(self) -> np.ndarray:
        """The images at the network's size. Half precision is finer than any camera's pixels."""
        images, sides = self.images, (self._budget.network.rows, self._budget.network.columns)
        small = np.empty((len(images), *sides, images.shape[3]), np.float16)
        size = min(len(images), math.ceil(_BATCH_VALUES / math.prod(images.shape[1:])))
        for start in range(0, len(images), size):
            rows = np.arange(start, start + size) % len(images)
            small[rows] = _resized(images[rows], *sides)
        return small

    def _ordinary(self, labels: Labels, on_progress: OnProgress) -> Learned:
        """The user's settings for training are meant for the deep network."""
        choices = dataclasses.replace(
            self.choices, epochs=None, batch_size=None, learning_rate=None, weight_decay=None
        )
        return self.learner.learn(labels, choices, lambda share, _: on_progress(share, "auto"))

    def _teaching(self, beliefs: np.ndarray, log_evidence: np.ndarray) -> Teaching:
        weights, shares = self.labels.weights, np.asarray(self.choices.assumptions.class_shares)
        log_evidence = log_evidence - log_evidence.max(1, keepdims=True)
        if not self.choices.match_shares:
            shares = likely_shares(beliefs, log_evidence, weights, shares)
        return Teaching(beliefs.astype(np.float32), log_evidence, weights, shares)

    def _trained(
        self,
        ordinary: Predictor,
        teaching: Teaching,
        checkpoint: Checkpoint,
        on_progress: OnProgress,
    ) -> Predictor:
        sample = self.images.select(sample_rows(len(self.images), _SAMPLE_ROWS))
        network = self._budget.network.clone(mirror=mirroring_keeps_classes(ordinary, sample))
        return training.train(
            self._small_images,
            teaching,
            self._budget._replace(network=network),
            self.choices,
            self.execution,
            checkpoint.only_for(self.key),
            on_progress,
        )

    def _calibrated(
        self, network: Predictor, beliefs: np.ndarray, label_fit: LabelFit
    ) -> Predictor:
        sample = sample_rows(len(self.images), _SAMPLE_ROWS)
        log_p = network.log_probabilities(self.images, sample)
        expected = expected_inverse_temperature(log_p, beliefs[sample])
        held_out = network.log_probabilities(self.images, self._held_out)
        labels, offsets = self.labels.select(self._held_out), network.offsets
        factor = fit_inverse_temperature(held_out, labels, label_fit, expected, TUNING)
        if self.choices.match_shares:
            shares = np.asarray(self.choices.assumptions.class_shares)
            calibrated = log_softmax(factor * log_p, axis=1)[:, None]
            offsets = share_offsets(calibrated, self.labels.weights[sample], shares)[0] / factor
        return dataclasses.replace(network, offsets=offsets, inverse_temperature=factor)


_resized = jax.jit(resized, static_argnums=(1, 2))


def held_out_rows(labels: Labels, seed: int) -> np.ndarray:
    """Some of the labelled rows, in order. A group is never split, and one always stays behind."""
    labelled = labels.labelled_rows
    groups = labelled if labels.groups is None else labels.groups[labelled]
    distinct = np.random.default_rng(seed).permutation(np.unique(groups))
    count = math.ceil(np.clip(_WANTED_ROWS / len(distinct), *_SHARES) * len(distinct))
    return labelled[np.isin(groups, distinct[: min(count, len(distinct) - 1)])]


def without_labels_of(rows: np.ndarray, labels: Labels) -> Labels:
    """The same rows, of which these have become unlabelled."""
    said = labels.statements
    return dataclasses.replace(labels, statements=said.where(~np.isin(said.row, rows)))


def is_clearly_worse(losses: np.ndarray, rival: np.ndarray) -> bool:
    """Whether the held-out rows' losses exceed a rival's beyond luck."""
    excess = losses - rival
    return bool(excess.mean() > _CLEAR_LOSS * excess.std() / math.sqrt(len(excess)))


def expected_inverse_temperature(log_p: np.ndarray, ordinary: np.ndarray) -> float:
    """The factor on [n, K] `log_p` that agrees with the ordinary student's probabilities.

    That student is calibrated, so its mean confidence is how often it is right. A model that knows
    more, and is calibrated too, must give its predictions the same mean probability. This needs no
    labels, and noisy ones say almost nothing about a temperature.
    """
    predicted = np.arange(len(ordinary)), ordinary.argmax(1)
    granted = [softmax(factor * log_p, axis=1)[predicted].mean() for factor in _FACTORS]
    return float(np.interp(ordinary.max(1).mean(), np.maximum.accumulate(granted), _FACTORS))
