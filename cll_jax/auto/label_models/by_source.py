"""What the label models share in which each source has error rates of its own.

A statement has one chance if the row is of the class that it names, and another if it is not.
Each rate is the sigmoid of a logit that all sources share, plus the source's own departure, so a
source that has said little is taken to be like the others.
"""

import abc
import dataclasses
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from cll_jax.auto.label_models.contract import LabelModel, SourceRates, Start
from cll_jax.auto.numerics import log_normal
from cll_jax.auto.tuning import RatePrior, Tuning
from cll_jax.labels.statements import Labels, Origin, Statements
from cll_jax.maths.chances import Chances
from cll_jax.training.choices import Choices

Rates = dict[str, np.ndarray]
# A shared logit is known better than a source's departure from it, so it takes shorter steps.
_SHARED_STEP = 0.3
# Logits stay within this bound, at which float32 still tells a rate from 0 and from 1.
_LARGEST_LOGIT = 12.0
_TINY_STEP = 1e-20


class Observations(NamedTuple):
    """The distinct statements of one kind, as [m] arrays. The first five are `Statements`'.

    Attributes:
        share: what the statement counts for. A source's repeats share one vote.
        set_size: how many statements make up its vote, as when a rule names several classes.
    """

    row: np.ndarray
    label: np.ndarray
    yes: np.ndarray
    source: np.ndarray
    origin: np.ndarray
    share: np.ndarray
    set_size: np.ndarray


class SourceParams(NamedTuple):
    """Departures from the priors' means, in units of their deviations."""

    shared: np.ndarray  # [rates]
    own: np.ndarray  # [sources, rates]
    carelessness: np.ndarray  # [sources], which raises all of a source's rates together


