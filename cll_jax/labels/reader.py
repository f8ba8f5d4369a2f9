"""The reader behind `read_labels`, which also takes a long table a chunk at a time."""

import dataclasses
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed, warn
from cll_jax.labels import mentions as roles
from cll_jax.labels.groups import first_of_each, joined_groups, warn_if_inputs_differ
from cll_jax.labels.ids import check_present, find_id_column, id_keys, row_ids
from cll_jax.labels.mentions import (
    Mentions,
    Role,
    gather_vocabulary,
    row_mentions,
    split_cells,
    to_labels,
)
from cll_jax.labels.sheets import answer_columns, open_sheet, read_sheet
from cll_jax.labels.statements import Labels, Origin, table_place
from cll_jax.labels.vocabulary import DECLARE, Vocabulary
from cll_jax.maths.counts import check_row_weights
from cll_jax.tables.cells import Style, read_numbers, style_of
from cll_jax.tables.names import Header, as_text, fold

SheetSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Sheets: TypeAlias = SheetSource | Sequence[SheetSource] | None


class LabelReader:
    """Reads the labels of a table that has these columns, whole or a chunk at a time.

    With `by_position`, a sheet's id may also be a row's position, as suits an array. The other
    arguments are those of `read_labels`. Chunks need `classes`, or each would have its own.
    """

    def __init__(
        self,
        columns: Iterable[Hashable],
        style: Style,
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
        by_position: bool = False,
    ) -> None:
        self._style, self._by_position = style, by_position
        self._vocabulary = None if classes is None else Vocabulary(classes)
        header = Header(columns, style.source or "The table")
        is_list = isinstance(rule_columns, Iterable) and not isinstance(rule_columns, str)
        rules = rule_columns if is_list else [rule_columns]
        named = [
            ("not_column", not_column),
            ("known_column", known_column),
            ("candidates_column", candidates_column),
            *(("rule_columns", rule) for rule in rules),  # type: ignore[union-attr]
            ("weight_column", weight_column),
            ("id_column", id_column),
        ]
        self._columns = _find_columns(header, named)
        self._roles = {
            "not_column": roles.RULED_OUT,
            "known_column": roles.CERTAIN if trust_known else roles.KNOWN,
            "candidates_column": roles.CANDIDATE,
            "rule_columns": roles.RULE,
        }
        self._group_column = next(
            iter(_find_columns(header, [("group_column", group_column)])), None
        )
        self._id_column = find_id_column(header, id_column)

        sheets = _load_sheets(answers=answers, suggestions=suggestions)
        styles = [style, *(style_of(sheet) for sheet, _ in sheets.values())]
        self._text_only = any(each.source is not None for each in styles)
        self._sheets = [
            read_sheet(sheet, name, self._id_column, self._vocabulary, self._text_only, is_log)
            for name, (sheet, is_log) in sheets.items()
        ]
        self._unmatched = [np.ones(len(sheet.ids), bool) for sheet in self._sheets]
        self._rows_read = 0
        if self._vocabulary is not None:
            self._check_replies(_is_one_of(self._vocabulary))

    @property
    def has_sources(self) -> bool:
        """Whether any column or sheet was named that could hold labels."""
        return bool(self._sheets) or not self._roles.keys().isdisjoint(self._columns.values())

    def read_whole(
        self, table: pd.DataFrame, given: Sequence[Mentions] = (), groups: pd.Series | None = None
    ) -> Labels:
        """The labels of all the rows, with any mentions and groups that came from arrays.

        Each answer must be about some row. If rows share its id, it counts once, on the first.
        """
        ids, weights = row_ids(table, self._id_column), self._weights(table)
        first = np.arange(len(table))
        if self._id_column is not None:
            first = first_of_each(table[self._id_column])
        mentions = [*given, *self._column_mentions(table)]
        if self._sheets:
            check_present(id_keys(ids), table)
            by_use = np.argsort(weights == 0, kind="stable")  # A row that is left out gets none.
            rows = np.sort(by_use[np.unique(first[by_use], return_index=True)[1]])
            mentions += self._sheet_mentions(ids, rows, mentions)
        if unmatched := self._describe_unmatched():
            raise InputError(
                f"{unmatched}, whose rows are numbered from 0 to {len(table) - 1:,}."
                if self._by_position
                else f"{unmatched}, whose ids are {listed(ids[:3])} and so on. Give the id column "
                "that the sheet was made with (id_column=, or --id_column)."
            )
        labels = self._labels(table, mentions, weights)

        columns = [*self._columns, self._group_column]
        if self._sheets:
            is_class = _is_one_of(Vocabulary(labels.classes))
            columns += [self._id_column, *answer_columns(table, is_class)]
        grouping = [groups, None if self._group_column is None else table[self._group_column]]
        labels = dataclasses.replace(
            labels,
            columns=tuple(column for column in dict.fromkeys(columns) if column is not None),
            groups=joined_groups([first, *(first_of_each(g) for g in grouping if g is not None)]),
            ids=joined_groups([first]),
        )
        if self._sheets:
            warn_if_inputs_differ(labels.inputs(table), ids, first)
        return labels

    def read_chunk(self, chunk: pd.DataFrame) -> Labels:
        """The labels of the table's next rows. Rows that share an id each get all its answers."""
        mentions = self._column_mentions(chunk)
        if self._sheets:
            ids = row_ids(chunk, self._id_column, self._rows_read)
            mentions += self._sheet_mentions(ids, np.arange(len(chunk)), mentions)
        self._rows_read += len(chunk)
        return self._labels(chunk, mentions, self._weights(chunk))

    def warn_of_unmatched(self) -> None:
        """Says, after the last chunk, which answers were about none of the rows."""
        if unmatched := self._describe_unmatched():
            warn(f"{unmatched}. Such answers are not used.")

    def _column_mentions(self, table: pd.DataFrame) -> list[Mentions]:
        return [
            self._read_column(table, column, self._roles[argument])
            for column, argument in self._columns.items()
            if argument in self._roles
        ]

    def _read_column(self, table: pd.DataFrame, column: Hashable, role: Role) -> Mentions:
        place, cells = table_place(self._style, table.index), table[column].to_numpy(object)
        rows, names = split_cells(cells, self._vocabulary, place, self._text_only)
        return row_mentions(rows, names, role, as_text(column), place)

    def _sheet_mentions(
        self, ids: np.ndarray, rows: np.ndarray, others: Sequence[Mentions]
    ) -> list[Mentions]:
        """What the sheets say about these rows. `others` may name further classes."""
        if self._vocabulary is None:
            names = [*self._asked(), *(name for part in others for name in set(part.name))]
            keys = set(map(fold, names))
            self._check_replies(lambda name: fold(name) in keys)
        spellings = [id_keys(ids[rows]), *([id_keys(rows)] if self._by_position else [])]
        mentions = []
        for sheet, unmatched in zip(self._sheets, self._unmatched, strict=True):
            for row_keys in spellings:
                positions, statements = sheet.match(row_keys)
                unmatched[sheet.said.row[statements]] = False
                mentions.append(sheet.mentions(rows[positions], statements))
        return mentions

    def _check_replies(self, is_class: Callable[[object], bool]) -> None:
        for sheet in self._sheets:
            sheet.check_replies(is_class)

    def _asked(self) -> list[Hashable]:
        return [name for sheet in self._sheets for name in sheet.all_names]

    def _labels(self, table: pd.DataFrame, mentions: list[Mentions], weights: np.ndarray) -> Labels:
        if self._vocabulary is None:
            _refuse_rules_that_name_no_class(mentions)
        vocabulary = self._vocabulary or gather_vocabulary(mentions, also=self._asked())
        return to_labels(mentions, vocabulary, weights, table_place(self._style, table.index))

    def _weights(self, table: pd.DataFrame) -> np.ndarray:
        columns = [name for name, argument in self._columns.items() if argument == "weight_column"]
        if not columns:
            return np.ones(len(table))
        cells = table[columns[0]]
        weights = read_numbers(cells, self._style)
        if not (weights >= 0).all():
            row = int(np.argmin(weights >= 0))
            raise InputError(
                f"The weight {as_text(cells.iloc[row])!r} in {self._style.place(table.index[row])} "
                "must be a number ≥ 0."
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
                    f"{self._style.source or 'the table'} ({counted(total, 'such answer')})"
                )
        return None


