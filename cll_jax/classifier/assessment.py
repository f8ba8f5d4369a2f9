"""How far to trust a classifier, computed from labels that it was not trained on."""

import functools
import math

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from cll_jax.auto.noise import LabelNoise
from cll_jax.classifier import intervals
from cll_jax.classifier.by_class import AuditedModel, class_estimates, confusions
from cll_jax.classifier.figures import RISK, ClassScore, Estimate, Source, Suspect, Threshold
from cll_jax.classifier.intervals import all_audits, audit_interval, latest_quick_model
from cll_jax.classifier.measurements import (
    HeldOutPredictions,
    Measurement,
    Screening,
    of_audit,
    screen,
)
from cll_jax.classifier.report import Report, plain_tally, why_not_measured
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import OUTRIGHT, Labels, Origin, Statements, of_origin
from cll_jax.maths.evidence import chance_test, count_table
from cll_jax.maths.transition import uniform_matrix

_MOST_SUSPECTS = 20
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
# A spammer's reliability is below the first of these, while another annotator's reaches the second.
_SPAMMER, _CAREFUL = 0.25, 0.5
# What the report calls each source's say about one row.
_NOUNS = {
    "answer": (Origin.ASKED, Origin.CHOSEN, Origin.AUDIT, Origin.NAMED),
    "suggestion": (Origin.SUGGESTED, Origin.IGNORED),
    "rule vote": (Origin.RULE,),
    "candidate set": (Origin.CANDIDATES,),
}
_ONLY_REJECTIONS = (
    "The model may be worse than chance. If these labels are rejected suggestions, they teach the "
    "opposite of the truth: give the whole log as --suggestions, with those that were accepted or "
    "got no reaction. Otherwise add answers to the questions of `cll-jax ask`."
)


def assess(
    probabilities: np.ndarray,
    labels: Labels,
    t_hat: np.ndarray,
    model: str,
    candidates: int = 1,
    inputs: Rows | None = None,
    noise: LabelNoise | None = None,
    rows: np.ndarray | None = None,
    mark: str = "",
) -> Report:
    """Judges predictions by labels that played no part in making them.

    Args:
        probabilities: `[m, K]`, for `rows`.
        labels: The labels of all the rows.
        t_hat: `[K, K]`, the transition matrix that the "not" labels are assumed to follow.
        model: A description of what was trained.
        candidates: The number of models that these same labels chose between. The intervals are
            widened as Bonferroni's correction would for the best of them. For a blend of the
            candidates that is a heuristic.
        inputs: The inputs of the same m rows, to test that the labels do not depend on them.
        noise: The error rates that the model was fitted with, to allow for them in an audit.
        rows: A random part of the labelled rows, if only those were held out. By default all are.
        mark: The model's, by which its own audits are known.
    """
    rows = labels.labelled_rows if rows is None else rows
    labelled, judged = labels.select(labels.labelled_rows), labels.select(rows)
    predictions, size, risk = probabilities.argmax(1), len(t_hat), RISK / candidates
    # A part of the labelled rows stands for the same part of all the rows.
    all_rows = math.ceil(np.count_nonzero(labels.weights) * len(judged) / max(len(labelled), 1))
    if not labelled.has_not_labels:
        # Without "not" labels only random questions rule out classes, and they follow no matrix.
        t_hat = uniform_matrix(size)
    found = screen(HeldOutPredictions(probabilities, inputs), judged, t_hat, all_rows)
    everywhere = np.full(len(labels), -1)
    everywhere[rows] = predictions
    audit = functools.partial(audit_interval, labels, mark, noise, predictions=everywhere)
    measurements = [*found.measurements, *filter(None, [of_audit(audit, labels, rows)])]
    accuracy, measurement, thresholds, conflict = _headline(measurements, probabilities, risk)
    of_quick = (quick := latest_quick_model(labels)) and audit_interval(labels, quick)

    is_sound = any(measurement is each for each in found.measurements)
    audited = AuditedModel(labels, mark, noise, everywhere)
    by_class = class_estimates(measurement if is_sound else None, predictions, audited, risk)

    complementary, known = found.complementary, found.known
    has_complementary, known_accuracy = len(complementary.statements.row) > 0, None
    if len(known.statements.row):
        known_accuracy = intervals.by_classes(predictions, known, risk)
        # Wrong "yes" answers can pull the agreement with them below what other labels have shown.
        is_certain = (known.statements.origin == Origin.CERTAIN).all()
        if accuracy and known_accuracy.value < accuracy.low and not is_certain:
            known_accuracy = None
    prediction_counts = np.bincount(predictions, minlength=size)
    # Shuffled predictions are right at most as often as the commonest of them is made.
    beats_shuffling = accuracy and accuracy.low * len(predictions) > prediction_counts.max()
    return Report(
        classes=tuple(labels.classes.tolist()),
        rows=len(labels),
        labelled_rows=len(labelled),
        label_counts=tuple(np.count_nonzero(labelled.counts, axis=0).tolist()),
        known_counts=tuple(labelled.known_mask.sum(0).tolist()),
        prediction_counts=tuple(prediction_counts.tolist()),
        accuracy_bound=(
            intervals.by_complementary(predictions, complementary, risk, t_hat)
            if has_complementary
            else None
        ),
        wrong_label_bound=(
            intervals.wrong_labels(predictions, complementary, risk, t_hat)
            if has_complementary
            else None
        ),
        known_accuracy=known_accuracy,
        bias=found.bias,
        learned=bool(beats_shuffling or _beats_guessing(predictions, found, risk)),
        matrix=_estimated_matrix(predictions, complementary),
        suspects=_suspects(probabilities, labels, rows),
        uniform=intervals.is_uniform(t_hat),
        model=model,
        class_scores=_class_scores(predictions, known) if known_accuracy else (),
        class_estimates=() if conflict else by_class,
        confusions=confusions(probabilities, judged),
        accuracy=accuracy,
        caveats=(
            *_of_part(judged, labelled),
            *_of_other_models(labels, mark),
            *_caveats(measurement, accuracy is not None),
        ),
        accuracy_in_asking=of_quick.accuracy if of_quick else None,
        doubts=(*found.doubts, *conflict, *(() if accuracy else _only_rejections(labelled, found))),
        thresholds=thresholds,
        tally=_tally(labelled, yes_is_true=known_accuracy is not None),
    )


