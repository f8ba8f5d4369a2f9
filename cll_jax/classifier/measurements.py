"""Which of the labels can measure a model, and the tests of what each measurement assumes.

Suggestions, rules, candidate sets and chosen questions never can: they are about the rows and the
classes that something found likely. The others must have been picked at random. A test for bias
returns its evidence in words, or None if it found none, which proves nothing.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from cll_jax._base.notices import counted
from cll_jax.classifier import intervals
from cll_jax.classifier.figures import Estimate
from cll_jax.classifier.intervals import TAKEN_AS_RIGHT, Audited, one_of_each_group
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels, Origin, of_origin
from cll_jax.labels.vocabulary import other_index
from cll_jax.maths.evidence import bias_test
from cll_jax.maths.transition import uniform_matrix

_TESTED = "Tests found no sign against that, but cannot prove it."
_TWO_CLASSES = (
    'With two classes, "not" labels on only some rows cannot be told from rejected suggestions, so '
    "they measure nothing. If those rows were picked at random, give their classes as known."
)
# With two classes, labels on this share of the rows are not a selection that could mislead.
_NEARLY_ALL = 0.99
_RANDOM_QUESTIONS = f"It assumes that the questions were picked at random. {_TESTED}"
_LOWERED = "Random mistakes in the labels only lower the estimate, so the accuracy may be higher."

# The shares of random labels that the test of the classes' counts, and each other test, may fail.
_BIAS_LEVEL, _LEVEL = 0.01, 0.001
# The probe sees at most so many rows and so many values.
_PROBE_ROWS, _PROBE_VALUES = 20_000, 2**25
_PROBE_FOLDS = 10


class HeldOutPredictions(NamedTuple):
    """What is known of n rows apart from their own labels.

    Attributes:
        probabilities: `[n, K]`, from a model that did not train on the row.
        inputs: The rows' inputs, if they are at hand.
    """

    probabilities: np.ndarray
    inputs: Rows | None


class Measurement(NamedTuple):
    """Labels that can measure accuracy.

    Attributes:
        what: The labels in words, with their number.
        labels: All the rows, with only the statements that it uses.
        rows: The positions of the rows that it measures.
        measure: Gives the accuracy of all the rows' predictions, at a risk, on some of its rows.
        caveats: What the measurement assumes, in sentences.
        has_upper_limit: False if any number of the labels may be wrong.
        t_hat: The matrix that they follow, if they are "not" labels.
    """

    what: str
    labels: Labels
    rows: np.ndarray
    measure: Callable[[np.ndarray, float, np.ndarray], Estimate]
    caveats: tuple[str, ...]
    has_upper_limit: bool
    t_hat: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Screening:
    """The labels, sorted by what they can show.

    Attributes:
        measurements: The measurements that passed their tests.
        complementary: The "not" labels that passed or, failing any, those that `bias` is about.
        known: The known classes that passed or, failing any, the "yes" to random questions.
        bias: The evidence that the column of "not" labels is not random, or None.
        doubts: Why some other labels cannot measure although they look as if they could.
    """

    measurements: list[Measurement]
    complementary: Labels
    known: Labels
    bias: str | None
    doubts: list[str]


def screen(
    held_out: HeldOutPredictions, labels: Labels, t_hat: np.ndarray, all_rows: int
) -> Screening:
    """Tests the labels of the labelled rows, which are some of `all_rows`."""
    said = labels.statements
    given_no, asked = (said.origin == Origin.GIVEN) & ~said.yes, said.origin == Origin.ASKED
    doubts = []

    bias = _given_bias(held_out, _only(labels, given_no), t_hat) if given_no.any() else None
    if asked.any() and (doubt := _sheet_bias(held_out, _only(labels, asked))):
        doubts.append(f"The questions were not random, so they measure nothing: {doubt}.")
        asked = np.zeros_like(asked)
    known = _outright_classes(labels, all_rows)
    if known.any() and (doubt := _known_bias(held_out, labels, known, given_no if bias else None)):
        doubts.append(f"The rows whose class is known are no fair sample: {doubt}.")
        known = np.zeros_like(known)

    # Answers follow no given matrix, so they cannot be pooled with labels that do.
    asked_no = asked & ~said.yes & intervals.is_uniform(t_hat)
    # With two classes a label gives the class, so there is no choice of class to test.
    if len(t_hat) == 2 and 0 < len(np.unique(said.row[given_no])) < _NEARLY_ALL * all_rows:
        doubts.append(_TWO_CLASSES)
        given_no = np.zeros_like(given_no)
    complementary = asked_no if bias else asked_no | given_no
    measurements = []
    if complementary.any():
        measurements.append(_of_complementary(_only(labels, complementary), t_hat, all_rows))
    if (asked & said.yes).any():
        measurements.append(_of_yeses(_only(labels, asked & said.yes)))
    if known.any():
        measurements.append(_of_known(_only(labels, known), all_rows))
    shown = _only(labels, given_no if bias else complementary)
    classes = _only(labels, known if known.any() else asked & said.yes)
    return Screening(measurements, shown, classes, bias, doubts)


def _only(labels: Labels, kept: np.ndarray) -> Labels:
    return dataclasses.replace(labels, statements=labels.statements.where(kept))


def _given_bias(held_out: HeldOutPredictions, given: Labels, t_hat: np.ndarray) -> str | None:
    if doubt := complementary_bias(held_out, given, t_hat):
        return doubt
    rows = one_of_each_group(given.labelled_rows, given)
    # A class that most rows have is seldom ruled out, and the model's shares allow for that.
    expected = np.minimum(t_hat[held_out.probabilities[rows].argmax(1)].mean(0), t_hat.mean(0))
    return _left_out(given.counts[rows] > 0, given.classes.tolist(), expected, "labels")


def _sheet_bias(held_out: HeldOutPredictions, asked: Labels) -> str | None:
    doubt, size = question_bias(held_out, asked), len(asked.classes)
    if doubt or asked.statements.yes.all():
        return doubt
    return complementary_bias(held_out, asked, uniform_matrix(size))


def _outright_classes(labels: Labels, all_rows: int) -> np.ndarray:
    """Which of the statements give a row's class, and might be a fair sample.

    People name a class when they choose to, mostly after a "no", so names count only if every row
    has one. And where they disagree, agreeing with them is not the same as being right.
    """
    said, named = labels.statements, of_origin(labels, Origin.NAMED)
    origins = [Origin.GIVEN, Origin.CERTAIN]
    if np.count_nonzero(named.known >= 0) == all_rows and _agree_within_groups(named):
        origins.append(Origin.NAMED)
    return said.yes & np.isin(said.origin, origins)


def _agree_within_groups(named: Labels) -> bool:
    """Whether no two annotators differ on rows that are copies of each other or share an id."""
    if named.groups is None or len(np.unique(named.statements.source)) == 1:
        return True
    return len(set(zip(named.groups, named.known, strict=True))) == len(set(named.groups))


def _known_bias(
    held_out: HeldOutPredictions, labels: Labels, known: np.ndarray, biased: np.ndarray | None
) -> str | None:
    """Tests the rows of the `known` statements. `biased` marks "not" labels that failed theirs."""
    said = labels.statements
    rows = np.unique(said.row[known])
    if biased is not None and not np.isin(rows, said.row[biased]).any():
        return "like accepted suggestions, they are just the rows that have no rejection"
    others = np.setdiff1d(said.row[said.origin != Origin.CHOSEN], rows)
    return sample_bias(held_out, *(intervals.one_of_each_group(r, labels) for r in (rows, others)))


def _of_complementary(labels: Labels, t_hat: np.ndarray, all_rows: int) -> Measurement:
    said, rows = labels.statements, labels.labelled_rows
    answers = int(np.count_nonzero(said.origin == Origin.ASKED))
    counts = {'"not" label': len(said.row) - answers, '"no" answer': answers}
    what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    assumption = _RANDOM_QUESTIONS
    if answers < len(said.row):
        drawn = (
            "picked at random from the classes that its row is not"
            if intervals.is_uniform(t_hat)
            else "drawn from the given matrix"
        )
        typical = ", and that the labelled rows are typical" if len(rows) < all_rows else ""
        assumption = f"It assumes that each was {drawn}{typical}. {_TESTED}"
        if len(t_hat) == 2:
            assumption = "It assumes that new rows are like these."
    interval = functools.partial(intervals.by_complementary, t_hat=t_hat)
    return _measurement(what, labels, interval, (assumption, _LOWERED))._replace(t_hat=t_hat)


def _of_yeses(labels: Labels) -> Measurement:
    what = counted(len(labels.statements.row), '"yes" answer')
    return _measurement(what, labels, intervals.by_classes, (_RANDOM_QUESTIONS, _LOWERED))


def _of_known(labels: Labels, all_rows: int) -> Measurement:
    rows, are_certain = labels.labelled_rows, (labels.statements.origin == Origin.CERTAIN).all()
    caveats = [TAKEN_AS_RIGHT if are_certain else _LOWERED]
    if len(rows) < all_rows:
        caveats.insert(0, "It assumes that those rows were picked at random.")
    what = f"the known classes of {counted(len(rows), 'row')}"
    return _measurement(what, labels, intervals.by_classes, tuple(caveats), bool(are_certain))


def of_audit(
    audit: Callable[..., Audited | None], labels: Labels, rows: np.ndarray
) -> Measurement | None:
    """The measurement of the judged `rows`, from `audit_interval` without its risk and rows."""
    whole = audit()
    if whole is None or not (own := np.flatnonzero(np.isin(rows, whole.rows))).size:
        return None

    def measure(_: np.ndarray, risk: float, some: np.ndarray) -> Estimate:
        # A row that was only skipped has no confidence here, and so counts at every threshold.
        among = ~np.isin(np.arange(len(labels)), np.delete(rows, some))
        found = audit(risk=risk, among=among)
        return found.accuracy if found else Estimate(0, 0, 1)

    what = counted(whole.answers, "audit answer")
    return Measurement(what, labels.select(rows), own, measure, whole.caveats, has_upper_limit=True)


def _measurement(
    what: str,
    labels: Labels,
    interval: Callable[[np.ndarray, Labels, float], Estimate],
    caveats: tuple[str, ...],
    are_right: bool = False,
) -> Measurement:
    def measure(predictions: np.ndarray, risk: float, rows: np.ndarray) -> Estimate:
        estimate = interval(predictions[rows], labels.select(rows), risk)
        size = len(labels.classes)
        return estimate if are_right else intervals.with_random_mistakes(estimate, size)

    return Measurement(what, labels, labels.labelled_rows, measure, caveats, are_right)


def complementary_bias(
    held_out: HeldOutPredictions, labels: Labels, t_hat: np.ndarray
) -> str | None:
    """Tests that complementary labels depend on a row only through its class, as `t_hat` says.

    Then no guess from the inputs can name label j more often than max_y T̂[y, j], which is
    1/(K − 1) for uniform labels.
    """
    rows = one_of_each_group(np.flatnonzero(labels.counts.any(1)), labels)
    mask, classes = labels.counts[rows] > 0, labels.classes.tolist()
    largest_share = np.maximum(t_hat.max(0), 1 / len(classes))
    predictions = held_out.probabilities[rows].argmax(1)
    p_value, group, label = bias_test(predictions, mask, t_hat)
    if p_value < _BIAS_LEVEL:
        among = "" if group is None else f" on rows predicted as {classes[group]!r}"
        part = mask if group is None else mask[predictions == group]
        return (
            f"{part[:, label].sum() / part.sum():.0%} of the labels{among} rule out "
            f"{classes[label]!r}, where chance allows about {largest_share[label]:.0%}"
        )
    return _bias_by_guessing(held_out, rows, mask, largest_share, "a label")


def question_bias(held_out: HeldOutPredictions, labels: Labels) -> str | None:
    """Tests that the classes that were asked about have nothing to do with their rows."""
    said, size = labels.statements, len(labels.classes)
    rows = one_of_each_group(np.unique(said.row), labels)
    asked, confirmed = np.zeros((2, len(labels), size), bool)
    asked[said.row, said.label], confirmed[said.row, said.label] = True, said.yes
    asked, yeses = asked[rows], int(confirmed[rows].sum())
    if unasked := _left_out(asked, labels.classes.tolist(), np.full(size, 1 / size), "questions"):
        return unasked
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
    return _bias_by_guessing(held_out, rows, asked, np.full(size, chance), "a question's class")


def _left_out(mask: np.ndarray, classes: list[object], shares: np.ndarray, what: str) -> str | None:
    """Tests that no class came too late for the `[m, K]` mask, as `other` and added ones do.

    Predicting such a class would never count as an error.
    """
    counts, other = mask.sum(0), other_index(classes)
    p_values = stats.binom.cdf(counts, len(mask), shares) * len(classes)
    # A list starts with two classes, and a small shortfall only says that a class is common.
    p_values[(len(classes) == 2) | (counts > len(mask) * shares / 2)] = 1
    if other >= 0 and not counts[other] and shares[other]:
        p_values[other] = 0
    if p_values[rarest := p_values.argmin()] >= _LEVEL:
        return None
    return f"{counts[rarest]:,} of the {mask.sum():,} {what} are about {classes[rarest]!r}"


def sample_bias(held_out: HeldOutPredictions, sample: np.ndarray, others: np.ndarray) -> str | None:
    """Tests that the model finds a sample of rows as hard as it finds some others."""
    if not len(others):
        return None
    confidence = held_out.probabilities.max(1)
    if not stats.mannwhitneyu(confidence[sample], confidence[others]).pvalue < _LEVEL:
        return None
    surer = np.median(confidence[sample]) > np.median(confidence[others])
    return f"the model is {'more' if surer else 'less'} sure of them than of the other rows"


def _bias_by_guessing(
    held_out: HeldOutPredictions,
    rows: np.ndarray,
    mask: np.ndarray,
    largest_share: np.ndarray,
    what: str,
) -> str | None:
    """Tries several guesses at the `[m, K]` mask of these rows, none of which saw its own row's."""
    probabilities, everything = held_out.probabilities[rows], np.arange(len(rows))
    guesses = [(everything, probabilities.argmax(1)), (everything, probabilities.argmin(1))]
    if len(rows) >= _PROBE_FOLDS:
        guesses += _probe(held_out.inputs, rows, mask)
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
