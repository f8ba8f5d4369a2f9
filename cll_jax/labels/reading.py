"""Labels from a table's own columns and from sheets of answers."""

import dataclasses
import os
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed, warn
from cll_jax.labels.ids import check_distinct, find_id_column, id_keys, row_ids
from cll_jax.labels.mentions import (
    Mentions,
    gather_vocabulary,
    given_mentions,
    split_cells,
    to_labels,
)
from cll_jax.labels.sheets import answer_columns, open_sheet, read_sheet
from cll_jax.labels.statements import Labels, Place, table_place
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.maths.counts import check_row_weights
from cll_jax.tables.cells import Style, read_numbers, style_of
from cll_jax.tables.names import Header, as_text

SheetSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_labels(
    table: pd.DataFrame,
    *,
    not_column: Hashable | None = None,
    known_column: Hashable | None = None,
    weight_column: Hashable | None = None,
    answers: SheetSource | Sequence[SheetSource] | None = None,
    id_column: Hashable | None = None,
    classes: Iterable[object] | None = None,
) -> Labels:
    """Reads what was said about a table's rows, as `cll-jax fit` does.

    Columns and classes are found whatever their letter case or stray spaces. If the table or a
    sheet came from a file, the classes are text, so that 7 in one format is "7" in another.

    Args:
        table: The rows, from `read_table` or from anywhere else.
        not_column: The column of classes that a row is not. A cell is empty, or holds `a`, `a|b`,
            a list such as `["a", "b"]`, or `{"choices": ["a", "b"]}`.
        known_column: The column of true classes, which is empty where none is known.
        weight_column: The column of the rows' weights. A row of weight 0 is left out.
        answers: A sheet of yes/no answers or a list of sheets, each a file or a DataFrame. It has
            the columns `id`, `class` (or `label`) and `answer`, and may have `annotator`.
        id_column: The table's column that the sheets' ids refer to. The default is a column named
            `id`, and without one the rows' positions, as `make_questions` writes them.
        classes: All the classes, in order; any other name is then refused. The default is those
            that the labels and the questions name.

    Returns:
        The labels, with a statement for each name in a column and each answer on a sheet.

    Raises:
        InputError: If a label, an answer or a weight cannot be read, or an answer's id is not that
            of exactly one row. The message names the line.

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
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"table must be a DataFrame, got {type(table).__name__}. read_table reads a file."
        )
    reader = LabelReader(
        table.columns,
        style_of(table),
        not_column=not_column,
        known_column=known_column,
        weight_column=weight_column,
        answers=answers,
        id_column=id_column,
        classes=classes,
    )
    return reader.read_whole(table)


class LabelReader:
    """Reads the labels of a table that has these columns, whole or a chunk at a time.

    The other arguments are those of `read_labels`. Chunks need `classes`, or each would have its
    own.
    """

    def __init__(
        self,
        columns: Iterable[Hashable],
        style: Style,
        *,
        not_column: Hashable | None = None,
        known_column: Hashable | None = None,
        weight_column: Hashable | None = None,
        answers: SheetSource | Sequence[SheetSource] | None = None,
        id_column: Hashable | None = None,
        classes: Iterable[object] | None = None,
    ) -> None:
        self._style, self._table_name = style, style.source or "the table"
        self._vocabulary = None if classes is None else Vocabulary(classes)
        header = Header(columns, style.source or "The table")
        self._columns = _find_columns(
            header,
            not_column=not_column,
            known_column=known_column,
            weight_column=weight_column,
            id_column=id_column,
        )
        sheets = _load_sheets(answers)
        if not_column is None and known_column is None and not sheets:
            raise InputError("Say where the labels are: not_column, known_column or answers.")
        self._id_column = find_id_column(header, id_column) if sheets else None
        styles = [style, *map(style_of, sheets.values())]
        self._text_only = any(each.source is not None for each in styles)
        self._sheets = [
            read_sheet(sheet, name, self._id_column, self._vocabulary, self._text_only)
            for name, sheet in sheets.items()
        ]
        self._unmatched = [np.ones(len(sheet.ids), bool) for sheet in self._sheets]
        self._rows_read = 0

    def read_whole(self, table: pd.DataFrame) -> Labels:
        """The labels of all the rows. Each answer must be about exactly one of them."""
        columns = list(self._columns.values())
        if self._sheets:
            ids = row_ids(table, self._id_column)
            check_distinct(ids, table)
            columns += [self._id_column, *answer_columns(table)]
        mentions = self._mentions(table)
        if unmatched := self._describe_unmatched():
            raise InputError(
                f"{unmatched}, whose ids are {listed(ids[:3])} and so on. Give the id column that "
                "the sheet was made with (id_column=, or --id_column)."
            )
        named = tuple(column for column in dict.fromkeys(columns) if column is not None)
        return dataclasses.replace(self._labels(table, mentions), columns=named)

    def read_chunk(self, chunk: pd.DataFrame) -> Labels:
        """The labels of the table's next rows."""
        return self._labels(chunk, self._mentions(chunk))

    def warn_of_unmatched(self) -> None:
        """Says, after the last chunk, which answers were about none of the rows."""
        if unmatched := self._describe_unmatched():
            warn(f"{unmatched}. Such answers are not used.")

    def _mentions(self, table: pd.DataFrame) -> list[Mentions]:
        """What each source says about the next rows."""
        mentions = [
            self._column_mentions(table, self._columns[role], yes)
            for role, yes in (("not_column", False), ("known_column", True))
            if role in self._columns
        ]
        if self._sheets:
            keys = id_keys(row_ids(table, self._id_column, self._rows_read))
            for sheet, unmatched in zip(self._sheets, self._unmatched, strict=True):
                rows, answers = sheet.match(keys)
                unmatched[answers] = False
                mentions.append(sheet.mentions(rows, answers))
        self._rows_read += len(table)
        return mentions

    def _column_mentions(self, table: pd.DataFrame, column: Hashable, yes: bool) -> Mentions:
        place, cells = table_place(self._style, table.index), table[column].to_numpy(object)
        rows, names = split_cells(cells, self._vocabulary, place, self._text_only)
        return given_mentions(rows, names, yes, as_text(column), place)

    def _labels(self, table: pd.DataFrame, mentions: list[Mentions]) -> Labels:
        asked = [name for sheet in self._sheets for name in sheet.all_names]
        vocabulary = self._vocabulary or gather_vocabulary(mentions, also=asked)
        place = table_place(self._style, table.index)
        return to_labels(mentions, vocabulary, self._weights(table, place), place)

    def _weights(self, table: pd.DataFrame, place: Place) -> np.ndarray:
        if "weight_column" not in self._columns:
            return np.ones(len(table))
        cells = table[self._columns["weight_column"]]
        weights = read_numbers(cells, self._style)
        if not (weights >= 0).all():
            row = int(np.argmin(weights >= 0))
            raise InputError(
                f"The weight {as_text(cells.iloc[row])!r} in {place(row)} must be a number ≥ 0."
            )
        check_row_weights(weights)
        return weights

    def _describe_unmatched(self) -> str | None:
        """The start of a message about the answers whose id no row so far has had."""
        total = sum(int(unmatched.sum()) for unmatched in self._unmatched)
        for sheet, unmatched in zip(self._sheets, self._unmatched, strict=True):
            if unmatched.any():
                first = int(unmatched.argmax())
                return (
                    f"The id {as_text(sheet.ids[first])!r} in {sheet.place(first)} is not in "
                    f"{self._table_name} ({counted(total, 'such answer')})"
                )
        return None


