"""Reading the labels of `fit`, with the checks that only training needs."""

import dataclasses
import sys
import traceback
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed, warn
from cll_jax.classifier.copies import nearest
from cll_jax.classifier.fitted import LabelsLike
from cll_jax.classifier.intervals import one_of_each_group
from cll_jax.inputs.column_kinds import IGNORED, ColumnKinds
from cll_jax.labels.arrays import as_labels
from cll_jax.labels.statements import OUTRIGHT, Labels, Origin, of_origin
from cll_jax.tables.names import as_text, fold

# scikit-learn replaces y by the numbers 0, 1, … in some functions, and does not tell the estimator.
_IF_NUMBERED = (
    "If scikit-learn has replaced the labels by numbers, as cross_val_predict does for "
    "probabilities, give them as an [n, K] boolean mask."
)
# Similar rows are half of a class, within these numbers. Their labels are taken for
# rejections if they name under this share of the classes that random labels would.
_SIMILAR_ROWS, _VARIETY = (10, 256), 0.55


def read_training_labels(
    rows: int,
    not_labels: LabelsLike | None,
    known: ArrayLike | None,
    weights: ArrayLike | None,
    classes: Iterable[Hashable] | None,
) -> Labels:
    """Reads the labels of `rows` rows, and checks that they can be learned from.

    Given the classes, there may be no label at all, since their names can give a first guess.
    """
    if not_labels is None and known is None and classes is None:
        # scikit-learn's checks look for these words.
        raise InputError("fit requires y to be passed, but the target y is None: no labels.")
    codes = _integer_codes(not_labels)
    if codes and classes is None and _has_numbering_misled(known is not None):
        raise InputError(
            "The labels have been replaced by numbers, as cross_val_predict does for "
            "probabilities, and so have lost their meaning. Give them as an [n, K] boolean mask."
        )
    try:
        labels = as_labels(rows, not_labels, known, weights, classes)
    except InputError as error:
        if isinstance(classes, Iterable) and not codes <= set(map(str, classes)):
            raise InputError(f"{error} {_IF_NUMBERED}") from None
        raise
    if codes and classes is None:
        _refuse_names_beside_codes(labels)
    # Annotators, rules and logs are expected to disagree, and the report says how much they do.
    if len(contradictory := of_origin(labels, *OUTRIGHT).contradictory_rows):
        warn(
            f"The labels of {counted(len(contradictory), 'row')} rule out every class or the row's "
            f"own true class, first in {labels.place(contradictory[0])}. They are kept as noise."
        )
    if isinstance(not_labels, Labels) and len(labels.statements.row):
        _warn_of_silent_sources(labels)
    return _without_lone_rejections(labels)


def check_not_rejections(labels: Labels, sketch: np.ndarray) -> None:
    """Refuses "not" labels that always name the same few classes among similar rows.

    Rejected suggestions do. They leave several classes open, and those that they name are the
    nearest, so a model learns the opposite of the truth. `sketch` holds the `[n, d]` rows.
    """
    said, others = labels.statements, len(labels.classes) - 1
    rows = one_of_each_group(labels.labelled_rows, labels)
    if said.yes.any() or (said.origin != Origin.GIVEN).any() or len(rows) < 5 * _SIMILAR_ROWS[0]:
        return
    _, similar = nearest(sketch[rows], int(np.clip(len(rows) / (2 * others + 2), *_SIMILAR_ROWS)))
    named = np.array([np.count_nonzero(labels.counts[rows[each]], axis=0) for each in similar])
    seen = np.count_nonzero(named, axis=1)
    by_chance = others * (1 - (1 - 1 / others) ** named.sum(1))
    if np.median(seen / by_chance) < _VARIETY:
        raise InputError(
            f'The "not" labels depend on the row: similar rows rule out {np.median(seen):.0f} of '
            f"the classes, where random labels would {np.median(by_chance):.0f}. If they are "
            "rejected suggestions, they teach the opposite of the truth: give the whole log as "
            "--suggestions, with those that were accepted or got no reaction. Otherwise give their "
            "--transition matrix, or add answers to the questions of `cll-jax ask`."
        )