@dataclasses.dataclass(frozen=True)
class BySource(LabelModel):
    """A subclass says which statements it covers, their chances, and the priors of its rates.

    Attributes:
        least_reliability: sources below this are heard only where a question was chosen.
    """

    classes: int
    sources: int
    least_reliability: float = -1.0

    # What reports and model files call this kind of source.
    kind: ClassVar[str]
    # Whether a source's statements about a row are a set, which is right or wrong as a whole.
    votes_are_sets: ClassVar[bool] = False

    @staticmethod
    @abc.abstractmethod
    def covers(statements: Statements) -> np.ndarray:
        """[m], which of the statements are of this kind."""

    @abc.abstractmethod
    def priors(self) -> dict[str, RatePrior]:
        """The prior of each rate, by its name."""

    @abc.abstractmethod
    def chances(self, said: Observations, rates: Rates) -> Chances:
        """Each statement's two chances, by plain arithmetic on the [m] rates of its source."""

    @staticmethod
    def reliability(rates: Rates) -> np.ndarray:
        """1 for a source that is never wrong, and 0 for one that speaks at random."""
        return 1 - rates["noise"]

    @classmethod
    def assuming(cls, labels: Labels, choices: Choices, tuning: Tuning) -> Self | None:
        return cls.of(labels, tuning) if cls.covers(labels.statements).any() else None

    @classmethod
    def of(cls, labels: Labels, tuning: Tuning) -> Self:
        """The model for these classes and sources, whatever they said."""
        return cls(tuning, len(labels.classes), len(labels.sources))

    def observe(self, labels: Labels) -> Observations:
        covered = labels.statements.where(self.covers(labels.statements))
        speaker = covered.row.astype(np.int64) * self.sources + covered.source
        topic = speaker * self.classes + covered.label
        _, first, repeats = np.unique(2 * topic + covered.yes, True, return_counts=True)
        _, question = np.unique(topic[first], return_inverse=True)
        _, vote = np.unique(speaker[first], return_inverse=True)
        set_size = np.bincount(vote)[vote] if self.votes_are_sets else np.ones_like(vote)
        share = repeats / np.bincount(question, repeats)[question]
        return Observations._make(
            [*(column[first].astype(np.int32) for column in covered), share, set_size]
        )

    def rates(self, params: SourceParams) -> Rates:
        """Each rate, for every source."""
        rates = {}
        for index, (name, prior) in enumerate(self.priors().items()):
            own = params.carelessness + self.tuning.rate_independence * params.own[:, index]
            logit = prior.logit + prior.shared_scale * params.shared[index] + prior.own_scale * own
            rates[name] = expit(np.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT), dtype=float)
        return rates

    def log_evidence(
        self, params: SourceParams, observed: Observations, rows: int, noise_floor: float = 0.0
    ) -> np.ndarray:
        return self.log_evidence_at(self.rates(params), observed, rows, noise_floor)

    def log_evidence_at(
        self, rates: Rates, said: Observations, rows: int, noise_floor: float = 0.0
    ) -> np.ndarray:
        """`log_evidence` for given rates."""
        rates = {name: values[said.source] for name, values in rates.items()}
        is_heard = self.reliability(rates) >= self.least_reliability
        # A question was chosen because the model was in doubt, so even a careless answer adds much.
        is_heard |= said.origin == Origin.CHOSEN
        said = said._replace(share=said.share * is_heard)
        if_class, otherwise = self.chances(said, rates)
        named_share = said.set_size / self.classes
        at_random = noise_floor * (named_share * if_class + (1 - named_share) * otherwise)
        if_class, otherwise = np.log(
            (1 - noise_floor) * np.stack([if_class, otherwise]) + at_random
        )
        every_class = np.bincount(said.row, said.share * otherwise / said.set_size, rows)
        cell = said.row * self.classes + said.label
        named = np.bincount(cell, said.share * (if_class - otherwise), rows * self.classes)
        return every_class[:, None] + named.reshape(rows, self.classes)

    def evidence_gradient(
        self, params: SourceParams, observed: Observations, posterior: np.ndarray
    ) -> SourceParams:
        rates, said = self.rates(params), observed
        of_class = posterior[said.row, said.label]
        of_others = posterior.sum(1)[said.row] / said.set_size - of_class
        given = {name: values[said.source] for name, values in rates.items()}
        by_logit = np.empty(params.own.shape)
        for index, (name, rate) in enumerate(rates.items()):
            # A tiny imaginary step gives the exact derivative, so a subclass need not write it.
            if_class, otherwise = self.chances(said, given | {name: given[name] + 1j * _TINY_STEP})
            slope = of_class * if_class.imag / if_class.real
            slope += of_others * otherwise.imag / otherwise.real
            by_rate = np.bincount(said.source, said.share * slope, self.sources) / _TINY_STEP
            by_logit[:, index] = by_rate * rate * (1 - rate)
        shared, own = np.array([(p.shared_scale, p.own_scale) for p in self.priors().values()]).T
        by_own = self.tuning.rate_independence * own * by_logit
        return SourceParams(shared * by_logit.sum(0), by_own, by_logit @ own)

    def log_prior(self, params: SourceParams) -> tuple[float, SourceParams]:
        values, slopes = zip(*(log_normal(leaf, 1.0) for leaf in params), strict=True)
        return sum(values), SourceParams(*slopes)

    def first_params(self, said: Observations) -> SourceParams:
        """Where the fit begins: by default at the priors' means."""
        count = len(self.priors())
        return SourceParams(
            np.zeros(count), np.zeros((self.sources, count)), np.zeros(self.sources)
        )

    def init(self, observed: Observations, weights: np.ndarray, predictions: np.ndarray) -> Start:
        return Start(self, self.first_params(observed), (_SHARED_STEP, 1.0, 1.0))

    def signal(self, observed: Observations, weights: np.ndarray) -> np.ndarray:
        """How far a row's statements move its probabilities from 1/K, less the mean such move.

        The factor K puts it on the scale of a complementary label's signal.
        """
        observed = Observations(*(column[weights[observed.row] > 0] for column in observed))
        evidence = self.teaching().log_evidence(self.first_params(observed), observed, len(weights))
        moves = weights[:, None] * (softmax(evidence, axis=1) - 1 / self.classes)
        sizes = np.abs(moves).sum(1, keepdims=True)
        return self.classes * (moves - sizes * moves.sum(0) / (sizes.sum() or 1))

    def beside_teacher(self) -> Self:
        return dataclasses.replace(self, least_reliability=self.tuning.first_hand_reliability)

    def describe(self, params: SourceParams, labels: Labels) -> list[SourceRates]:
        rates = self.rates(params)
        spoken = np.bincount(labels.statements.source[self.covers(labels.statements)])
        reliability, described = self.reliability(rates), []
        for source in np.flatnonzero(spoken):
            own = {name: float(values[source]) for name, values in rates.items()}
            name, count = labels.sources[source], int(spoken[source])
            described.append(SourceRates(name, self.kind, count, own, float(reliability[source])))
        return described