def _is_one_of(vocabulary: Vocabulary) -> Callable[[object], bool]:
    return lambda name: vocabulary.find(name) is not None


def _refuse_rules_that_name_no_class(mentions: Iterable[Mentions]) -> None:
    for rule in (part for part in mentions if part.origin is Origin.RULE and len(part.name)):
        if set(map(fold, set(rule.name))) <= {"true", "false"}:
            raise InputError(
                f"The rule {rule.source!r} holds true or false. It must name the classes that it "
                f"rules out, and be empty where it abstains. If those are the classes, {DECLARE}."
            )


def _find_columns(header: Header, named: Sequence[tuple[str, object]]) -> dict[Hashable, str]:
    """The table's columns that are named, each with the argument that names it."""
    given = [(argument, name) for argument, name in named if name is not None]
    for argument, name in given:
        if not isinstance(name, Hashable):
            raise InputError(f"{argument} must be one column's name, got {type(name).__name__}.")
    arguments: dict[Hashable, str] = {}
    for (argument, _), column in zip(given, header.require(n for _, n in given), strict=True):
        if column in arguments:
            both = " and ".join(dict.fromkeys([arguments[column], argument]))
            raise InputError(f"{both} must name different columns, but {column!r} is named twice.")
        arguments[column] = argument
    return arguments


def _load_sheets(**arguments: Sheets) -> dict[str, tuple[pd.DataFrame, bool]]:
    """Each sheet's lines and whether it is a log of suggestions, by the sheet's name."""
    sheets: dict[str, tuple[pd.DataFrame, bool]] = {}
    files = set()
    for argument, value in arguments.items():
        is_log = argument == "suggestions"
        sources = value if isinstance(value, list | tuple) else [] if value is None else [value]
        for position, source in enumerate(sources, 1):
            if isinstance(source, pd.DataFrame):
                name = style_of(source).source
                if not name or name in sheets:
                    name = f"{'log' if is_log else 'sheet'} {position}"
                sheets[name] = source, is_log
            elif isinstance(source, str | os.PathLike):
                table = open_sheet(source)
                if table.path.resolve() in files:
                    raise InputError(f"{source} is given twice, so its answers would count twice.")
                files.add(table.path.resolve())
                sheets[str(table.path)] = table.read(), is_log
            else:
                raise InputError(
                    f"{argument} must be a file, a DataFrame or a list of them, got {source!r:.60}."
                )
    return sheets
