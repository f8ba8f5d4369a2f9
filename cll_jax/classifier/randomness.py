"""Tests of what a measurement assumes: that labels and questions were picked at random.

Each returns its evidence in words, or None if it found none. Passing proves nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from cll_jax.classifier.intervals import one_of_each_group
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.maths.evidence import bias_test

# The shares of random labels that the test of the classes' counts, and each other test, may fail.
_BIAS_LEVEL, _LEVEL = 0.01, 0.001
# The probe sees at most so many rows and so many values.
_PROBE_ROWS, _PROBE_VALUES = 20_000, 2**25
_PROBE_FOLDS = 10


class Seen(NamedTuple):
    """What is known of n rows apart from their own labels.

    Attributes:
        probabilities: `[n, K]`, from a model that did not train on the row.
        inputs: The rows' inputs, if they are at hand.
    """

    probabilities: np.ndarray
    inputs: Rows | None


def doubt_denials(seen: Seen, labels: Labels, t_hat: np.ndarray) -> str | None:
    """Tests that complementary labels depend on a row only through its class, as `t_hat` says.

    Then no guess from the inputs can name label j more often than max_y T̂[y, j], which is
    1/(K − 1) for uniform labels.
    """
    rows = one_of_each_group(np.flatnonzero(labels.counts.any(1)), labels)
    mask, classes = labels.counts[rows] > 0, labels.classes.tolist()
    largest_share = np.maximum(t_hat.max(0), 1 / len(classes))
    predictions = seen.probabilities[rows].argmax(1)
    p_value, group, label = bias_test(predictions, mask, t_hat)
    if p_value < _BIAS_LEVEL:
        among = "" if group is None else f" on rows predicted as {classes[group]!r}"
        part = mask if group is None else mask[predictions == group]
        return (
            f"{part[:, label].sum() / part.sum():.0%} of the labels{among} rule out "
            f"{classes[label]!r}, where chance allows about {largest_share[label]:.0%}"
        )
    return _doubt_by_guessing(seen, rows, mask, largest_share, "a label")


def doubt_questions(seen: Seen, labels: Labels) -> str | None:
    """Tests that the classes that were asked about have nothing to do with their rows."""
    said, size = labels.statements, len(labels.classes)
    rows = one_of_each_group(np.unique(said.row), labels)
    asked, confirmed = np.zeros((2, len(labels), size), bool)
    asked[said.row, said.label], confirmed[said.row, said.label] = True, said.yes
    asked, yeses = asked[rows], int(confirmed[rows].sum())
    # A row's next question is about a class not yet asked, and so is likelier to be right.
    right_by_count = np.cumsum(1 / np.arange(size, 0, -1))
    questions = int(asked.sum())
    chance = right_by_count[asked.sum(1) - 1].sum() / questions
    # Answers that are worth anything miss at most half of the right classes, or of the wrong ones.
    too_few = stats.binom.cdf(yeses, questions, 0.5 / size)
    too_many = stats.binom.sf(yeses - 1, questions, (1 + chance) / 2)
    if min(too_few, too_many) < _LEVEL:
        return (
            f'{yeses / questions:.0%} of the answers are "yes", where random questions get about '
            f"{chance:.1%}"
        )
    return _doubt_by_guessing(seen, rows, asked, np.full(size, chance), "a question's class")


def doubt_sample(seen: Seen, sample: np.ndarray, others: np.ndarray) -> str | None:
    """Tests that the model finds a sample of rows as hard as it finds some others."""
    if not len(others):
        return None
    confidence = seen.probabilities.max(1)
    if not stats.mannwhitneyu(confidence[sample], confidence[others]).pvalue < _LEVEL:
        return None
    surer = np.median(confidence[sample]) > np.median(confidence[others])
    return f"the model is {'more' if surer else 'less'} sure of them than of the other rows"


def _doubt_by_guessing(
    seen: Seen, rows: np.ndarray, mask: np.ndarray, largest_share: np.ndarray, what: str
) -> str | None:
    """Tries several guesses at the `[m, K]` mask of these rows, none of which saw its own row's."""
    probabilities, everything = seen.probabilities[rows], np.arange(len(rows))
    guesses = [(everything, probabilities.argmax(1)), (everything, probabilities.argmin(1))]
    if len(rows) >= _PROBE_FOLDS:
        guesses += _probe(seen.inputs, rows, mask)
    results = []
    for part, guess in guesses:
        hits, sizes = int(mask[part, guess].sum()), mask[part].sum(1)
        allowed = sizes @ largest_share[guess]
        p_value = stats.binom.sf(hits - 1, len(part), min(allowed / len(part), 1))
        results.append((p_value, hits / sizes.sum(), allowed / sizes.sum(), len(part)))
    p_value, share, chance, count = min(results)
    if p_value * len(guesses) >= _LEVEL:
        return None
    return (
        f"on {count:,} rows, {what} can be guessed from the row {share:.0%} of the time, where "
        f"chance allows {chance:.1%}"
    )


def _probe(
    inputs: Rows | None, rows: np.ndarray, mask: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Cross-fitted guesses at the mask, each as some positions in it and a class for each.

    One is the commonest class. The other is the class whose rows the inputs are most like, once for
    all rows and once for the surer half, where a dependence shows most.
    """
    width = 1 if inputs is None else math.prod(inputs.shape[1:])
    most = int(np.clip(_PROBE_VALUES // width, _PROBE_FOLDS, _PROBE_ROWS))
    part = np.random.default_rng(0).permutation(len(rows))[:most]
    x = np.zeros((len(part), 1)) if inputs is None else inputs[rows[part]].reshape(len(part), -1)
    x, named = x - x.mean(0), mask[part].astype(np.float32)
    counts, scores = np.zeros((2, *named.shape))
    all_counts, all_sums, total = named.sum(0), x.T @ named, x.sum(0)
    for fold in np.array_split(np.arange(len(part)), _PROBE_FOLDS):
        counts[fold] = other_counts = all_counts - named[fold].sum(0)
        other_mean = (total - x[fold].sum(0)) / (len(part) - len(fold))
        covariance = all_sums - x[fold].T @ named[fold] - np.outer(other_mean, other_counts)
        scores[fold] = (x[fold] - other_mean) @ covariance
    surer = np.argsort(-scores.max(1))[: len(part) // 2]
    likest = scores.argmax(1)
    return [(part, counts.argmax(1)), (part, likest), (part[surer], likest[surer])]
