"""The reader behind `read_labels`, which also takes a long table a chunk at a time."""

import dataclasses
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.labels import mentions as roles
from cll_jax.labels.class_changes import ClassMap, ClassMapLike, class_lists
from cll_jax.labels.groups import check_copies, first_in_use, first_of_each, joined_groups
from cll_jax.labels.ids import NO_ROW, RowIndex, check_present, find_id_column, id_keys
from cll_jax.labels.mentions import (
    AuditLine,
    Mentions,
    Role,
    expand,
    gather_vocabulary,
    row_mentions,
    split_cells,
    to_labels,
)
from cll_jax.labels.sheets import KEY, Reply, answer_columns, copied, load_sheet, read_sheet
from cll_jax.labels.statements import Labels, Origin, table_place
from cll_jax.labels.vocabulary import DECLARE, OTHER, Vocabulary
from cll_jax.maths.counts import check_row_weights
from cll_jax.tables.cells import Style, read_numbers, style_of
from cll_jax.tables.names import Header, as_text, exact, fold

SheetSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Sheets: TypeAlias = SheetSource | Sequence[SheetSource] | None


class LabelReader:
    """Reads the labels of a table that has these columns, whole or a chunk at a time.

    `chunks` reads the table from its start, so that the sheets' lines can find their rows. With
    `by_position`, a sheet's id may also be a row's position, as suits an array. The other
    arguments are those of `read_labels`. Chunks need `classes`, or each would have its own.
    """

    def __init__(
        self,
        columns: Iterable[Hashable],
        style: Style,
        chunks: Callable[[], Iterable[pd.DataFrame]],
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
        by_position: bool = False,
    ) -> None:
        self._style, columns = style, list(columns)
        self._map = ClassMap(class_map)
        self._declared = [] if classes is None else Vocabulary(classes).classes.tolist()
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

        self._index = RowIndex(chunks, columns, self._id_column, by_position)

        sheets = _load_sheets(self._id_column, answers=answers, suggestions=suggestions)
        self._lists = [class_lists(sheet) for sheet, _ in sheets.values()]
        # These are the classes if they are declared, and the names that a label may then have.
        self._classes = self._vocabulary = None
        if self._declared:
            self._classes = self._map.grown(self._map.vocabulary(self._declared), self._lists)
            self._vocabulary = self._map.readable(self._classes)
        styles = [style, *(style_of(sheet) for sheet, _ in sheets.values())]
        self._text_only = any(each.source is not None for each in styles)
        self._sheets = [
            read_sheet(sheet, name, self._index, self._vocabulary, self._text_only, is_log)
            for name, (sheet, is_log) in sheets.items()
        ]
        self._said: list[Mentions] = []
        self._audits: list[AuditLine] = []
        earlier: list[Reply] = []
        for sheet, (frame, is_log) in zip(self._sheets, sheets.values(), strict=True):
            if not np.isin(sheet.said.origin, Origin.IGNORED, invert=True).any():
                warn(f"No {'suggestion' if is_log else 'question'} of {sheet.name} is answered.")
            is_kept = sheet.rows != NO_ROW
            if len(sheets) > 1 or KEY in frame:
                lines = np.union1d(sheet.said.row, np.flatnonzero(sheet.is_filled))
                lines = lines[is_kept[lines]]
                replies = [sheet.replies()[line] for line in lines]
                is_kept[lines[copied(replies, earlier)]] = False
                earlier += replies
            kept = np.flatnonzero(is_kept[sheet.said.row])
            said = sheet.said.take(
                kept[np.argsort(sheet.rows[sheet.said.row[kept]], kind="stable")]
            )
            self._said.append(dataclasses.replace(said, row=sheet.rows[said.row]))
            self._audits += [audit for line, audit in sheet.audits.items() if is_kept[line]]
        self._rows_read = 0
        if self._vocabulary is not None:
            self._check_answers(self._vocabulary.has)

    @property
    def has_sources(self) -> bool:
        """Whether any column or sheet was named that could hold labels."""
        return bool(self._sheets) or not self._roles.keys().isdisjoint(self._columns.values())

    def read_whole(
        self, table: pd.DataFrame, given: Sequence[Mentions] = (), groups: pd.Series | None = None
    ) -> Labels:
        """The labels of all the rows, with any mentions and groups that came from arrays.

        If rows share an answer's id, it counts once, on the first.
        """
        weights, first = self._weights(table), np.arange(len(table))
        if self._id_column is not None:
            first = first_of_each(table[self._id_column], exact)
        mentions, audits = [*given, *self._column_mentions(table)], self._audits
        if self._sheets:
            check_present(id_keys(self._index.ids), table)
            self._check_undeclared_answers(mentions)
            used = first_in_use(first, weights)
            mentions += [dataclasses.replace(said, row=used[said.row]) for said in self._said]
            audits = [audit._replace(row=used[audit.row]) for audit in audits]
        set_aside = self.count_lost()
        labels = self._labels(table, mentions, weights, audits)

        columns, own = [*self._columns, self._group_column], []
        if self._sheets:
            own = answer_columns(table, Vocabulary(labels.classes).has)
            columns += [self._id_column, *own]
        grouping = [groups, None if self._group_column is None else table[self._group_column]]
        labels = dataclasses.replace(
            labels,
            columns=tuple(column for column in dict.fromkeys(columns) if column is not None),
            groups=joined_groups([first, *(first_of_each(g) for g in grouping if g is not None)]),
            ids=joined_groups([first]),
            set_aside=set_aside,
        )
        if self._sheets:
            answered = np.concatenate([said.row for said in self._said])
            rows = np.flatnonzero(np.isin(first, answered) & (weights > 0))
            check_copies(labels.inputs(table), self._index.ids, used, rows, bool(own))
        return labels

    def read_chunk(self, chunk: pd.DataFrame) -> Labels:
        """The labels of the table's next rows. Rows that share an id each get all its answers."""
        mentions = self._column_mentions(chunk)
        for said in self._said:
            first = self._index.first[self._rows_read :][: len(chunk)]
            start, end = (np.searchsorted(said.row, first, side) for side in ("left", "right"))
            rows, members = expand(np.arange(len(chunk)), end - start)
            members += (end - np.cumsum(end - start))[rows]
            mentions.append(dataclasses.replace(said.take(members), row=rows))
        self._rows_read += len(chunk)
        return self._labels(chunk, mentions, self._weights(chunk))

    def count_lost(self, may_be_all: bool = False) -> int:
        """Says how many answers are about none of the rows."""
        table = self._style.source or "the table"
        return sum(sheet.count_lost(self._index, table, may_be_all) for sheet in self._sheets)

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

    def _check_undeclared_answers(self, others: Sequence[Mentions]) -> None:
        """Without declared classes, an answer may name any that the questions or `others` name."""
        if self._vocabulary is None:
            names = [*self._asked(), *(name for part in others for name in set(part.name))]
            names += [
                name
                for sheet in self._sheets
                for name in sheet.said.name[pd.isna(sheet.asked)[sheet.said.row]]
            ]
            names += [name for s in self._lists if s is not None for o in set(s) for name in o]
            keys = set(map(fold, [*names, *self._map.names, OTHER]))
            self._check_answers(lambda name: fold(name) in keys)

    def _check_answers(self, is_class: Callable[[object], bool]) -> None:
        for sheet in self._sheets:
            sheet.check_answers(is_class)

    def _asked(self) -> list[Hashable]:
        return [
            name for sheet in self._sheets for name in pd.unique(sheet.asked[pd.notna(sheet.asked)])
        ]

    def _labels(
        self,
        table: pd.DataFrame,
        mentions: list[Mentions],
        weights: np.ndarray,
        audits: Sequence[AuditLine] = (),
    ) -> Labels:
        vocabulary, in_use = self._classes, self._map.in_use(mentions, self._declared)
        if vocabulary is None:
            _refuse_rules_that_name_no_class(mentions)
        asked = [*map(self._map, self._asked()), *self._map.new_names(mentions)]
        mentions = [self._map.applied(said, in_use) for said in mentions]
        audits = [self._map.audit(audit, in_use) for audit in audits]
        vocabulary = vocabulary or gather_vocabulary(mentions, asked)
        return to_labels(
            mentions, vocabulary, weights, table_place(self._style, table.index), audits
        )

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


def _load_sheets(
    id_column: Hashable | None, **arguments: Sheets
) -> dict[str, tuple[pd.DataFrame, bool]]:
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
                path = Path(source).expanduser()
                if path.resolve() in files:
                    raise InputError(f"{source} is given twice, so its answers would count twice.")
                files.add(path.resolve())
                sheets[str(path)] = load_sheet(path, id_column), is_log
            else:
                raise InputError(
                    f"{argument} must be a file, a DataFrame or a list of them, got {source!r:.60}."
                )
    return sheets
