"""Making a sheet of yes/no questions about a table's rows."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax.labels import sheets
from cll_jax.labels.class_changes import with_class_list
from cll_jax.labels.fingerprints import FINGERPRINT, row_fingerprints
from cll_jax.labels.ids import check_distinct, find_id_column, row_ids
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text, is_packed_picture, unused_name


def make_questions(
    table: pd.DataFrame,
    classes: Iterable[object],
    *,
    id_column: Hashable | None = None,
    show: str | Iterable[Hashable] = (),
    rows: int | None = None,
    per_row: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """Makes a sheet that asks of each row whether it is one class, as `cll-jax ask` does.

    The class is picked at random, so every wrong class is ruled out equally often. Training and
    the report's bounds assume that. Fill in `answer`, and give the sheet to `read_labels`.

    Args:
        table: The rows to ask about.
        classes: All the classes.
        id_column: The column that names each row once. The default is a column named `id`. Without
            one the ids are "row-1" and so on, and the fingerprints find the rows if they move.
        show: A column, or a list of columns, to copy to the sheet for whoever answers.
        rows: How many rows to ask about, picked at random. The default is all of them.
        per_row: How many questions each row gets, all about different classes.
        seed: Decides the rows and the classes. Change it for a second round.

    Returns:
        A line for each question, in the table's order, with the columns `id`, `class`, an empty
        `answer`, those of `show`, `fingerprint` and `class_list`.

    Examples:
        >>> import pandas as pd
        >>> import cll_jax
        >>> table = pd.DataFrame({"subject": ["Charged twice", "You have won"]})
        >>> sheet = cll_jax.make_questions(table, ["billing", "sales", "spam"], show="subject")
        >>> sheet.drop(columns=["fingerprint", "class_list"])
              id class answer        subject
        0  row-1  spam   None  Charged twice
        1  row-2  spam   None   You have won
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"table must be a DataFrame, got {type(table).__name__}. read_table reads a file."
        )
    names = Vocabulary(classes).classes
    header = Header(table.columns, style_of(table).source or "The table")
    shown = header.require([show] if isinstance(show, str) else show)
    ids = row_ids(table, id_column := find_id_column(header, id_column))
    check_distinct(ids, table)

    if per_row not in range(1, len(names) + 1):
        raise InputError(f"per_row must be from 1 to {len(names)}, got {per_row}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number of at least 0, got {seed}.")
    count = len(table) if rows is None else min(checks.COUNT("rows", rows), len(table))
    check_limit("rows × classes", count * len(names))

    generator = np.random.default_rng(seed)
    chosen = np.sort(generator.permutation(len(table))[:count])
    is_new, earlier = np.ones((count, len(names)), bool), np.zeros(count, int)
    at, labels = random_questions(generator, is_new, earlier, count * int(per_row))
    in_order = np.argsort(at, kind="stable")
    asked_rows, asked_classes = chosen[at[in_order]], labels[in_order]
    sheet = pd.DataFrame({"id": ids[asked_rows], "class": names[asked_classes], "answer": None})
    sheet = add_shown_columns(sheet, table, shown, asked_rows)
    sheet = with_fingerprints(sheet, row_fingerprints(table, [id_column]), asked_rows)
    return with_class_list(sheet, names)


def random_questions(
    generator: np.random.Generator, is_new: np.ndarray, earlier: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the random classes of at most `count` questions, as positions.

    The m rows take turns in their order, and one gets a further question once all have as many.

    Args:
        is_new: [m, K], the classes that each row may still be asked about.
        earlier: [m], how many random questions each row has had.
    """
    rows = np.flatnonzero(is_new.any(1))
    rows = rows[np.argsort(earlier[rows], kind="stable")[:count]]
    classes = np.argsort(generator.random(is_new[rows].shape) - is_new[rows], axis=1)
    at, turn = np.nonzero(np.take_along_axis(is_new[rows], classes, 1))
    kept = np.argsort(earlier[rows[at]] + turn, kind="stable")[:count]
    return rows[at[kept]], classes[at[kept], turn[kept]]


def with_fingerprints(
    sheet: pd.DataFrame, all_rows: np.ndarray | None, rows: np.ndarray
) -> pd.DataFrame:
    """Binds a sheet's lines to these rows, if the table's rows have fingerprints."""
    return sheet if all_rows is None else sheet.assign(**{FINGERPRINT: all_rows[rows]})


def add_shown_columns(
    sheet: pd.DataFrame, table: pd.DataFrame, shown: Iterable[Hashable], rows: np.ndarray
) -> pd.DataFrame:
    """Copies some of the table's columns to a sheet whose questions are about these rows."""
    for column in shown:
        # A copied column must not be read back as saying who answered, or why they were asked.
        name = unused_name(as_text(column), [*sheet.columns, *sheets.FIELDS])
        cells = table[column].iloc[rows].to_numpy(object)
        is_packed = any(map(is_packed_picture, cells))
        sheet[name] = pd.Series(
            list(map(as_text, cells)) if is_packed else cells, sheet.index, object
        )
    return sheet
