"""What a candidate is given, and what it gives back.

Scores are [n, folds + 1, K] throughout: without each fold's labels, and last with all of them.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import entr, expit, log_softmax, logsumexp, softmax

from cll_jax.auto.features.graph import Graph
from cll_jax.auto.label_models import ByClass, LabelModel
from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.networks import Networks
from cll_jax.auto.numerics import relative_chances
from cll_jax.auto.trees import Forest
from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels, held_out_weights
from cll_jax.training.choices import Choices


@dataclasses.dataclass(frozen=True)
class Problem:
    """The n rows that the candidates score, which are all the rows unless memory forbids it.

    Attributes:
        features: [n, d].
        graphs: for each part of a row, a random walk between rows that are alike in it.
        columns: the features that are a table's columns, in which nearness may mean little.
        embedding_scales: [d] factors that leave of the features only an encoder's vectors, at their
            original lengths, or None if there are none.
        first_guess: [n, K], how like each class's name or description a row is, if that is known.
        labels: what was said about these rows.
        fold_of: [n], each row's fold, or −1 if it has no label.
        label_models: how those labels arise.
        networks: trains on every row of the data, also on those beyond these n.
        rows: [n], the places of these rows among all.
    """

    features: np.ndarray
    graphs: list[Graph]
    columns: np.ndarray
    embedding_scales: np.ndarray | None
    first_guess: np.ndarray | None
    labels: Labels
    fold_of: np.ndarray
    label_models: tuple[LabelModel, ...]
    networks: Networks
    rows: np.ndarray
    choices: Choices
    tuning: Tuning

    @functools.cached_property
    def fold_weights(self) -> np.ndarray:
        """[folds + 1, n], the rows' weights without each fold, and last with all."""
        folds = np.arange(self.networks.crossfit.folds + 1)
        return self.labels.weights * (self.fold_of != folds[:, None])

    @functools.cached_property
    def signal(self) -> np.ndarray:
        """[n, folds + 1, K], what each row's own labels say for each class, with mean 0."""
        shape = len(self.labels), len(self.fold_weights), len(self.labels.classes)
        signal = np.zeros(shape, np.float32)
        for model in self.label_models:
            observed = model.observe(self.labels)
            for fold, weights in enumerate(self.fold_weights):
                signal[:, fold] += model.signal(observed, weights)
        return signal

    def chances(self, label_fit: LabelFit, rows: np.ndarray) -> np.ndarray:
        """[folds + 1, K, rows] P(what was said | class) under each fold's fit, up to a factor."""
        labels, folds = self.labels.select(rows), range(len(self.fold_weights))
        evidence = [label_fit.teaching().log_evidence(labels, fold).T for fold in folds]
        return relative_chances(np.array(evidence, order="C"), 1)

    @property
    def only_complementary(self) -> bool:
        """Whether all the labels are complementary ones, of which each says little."""
        return [type(model) for model in self.label_models] == [ByClass]

    @functools.cached_property
    def guess_scores(self) -> np.ndarray | None:
        """[n, K], the first guess, standardised."""
        return None if self.first_guess is None else standardised(self.first_guess[:, None])[:, 0]

    @functools.cached_property
    def label_share(self) -> float:
        """The labels' part of what is known, beside the first guess.

        It multiplies the prior weight of every proposal that comes from the labels alone.
        """
        if self.guess_scores is None:
            return 1.0
        labels, guesses = self.labels, self.guess_scores.argmax(1)
        starts = [m.init(m.observe(labels), labels.weights, guesses) for m in self.label_models]
        fit = LabelFit(tuple(s.model for s in starts), [tuple(s.params for s in starts)])
        return 1 - guess_share(self.guess_scores, labels, fit, self.tuning)

    @property
    def class_prior(self) -> np.ndarray:
        """[folds + 1, K], the class shares that the user has given, or else equal ones."""
        return np.tile(self.choices.assumptions.class_shares, (len(self.fold_weights), 1))


@dataclasses.dataclass(frozen=True)
class Proposal:
    """One set of scores for the blend to weigh.

    Attributes:
        description: where they come from, in words for a report.
        scores: [n, folds + 1, K], centred over the classes and of mean square 1, so
            that weights can be compared.
        prior_weight: their weight until labels say otherwise.
        comparisons: how many sets of scores were judged on held-out labels for this one, itself
            included. The report widens its interval by the total.
        graph: the graph that they were pooled over, if any.
        votes: [n, folds + 1, K] soft assignments of rows to classes, if the scores are such. They
            tell the blend how large the classes are, and how distinct.
        forests: the trees that give them, if any: one forest for each fold, and last that of all
            rows. The kept model holds these as they are.
    """

    description: str
    scores: np.ndarray
    prior_weight: float
    comparisons: int = 1
    graph: Graph | None = None
    votes: np.ndarray | None = None
    forests: Sequence[Forest] = ()


def standardised(scores: np.ndarray) -> np.ndarray:
    """Each fold's scores, centred over rows and over classes, and scaled to a variance of 1."""
    scores = scores - scores.mean(0, dtype=np.float64).astype(np.float32)
    return to_unit_size(scores)[0]


def to_unit_size(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres over classes alone, in place. Also gives the factor that each fold is scaled by."""
    classes = scores.shape[2]
    scores -= np.einsum("nfk->nf", scores)[..., None] / classes
    squares = np.einsum("nfk,nfk->nf", scores, scores).mean(0, dtype=np.float64)
    factors = 1 / np.maximum(np.sqrt(squares / classes), 1e-6, dtype=np.float32)
    scores *= factors[:, None]
    return scores, factors


def guess_share(scores: np.ndarray, labels: Labels, fit: LabelFit, tuning: Tuning) -> float:
    """The names' part of all that is known, from 0 to 1.

    Names that mean something are worth a few true labels for each class. Whether they do is
    decided by Bayes' rule, against names that say nothing.

    Args:
        scores: [n, K], the rows' standardised likeness to the names.
        fit: the label models, before they have been fitted.
    """
    rows = labels.labelled_rows
    if not len(rows):
        return 1.0
    labels, size = labels.select(rows), len(labels.classes)
    evidence, weights = fit.log_evidence(labels), held_out_weights(labels)

    def log_likelihood(factor: float) -> float:
        return weights @ logsumexp(log_softmax(factor * scores[rows], axis=1) + evidence, axis=1)

    meaningful = [log_likelihood(factor) for factor in tuning.guess_factors]
    trust = expit(logsumexp(meaningful) - math.log(len(meaningful)) - log_likelihood(0))
    entropy = entr(softmax(fit.teaching().log_evidence(labels), axis=1)).sum(1)
    labels_per_class = weights @ (1 - entropy / math.log(size)) / size
    return float(trust * tuning.guess_worth / (tuning.guess_worth + max(labels_per_class, 0)))