def without_label_columns(table: pd.DataFrame, labels: Labels, kinds: ColumnKinds) -> pd.DataFrame:
    """Drops the columns that the labels were read from, so that no model learns from those.

    One that the user ignores anyway stays, since `ignore` must name columns that exist.
    """
    if not labels.columns:
        return table
    declared = kinds.resolve(table)
    for name in map(as_text, labels.columns):
        if declared.get(name, IGNORED) != IGNORED:
            raise InputError(f"Column {name!r} holds labels, weights or ids, so it is no input.")
    inputs = labels.inputs(table).columns
    return table[[name for name in table.columns if name in inputs or as_text(name) in declared]]


def _warn_of_silent_sources(labels: Labels) -> None:
    """A rule that never fires, or a column of candidates that rule out nothing, has no rates."""
    spoke = set(np.unique(labels.statements.source))
    if silent := [name for index, name in enumerate(labels.sources) if index not in spoke]:
        warn(f"No row has a label from {listed(silent)}, so the report does not rate that.")


def _without_lone_rejections(labels: Labels) -> Labels:
    """Leaves out each log that holds little but rejections, and refuses if no other label is left.

    A rejected suggestion is usually near the right class, so such a log teaches the opposite of the
    truth. Even random suggestions are right once in K, and a log with half of that is incomplete.
    """
    said = labels.statements
    is_logged = np.isin(said.origin, (Origin.SUGGESTED, Origin.IGNORED))
    is_rejection = (said.origin == Origin.SUGGESTED) & ~said.yes
    lines, rejections = (
        np.bincount(said.source[chosen], minlength=len(labels.sources))
        for chosen in (is_logged, is_rejection)
    )
    logs = np.flatnonzero(2 * len(labels.classes) * (lines - rejections) < lines)
    if not len(logs):
        return labels
    kept = said.where(~(is_logged & np.isin(said.source, logs)))
    rest, names = dataclasses.replace(labels, statements=kept), [labels.sources[i] for i in logs]
    message = (
        f"Of {counted(lines[logs].sum(), 'suggestion')} in {listed(names)}, "
        f"{rejections[logs].sum():,} are rejected. Rejections alone teach the opposite of the "
        "truth, since nothing says where the suggestions were right. Add to the same log those "
        "that were accepted, or those that got no reaction, with an empty answer"
    )
    if len(rest.labelled_rows) < 2:
        raise InputError(f"{message}; or collect answers with `cll-jax ask`.")
    warn(f"{message}. Until then the log is left out.")
    return rest


def _integer_codes(not_labels: object) -> set[str]:
    """The different labels as text, if they have the form that scikit-learn's numbering leaves."""
    if isinstance(not_labels, np.ndarray) and not_labels.ndim == 1 and not_labels.dtype.kind == "i":
        return set(map(str, np.unique(not_labels))) if (not_labels >= 0).all() else set()
    return set()


def _has_numbering_misled(has_known: bool) -> bool:
    """Whether `cross_val_predict` has numbered "no label" too, or has left `known` behind.

    Only the stack can tell. In a worker process it does not show the labels as they were.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    calls = {frame.f_code.co_name: frame for frame in frames}
    if (
        "_fit_and_predict" not in calls
        or calls["_fit_and_predict"].f_locals.get("method") == "predict"
    ):
        return False
    if "cross_val_predict" not in calls:
        return True
    names = list(map(fold, calls["cross_val_predict"].f_locals["le"].classes_))
    return not {"", "-1"}.isdisjoint(names) or (
        has_known and names != list(map(str, range(len(names))))
    )


def _refuse_names_beside_codes(labels: Labels) -> None:
    """Refuses true classes that are all words, when the complementary labels are all numbers."""
    names = labels.classes[labels.known_mask.any(0)]
    if len(names) > 1 and all(isinstance(name, str) and not name.isdigit() for name in names):
        raise InputError(
            f"not_labels holds numbers, but known holds the names {listed(names)}. {_IF_NUMBERED} "
            "If both are classes, declare the classes."
        )
