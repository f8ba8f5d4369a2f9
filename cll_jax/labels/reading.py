"""Labels from every source: a table's own columns, arrays, sheets of answers and logs."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sized

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax.labels import mentions as roles
from cll_jax.labels.arrays import array_mentions, check_length
from cll_jax.labels.class_changes import ClassMapLike
from cll_jax.labels.mentions import object_array
from cll_jax.labels.reader import LabelReader, Sheets
from cll_jax.labels.statements import Labels, table_place
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text


def read_labels(
    table: pd.DataFrame | ArrayLike,
    *,
    not_column: Hashable | None = None,
    known_column: Hashable | None = None,
    candidates_column: Hashable | None = None,
    rule_columns: str | Iterable[Hashable] | None = None,
    answers: Sheets = None,
    suggestions: Sheets = None,
    trust_known: bool = False,
    id_column: Hashable | None = None,
    group_column: Hashable | None = None,
    weight_column: Hashable | None = None,
    classes: Iterable[object] | None = None,
    class_map: ClassMapLike | None = None,
    not_labels: ArrayLike | None = None,
    known: ArrayLike | None = None,
    candidates: ArrayLike | None = None,
    rules: Mapping[str, ArrayLike] | pd.DataFrame | None = None,
    groups: ArrayLike | None = None,
) -> Labels:
    """Reads what was said about some rows, from any mix of sources, as `cll-jax fit` does.

    Columns and classes are found whatever their letter case or stray spaces. If the table or a
    sheet came from a file, the classes that it names are text, so that 7 in one format is "7" in
    another. The last five arguments take the labels themselves, for rows that have no columns.

    Args:
        table: The n rows: a DataFrame, from `read_table` or anywhere else, or any other `X` that
            the classifier takes.
        not_column: The column of classes that a row is not. A cell is empty, or holds `a`, `a|b`,
            a list such as `["a", "b"]`, or `{"choices": ["a", "b"]}`.
        known_column: The column of true classes, which is empty where none is known.
        candidates_column: The column of classes of which one is right, written as for `not_column`.
        rule_columns: A column for each rule, with the classes that it rules out. A cell is empty
            where the rule abstains.
        answers: A sheet of answers or a list of sheets, each a file or a DataFrame. It has the
            columns `id`, `class` (or `label`) and `answer`, and may have `annotator` and `chosen`.
            An answer is yes, no, the right class, or `other` for none of them. A sheet of classes
            alone needs no `class`.
        suggestions: A log or a list of logs, with the columns of a sheet. `class` is what a model
            suggested, and an empty `answer` means that nobody reacted.
        trust_known: Whether the known classes are certain. Otherwise some may be wrong.
        id_column: The table's column that the sheets' ids refer to. The default is a column named
            `id`, and without one "row-1" and so on. For an array, an id may also be a position
            from 0. A sheet's fingerprints overrule positions, so its answers follow rows that have
            moved. Rows that share an id must be copies, and are one group.
        group_column: The column that is equal for rows that must share a fold.
        weight_column: The column of the rows' weights. A row of weight 0 is left out.
        classes: All the classes, in order. Any other name is then refused, except `other` and a
            class that was added on the page. The default is those that the labels and the
            questions name. Given these, there need be no label at all.
        class_map: The new name of each class that is renamed or merged, as a mapping, or a table or
            a file with the columns `from` and `to`. A "no" to only a part of a merged class is
            set aside.
        not_labels: For each row the classes that it is not, or an `[n, K]` mask of them.
        known: For each row its true class, or None.
        candidates: For each row the classes of which one is right, or an `[n, K]` mask of them.
        rules: For each rule's name, what it rules out, in the form of `not_labels`.
        groups: `[n]` values that are equal for rows that must share a fold.

    Returns:
        The labels, with a statement for each thing that was said. A line that two sheets share
        counts once.

    Raises:
        InputError: If a label, an answer or a weight cannot be read, or a sheet is about another
            table. The message names the line. An answer whose row is gone is only set aside.

    Examples:
        >>> import pandas as pd
        >>> import cll_jax
        >>> table = pd.DataFrame({"id": [7, 8], "size": [1.5, 9.0], "not": ["dog", ""]})
        >>> sheet = pd.DataFrame(
        ...     {"id": [8], "class": ["cat"], "answer": ["no"], "annotator": ["desk 1"]}
        ... )
        >>> labels = cll_jax.read_labels(table, not_column="not", answers=sheet)
        >>> labels.classes.tolist(), labels.counts.tolist(), labels.sources
        (['cat', 'dog'], [[0.0, 1.0], [1.0, 0.0]], ('not', 'desk 1'))
        >>> labels.inputs(table).columns.tolist()
        ['size']

        Candidates for the rows of an array rule out the other classes:

        >>> mask = [[True, True, False], [False, False, True]]
        >>> cll_jax.read_labels([[0.1], [0.9]], candidates=mask).counts.tolist()
        [[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]]
    """
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(index=range(_length(table)))
    if trust_known and known_column is None and known is None:
        raise InputError("trust_known needs known classes (known_column=, or --known_column).")
    if not isinstance(rules, Mapping | pd.DataFrame | None):
        raise InputError("rules must be a DataFrame, or map each rule's name to what it rules out.")
    arrays = [
        ("not_labels", not_labels, roles.RULED_OUT),
        ("candidates", candidates, roles.CANDIDATE),
        *(
            (as_text(name), rule, roles.RULE)
            for name, rule in ({} if rules is None else rules).items()
        ),
        ("known", known, roles.CERTAIN if trust_known else roles.KNOWN),
    ]
    vocabulary = None if classes is None else Vocabulary(classes)
    given, place = [], table_place(style_of(frame), frame.index)
    for name, value, role in arrays:
        if value is not None:
            said, vocabulary = array_mentions(name, value, role, len(frame), vocabulary, place)
            given.append(said)

    reader = LabelReader(
        frame.columns,
        style_of(frame),
        lambda: [frame],
        not_column=not_column,
        known_column=known_column,
        candidates_column=candidates_column,
        rule_columns=rule_columns,
        answers=answers,
        suggestions=suggestions,
        trust_known=trust_known,
        id_column=id_column,
        group_column=group_column,
        weight_column=weight_column,
        classes=None if vocabulary is None else vocabulary.classes,
        class_map=class_map,
        by_position=frame is not table,
    )
    if not (reader.has_sources or given or vocabulary):
        raise InputError(
            "Say where the labels are: not_column, known_column, candidates_column, rule_columns, "
            "answers or suggestions."
        )
    return reader.read_whole(frame, given, None if groups is None else _groups(groups, len(frame)))


def _length(rows: object) -> int:
    if isinstance(rows, str | os.PathLike | Mapping) or not isinstance(rows, Sized):
        raise InputError(
            f"table must be a DataFrame or an array, got {type(rows).__name__}. "
            "read_table reads a file."
        )
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def _groups(groups: ArrayLike, rows: int) -> pd.Series:
    values = np.asarray(groups, object)
    if values.ndim != 1:
        raise InputError("groups must have one entry for each row.")
    check_length("groups", len(values), rows)
    return pd.Series(object_array(values))