def describe_sources(labels: Labels, noise: LabelNoise | None) -> tuple[Source, ...]:
    """An entry for each source of the labels that the noise was fitted to."""
    by_size = sorted(noise.sources if noise else (), key=lambda rates: rates.statements)
    fitted = {rates.name: rates for rates in by_size}  # The kind that a source gave most stays.
    people = {name: s.reliability for name, s in fitted.items() if s.kind in ("answers", "names")}
    someone_is_careful = max(people.values(), default=0) >= _CAREFUL
    said = labels.statements.where(labels.weights[labels.statements.row] > 0)
    speakers = np.unique(said.row.astype(np.int64) * len(labels.sources) + said.source)
    rows = np.bincount(speakers % len(labels.sources), minlength=len(labels.sources))
    return tuple(
        Source(
            name,
            reliability=float(np.clip(fitted[name].reliability, 0, 1)),
            kind=fitted[name].kind,
            coverage=float(count / np.count_nonzero(labels.weights)),
            spammer=bool(someone_is_careful and people.get(name, 1) < _SPAMMER),
        )
        for name, count in zip(labels.sources, rows, strict=True)
        if name in fitted
    )


def _tally(labels: Labels, yes_is_true: bool) -> tuple[tuple[str, int], ...]:
    """Counts the labels by kind. Sound answers to random questions count as plain labels."""
    said = labels.statements
    is_sound = yes_is_true or not said.yes.any()
    is_plain = is_sound and np.isin(said.origin, (*OUTRIGHT, Origin.ASKED)).all()
    plain = labels if is_plain else of_origin(labels, *OUTRIGHT)
    tally = list(plain_tally(int(np.count_nonzero(plain.counts)), int(np.sum(plain.known >= 0))))
    for noun, origins in {} if is_plain else _NOUNS.items():
        part = said.where(np.isin(said.origin, origins))
        if len(part.row):
            tally.append((noun, _count(part)))
    return tuple(tally)


def _count(said: Statements) -> int:
    """A set of classes counts once, and so does an answer that also names the right class."""
    speaker = said.row.astype(np.int64) * (said.source.max() + 1) + said.source
    is_part = np.isin(said.origin, (Origin.RULE, Origin.CANDIDATES, Origin.NAMED))
    is_answered = np.isin(speaker, speaker[~is_part])
    return int(np.sum(~is_part)) + len(np.unique(speaker[is_part & ~is_answered]))


def _headline(
    measurements: list[Measurement], probabilities: np.ndarray, risk: float
) -> tuple[Estimate | None, Measurement | None, tuple[Threshold, ...], tuple[str, ...]]:
    """The narrowest interval, its measurement, its thresholds, and any conflict with another."""
    if not measurements:
        return None, None, (), ()
    # The ends that can miss share the risk, so all the intervals hold at once.
    ends = sum(1 + measurement.has_upper_limit for measurement in measurements)
    risk, predictions = risk * min(1, 2 / ends), probabilities.argmax(1)
    measured = [(each.measure(predictions, risk, each.rows), each) for each in measurements]
    accuracy, measurement = min(measured, key=lambda pair: pair[0].high - pair[0].low)
    lowest, doubter = min(measured, key=lambda pair: pair[0].high)
    highest, praiser = max(measured, key=lambda pair: pair[0].low)
    if lowest.high < highest.low:
        conflict = (
            f"The model does worse by {doubter.what} than by {praiser.what}. Either the first hold "
            "mistakes, or the second were not picked at random. The report goes by the first."
        )
        return lowest._replace(high=1.0), doubter._replace(caveats=()), (), (conflict,)
    if not accuracy.says_something:
        return None, measurement, (), ()
    return accuracy, measurement, _thresholds(measurement, probabilities, risk), ()


