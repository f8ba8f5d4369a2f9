"""What the deep student is taught: beliefs about each row's class, which follow its own output.

    target ∝ belief^sharpness · P(what was said | class) · scales,

where the scales hold the classes to their shares. Left free, a class would swallow those that it
resembles. The `Lesson` depends on what there is to learn from:

- Strong labels correct the network themselves, so its targets stay soft and its views mild.
- With weak labels and unsure beliefs, of which half may be wrong, it learns from the surer rows,
  under stronger views, and so corrects the others.
- With weak labels and sure beliefs it could only drift, so it copies those beliefs.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

from cll_jax.auto.deep import views
from cll_jax.auto.networks import Supervision, likelihood_loss
from cll_jax.methods import Context, Method, MethodState
from cll_jax.training.devices import as_device_type

# A row's belief moves this share of the way to the output, each time that the row is trained on.
_STEP = 0.6
_BALANCING_ITERATIONS = 10
_SMALLEST_CHANCE = 1e-12
# Beliefs are sure above this mean confidence. Labels are weak if they leave a row's least likely
# class more than this share of its likeliest one's chance.
_SURE, _WEAK = 0.75, 0.3


class Lesson(NamedTuple):
    """How the targets are made and learned.

    Attributes:
        sharpness: The targets take the beliefs to this power.
        trust_power: A target counts by its largest chance to this power.
        likelihood_weight: The labels' weight beside the targets, as one label pulls only weakly.
        anchor_power: The first beliefs keep a share, which is their mean confidence to this power.
        changes: Those of the views.
    """

    sharpness: float
    trust_power: float
    likelihood_weight: float
    anchor_power: float
    changes: views.Changes


FROM_LABELS = Lesson(1.35, 0, 6.0, np.inf, views.Changes())
SELF_TRAINING = Lesson(2.0, 2, 4.0, 6, views.Changes(crop=0.3, grey=0.25))
COPYING = Lesson(1.0, 0, 8.0, 0, views.Changes(shift=0.05, crop=0.15, cutout=0.14, grey=0.25))


class Balance(NamedTuple):
    """The student's state for the run. Each row has its belief, and its first one.

    Attributes:
        shares: [K], the classes'.
        log_scales: [K], which give the targets those shares.
        mean_trust: The mean of what the targets count for.
        anchor: The share of the first beliefs in those that the targets are made of.
        still_steps: The beliefs stay put for so many further steps, while the network knows less.
    """

    shares: jax.Array | np.ndarray
    log_scales: jax.Array | np.ndarray
    mean_trust: jax.Array | float
    anchor: jax.Array | float
    still_steps: jax.Array | int


class Teaching(NamedTuple):
    """What the student starts from.

    Attributes:
        beliefs: [n, K] probabilities, the ordinary student's.
        log_evidence: [n, K] log P(what was said | class), which is 0 for a row without labels.
        weights: [n].
        shares: [K].
    """

    beliefs: np.ndarray
    log_evidence: np.ndarray
    weights: np.ndarray
    shares: np.ndarray

    @property
    def lesson(self) -> Lesson:
        spans = np.ptp(self.log_evidence, axis=1)
        if spans.any() and np.exp(-spans[spans > 0]).mean() <= _WEAK:
            return FROM_LABELS
        return COPYING if self._confidence > _SURE else SELF_TRAINING

    def first_memory(self, still_steps: int) -> MethodState:
        lesson = self.lesson
        # An infinite power means no anchor, which holds only for a confidence below 1.
        anchor = min(self._confidence, 1 - 1e-9) ** lesson.anchor_power
        balance = Balance(self.shares, 0 * self.shares, 1.0, anchor, still_steps)
        memory = MethodState((self.beliefs, self.beliefs), balance)
        given = jax.tree.map(as_device_type, (self.log_evidence, self.weights, memory))
        return _balanced(lesson, *given)

    @property
    def _confidence(self) -> float:
        return float(np.average(self.beliefs.max(1), 0, self.weights))


@functools.cache  # An equal method reuses the compiled program.
def method(mirror: bool, lesson: Lesson) -> Method:
    """Its labels are the `log_evidence`, and its first state is `Teaching.first_memory`."""
    return Method(
        "deep student",
        functools.partial(_objective, lesson),
        views=(functools.partial(views.view, mirror=mirror, changes=lesson.changes),),
        after_step=_follow,
        after_epoch=lambda log_evidence, weights, context: _balanced(
            lesson, log_evidence, weights, context.state
        ),
    )


def targets_of(lesson: Lesson, log_evidence: jax.Array, memory: MethodState) -> jax.Array:
    """[n, K] probabilities."""
    (beliefs, first), anchor = memory.rows, memory.run.anchor
    logits = lesson.sharpness * jnp.log(beliefs + anchor * (first - beliefs) + _SMALLEST_CHANCE)
    return jax.nn.softmax(logits + log_evidence + memory.run.log_scales[None])


def _objective(
    lesson: Lesson, logits: jax.Array, log_evidence: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    targets = targets_of(lesson, log_evidence, context.state)
    trust = targets.max(1, keepdims=True) ** lesson.trust_power / context.state.run.mean_trust
    # Less weight on the targets is more on the likelihood, as the optimiser ignores scale.
    supervision = Supervision(log_evidence, trust * targets / lesson.likelihood_weight)
    return likelihood_loss(logits, supervision, weights)


def _follow(
    logits: jax.Array, log_evidence: jax.Array, weights: jax.Array, context: Context
) -> MethodState:
    (beliefs, first), balance = context.state
    beliefs += jnp.where(balance.still_steps > 0, 0, _STEP) * (jax.nn.softmax(logits) - beliefs)
    return MethodState(
        (beliefs, first), balance._replace(still_steps=jnp.maximum(balance.still_steps - 1, 0))
    )


@functools.partial(jax.jit, static_argnums=0)
def _balanced(
    lesson: Lesson, log_evidence: jax.Array, weights: jax.Array, memory: MethodState
) -> MethodState:
    """Sinkhorn's scaling, from the last scales."""

    def rescale(_: int, balance: Balance) -> Balance:
        targets = targets_of(lesson, log_evidence, memory._replace(run=balance))
        found = jnp.average(targets, 0, weights) + _SMALLEST_CHANCE
        return balance._replace(
            log_scales=balance.log_scales + jnp.log(balance.shares / found + _SMALLEST_CHANCE),
            mean_trust=jnp.average(targets.max(1) ** lesson.trust_power, 0, weights),
        )

    return memory._replace(run=jax.lax.fori_loop(0, _BALANCING_ITERATIONS, rescale, memory.run))


def likely_shares(
    beliefs: np.ndarray, log_evidence: np.ndarray, weights: np.ndarray, assumed: np.ndarray
) -> np.ndarray:
    """[K] class shares, between the beliefs' and the assumed ones.

    An unsure model's shares are mostly its errors. So they count as far as it is sure, or as far as
    the labels prefer them by more than fitting K − 1 numbers explains (James and Stein's factor).
    """
    found = np.average(beliefs, 0, weights)
    by_found, by_assumed = (logsumexp(log_evidence, 1, b=each[None]) for each in (found, assumed))
    chance_gain = (len(assumed) - 1) / 2
    shown = 1 - chance_gain / max(float(weights @ (by_found - by_assumed)), chance_gain)
    trust = max(shown, float(np.average(beliefs.max(1), 0, weights)) ** 2)
    return trust * found + (1 - trust) * assumed