def _find_columns(header: Header, **wanted: Hashable | None) -> dict[str, Hashable]:
    """The table's column for each role that is given."""
    given = {role: name for role, name in wanted.items() if name is not None}
    for role, name in given.items():
        if not isinstance(name, Hashable):
            raise InputError(f"{role} must be one column's name, got {type(name).__name__}.")
    columns = dict(zip(given, header.require(given.values()), strict=True))
    if len(set(columns.values())) < len(columns):
        raise InputError(f"{' and '.join(columns)} must name different columns.")
    return columns


def _load_sheets(answers: SheetSource | Sequence[SheetSource] | None) -> dict[str, pd.DataFrame]:
    """Each sheet's lines, by the sheet's name."""
    if answers is None:
        return {}
    sources = answers if isinstance(answers, list | tuple) else [answers]
    sheets: dict[str, pd.DataFrame] = {}
    files = set()
    for position, source in enumerate(sources, 1):
        if isinstance(source, pd.DataFrame):
            name = style_of(source).source
            sheets[name if name and name not in sheets else f"sheet {position}"] = source
        elif isinstance(source, str | os.PathLike):
            table = open_sheet(source)
            if table.path.resolve() in files:
                raise InputError(f"{source} is given twice, so its answers would count twice.")
            files.add(table.path.resolve())
            sheets[str(table.path)] = table.read()
        else:
            raise InputError(
                f"answers must be a file, a DataFrame or a list of them, got {source!r:.60}."
            )
    return sheets