def _thresholds(
    measurement: Measurement, probabilities: np.ndarray, risk: float
) -> tuple[Threshold, ...]:
    predictions, confidence = probabilities.argmax(1), probabilities.max(1)
    thresholds = []
    for least in _THRESHOLDS:
        rows = measurement.rows[confidence[measurement.rows] >= least]
        if len(rows) and (accuracy := measurement.measure(predictions, risk, rows)).says_something:
            thresholds.append(Threshold(least, len(rows) / len(measurement.rows), accuracy))
    return tuple(thresholds)


def _of_part(judged: Labels, labelled: Labels) -> tuple[str, ...]:
    held_out = (
        f"The labels of {len(judged):,} of the {len(labelled):,} labelled rows were kept from the "
        "training, and only those judge the model."
    )
    return (held_out,) if len(judged) < len(labelled) else ()


def _of_other_models(labels: Labels, mark: str) -> tuple[str, ...]:
    audits = all_audits(labels)
    count = np.sum(
        ~np.isin(audits.model, [mark, mark + intervals.FOCUSED, ""]) & ~audits.is_skipped
    )
    others = f"Of the answers, {count:,} audit another model, so they do not measure this one."
    return (others,) if count else ()


def _caveats(measurement: Measurement | None, is_measured: bool) -> tuple[str, ...]:
    if measurement is None:
        return why_not_measured(has_measurement=False)
    rows = len(measurement.rows)
    groups = len(intervals.one_of_each_group(measurement.rows, measurement.labels))
    once = f"Copies and the rows of a group count once, so {rows:,} rows count as {groups:,}."
    of_groups = [once] if groups < rows else []
    if not is_measured:
        return *of_groups, *why_not_measured(has_measurement=True)
    return f"The accuracy is measured by {measurement.what}.", *measurement.caveats, *of_groups


def _only_rejections(labels: Labels, found: Screening) -> tuple[str, ...]:
    """A warning if the labels are rejections that depend on the row, with nothing beside them."""
    said = labels.statements
    are_rejections = found.bias or found.doubts or (said.origin == Origin.SUGGESTED).any()
    other_half = said.yes | np.isin(said.origin, (Origin.IGNORED, Origin.RULE, Origin.CANDIDATES))
    return (_ONLY_REJECTIONS,) if are_rejections and not other_half.any() else ()


def _beats_guessing(predictions: np.ndarray, found: Screening, risk: float) -> bool:
    """Either kind of label may show it, so each gets half of the risk."""

    def p_value(labels: Labels, mask: np.ndarray, true_labels: bool) -> float:
        rows = intervals.one_of_each_group(np.flatnonzero(mask.any(1)), labels)
        return chance_test(predictions[rows], mask[rows], labels.weights[rows], true_labels)

    by_complementary = (
        1 if found.bias else p_value(found.complementary, found.complementary.counts > 0, False)
    )
    return min(by_complementary, p_value(found.known, found.known.known_mask, True)) < risk / 2


def _estimated_matrix(
    predictions: np.ndarray, complementary: Labels
) -> tuple[tuple[float, ...], ...]:
    counts = count_table(predictions, complementary.counts > 0)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    return tuple(tuple(row) for row in shares.tolist())


def _suspects(probabilities: np.ndarray, labels: Labels, rows: np.ndarray) -> tuple[Suspect, ...]:
    classes = labels.classes.tolist()
    predictions, confidence = probabilities.argmax(1), probabilities.max(1)
    hits = np.flatnonzero(labels.counts[rows, predictions])
    likeliest = hits[np.argsort(-confidence[hits], kind="stable")][:_MOST_SUSPECTS]
    return tuple(
        Suspect(int(rows[i]), classes[predictions[i]], float(confidence[i])) for i in likeliest
    )


def _class_scores(predictions: np.ndarray, labels: Labels) -> tuple[ClassScore, ...]:
    known, classes = labels.known, labels.classes.tolist()
    rows = known >= 0
    precisions, recalls, *_ = precision_recall_fscore_support(
        known[rows],
        predictions[rows],
        labels=range(len(classes)),
        sample_weight=labels.weights[rows],
        zero_division=np.nan,
    )
    shares = ([None if np.isnan(s) else float(s) for s in each] for each in (recalls, precisions))
    counts = np.bincount(known[rows], minlength=len(classes)).tolist()
    return tuple(map(ClassScore, classes, counts, *shares))
