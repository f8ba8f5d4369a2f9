"""Sheets of answers and logs of suggestions: an id, the class put forward, and the reaction."""

import collections
import contextlib
import dataclasses
import functools
import os
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed, warn
from cll_jax.labels.answers import (
    NAME,
    NO,
    NOTHING,
    YES,
    check_words_are_no_classes,
    each_cell,
    meanings_of,
)
from cll_jax.labels.answers import naming as naming
from cll_jax.labels.class_changes import CLASS_LIST, class_lists
from cll_jax.labels.class_changes import KEY as KEY
from cll_jax.labels.fingerprints import FINGERPRINT
from cll_jax.labels.ids import GIVE_ID_COLUMN, NO_ROW, RowIndex, sheet_id_name
from cll_jax.labels.journal import Journal
from cll_jax.labels.mentions import AuditLine, Mentions, QuestionKey, class_indices, split_cells
from cll_jax.labels.statements import Origin, Place, table_place
from cll_jax.labels.vocabulary import DECLARE, UnknownStructureError, Vocabulary, names_in
from cll_jax.tables import Table
from cll_jax.tables.cells import Style, set_style, style_of
from cll_jax.tables.names import Header, as_text, bare, fold, tidy

COLUMNS = ("id", "class", "answer")
ANNOTATOR = "annotator"
CHOSEN = "chosen"
# Names the question that a line of the page answers, so that an answer is stored once.
TICKET = "page_ticket"
FIELDS = (*COLUMNS, ANNOTATOR, CHOSEN, TICKET, KEY, FINGERPRINT, CLASS_LIST)
# The annotators of simulated sheets are named so, or so with a number.
SIMULATED = "simulated"

_ORIGINS = {"random": Origin.ASKED, "informative": Origin.CHOSEN, "audit": Origin.AUDIT}
# Two people who answer the same questions agree on fewer than this share of them.
_AGREEMENT_OF_COPIES = 0.98
_TEXT = pd.StringDtype("python")


class Reply(NamedTuple):
    """What makes two lines the same. The annotator is "" if the sheet names none."""

    row: int
    name: str
    annotator: str
    key: QuestionKey
    answer: object


@dataclasses.dataclass(frozen=True)
class Sheet:
    """What one sheet or log of m lines says.

    Attributes:
        name: What messages call it.
        ids: The `[m]` ids, as the sheet has them.
        rows: The `[m]` rows that the lines are about, with `NO_ROW` where the table has none.
        are_confirmed: Whether the rows' cells show that this is the sheet's table.
        place: Names the i-th line.
        asked: The `[m]` classes of the questions, with None where a line has none.
        is_filled: Whether each line has any answer. One that says nothing is a skip.
        said: The statements, whose `row` is the position of their line.
        audits: The audits that were answered or passed over, by the position of their line.
        replies: For each line, what makes it a copy of another.
        answers: The answers that stand beside a question.
    """

    name: str
    ids: np.ndarray
    rows: np.ndarray
    are_confirmed: bool
    place: Place
    asked: np.ndarray
    is_filled: np.ndarray
    said: Mentions
    audits: dict[int, AuditLine]
    replies: Callable[[], list[Reply]]
    answers: pd.Series

    def check_answers(self, is_class: Callable[[object], bool]) -> None:
        """Refuses an answer to a question that is neither a word for yes or no, nor a class."""
        lines = np.flatnonzero(pd.notna(self.asked))
        unreadable = ~_is_readable(self.answers, is_class)
        if unreadable.any():
            at = int(unreadable.argmax())
            raise InputError(
                f"The answer {as_text(self.answers.iloc[at])!r} in {self.place(lines[at])} must "
                f"be yes, no, other, empty or one class. If it is a class, {DECLARE}."
            )
        check_words_are_no_classes(self.answers, is_class, lambda at: self.place(lines[at]))

    def count_lost(self, index: RowIndex, table: str, may_be_all: bool = False) -> int:
        """Says how many answers have no row, and refuses a sheet that is about another table."""
        spoken = np.unique(self.said.row)
        lost = spoken[self.rows[spoken] == NO_ROW]
        if not len(lost):
            return 0
        first = f"id {as_text(self.ids[lost[0]])!r} in {self.place(lost[0])}"
        is_most = len(lost) == len(spoken) or (
            2 * len(lost) > len(spoken) and not self.are_confirmed
        )
        if is_most and not may_be_all:
            raise InputError(
                f"The {first} is not in {table} ({counted(len(lost), 'such answer')}), whose ids "
                f"are {listed(index.ids[:3])} and so on. {GIVE_ID_COLUMN}"
                if index.id_column is not None or not fold(self.ids[lost[0]]).startswith("row-")
                else f"The row of the {first} cannot be found in {table} "
                f"({counted(len(lost), 'such answer')}). Its rows have been removed, changed, or "
                "moved where the sheet shows too little to follow them. Give the table as it was."
            )
        warn(
            f"Set aside {counted(len(lost), 'answer')} whose row is not in {table}, or has "
            f"changed. The first has the {first}."
        )
        return len(lost)


def copied(replies: Sequence[Reply], earlier: Sequence[Reply]) -> np.ndarray:
    """Which lines repeat earlier ones, as when two exports overlap.

    Two people may each have filled in the same sheet without a name. Then they differ at times.
    """
    left, is_copy = collections.Counter(earlier), np.zeros(len(replies), bool)
    for line, reply in enumerate(replies):
        is_copy[line] = left[reply] > 0
        # A question with a key is answered once by each person, wherever its copy stands.
        left[reply] += 1 if reply.key.turn >= 0 else -1
    asked = {reply[:-1] for reply in earlier if not reply.annotator}
    is_shared = np.array([reply[:-1] in asked for reply in replies], bool)
    if is_shared.any() and is_copy[is_shared].mean() < _AGREEMENT_OF_COPIES:
        is_copy[is_shared] = False
    return is_copy


def open_sheet(path: str | os.PathLike[str]) -> Table:
    """Opens a sheet's file, whose header may stand under a title and may have no lines yet."""
    return Table(path, COLUMNS, may_be_empty=True)


def load_sheet(path: str | os.PathLike[str], id_column: Hashable | None) -> pd.DataFrame:
    """A sheet's lines. If the page has filled it in, those that only its journal has are back."""
    if not Journal.path_for(path).exists():
        return open_sheet(path).read()
    with contextlib.closing(Journal(path, read_only=True)) as journal:
        return journal.restored(page_lines(path, id_column)[1])


def page_lines(
    path: str | os.PathLike[str], id_column: Hashable | None
) -> tuple[Table | None, pd.DataFrame]:
    """The file, unless it is gone or blank, and its lines as text under the names of `FIELDS`.

    The columns stay in their order, and those of `FIELDS` that the file lacks come last.
    """
    file = Path(path).expanduser()
    if not (file.exists() and file.stat().st_size):
        lines = pd.DataFrame(columns=FIELDS, dtype=_TEXT)
        set_style(lines, Style(delimiter=",", source=str(file)))
        return None, lines
    table = open_sheet(file)
    header = table.header
    found = {name: header.find(name) for name in FIELDS} | {"class": class_column(header)}
    found["id"], found["answer"] = header.require([sheet_id_name(header, id_column), "answer"])
    names = {column: f"{column} of the sheet" for column in FIELDS} | {
        c: n for n, c in found.items()
    }
    lines = table.read().rename(columns=names)
    lines = lines.reindex(columns=[*lines, *(name for name in FIELDS if name not in lines)])
    lines = lines.astype(_TEXT).fillna("")
    lines["answer"] = lines["answer"].str.strip()
    set_style(lines, table.style)
    return table, lines


def read_sheet(
    table: pd.DataFrame,
    name: str,
    index: RowIndex,
    vocabulary: Vocabulary | None,
    text_only: bool,
    is_log: bool = False,
) -> Sheet:
    """Checks every line of a sheet, and finds its row.

    Args:
        table: The sheet's lines.
        name: What messages and `Labels.sources` call the sheet.
        index: The data's rows. The sheet may name its ids as the data does, in place of `id`.
        vocabulary: The classes, if they are declared.
        text_only: Whether a class that is a number becomes text.
        is_log: Whether the classes are a model's suggestions, so that silence says something too.
    """
    header = Header(table.columns, name)
    id_name, answer_name = header.require([sheet_id_name(header, index.id_column), "answer"])
    ids, answers = table[id_name].to_numpy(object), table[answer_name]
    style = dataclasses.replace(style_of(table), source=name)
    place = table_place(style, table.index)

    def one_class_each(cells: np.ndarray, fault: str) -> np.ndarray:
        lines, names = split_cells(cells, vocabulary, place, text_only)
        _refuse(np.bincount(lines, minlength=len(table)) > 1, fault, place)
        by_line = np.full(len(table), None, object)
        by_line[lines] = names
        return by_line

    if is_log or class_column(header) is not None or not _names_classes(answers, vocabulary):
        questions = table[header.require([class_column(header) or "class"])[0]].to_numpy(object)
        meanings = meanings_of(answers)
    else:
        questions, meanings = np.full(len(table), None), _meanings_alone(answers, vocabulary)
    asked = one_class_each(questions, "is about several classes. Give each a line of its own")
    names = answers.to_numpy(object, copy=True)
    names[meanings != NAME] = None
    named = one_class_each(names, "names several classes")
    is_asked, is_named = pd.notna(asked), pd.notna(named)
    _refuse(np.isin(meanings, (YES, NO)) & ~is_asked, "has no class", place)
    if vocabulary is not None:
        class_indices(asked[is_asked], vocabulary, table_place(style, table.index[is_asked]))

    is_answered = np.isin(meanings, (YES, NO)) | is_named
    speaks = is_answered | (is_asked & is_log)
    own = [id_name, class_column(header), *map(header.find, FIELDS)]
    rows, are_confirmed = index.locate(table, ids, own, place)
    _refuse(speaks & (_tidied(table[id_name]) == "") & (rows == NO_ROW), "has no id", place)

    annotators = _cells(table, header, ANNOTATOR)
    if is_log:
        origins = np.where(is_answered, Origin.SUGGESTED, Origin.IGNORED)
        sources = np.full(len(table), name, object)
    else:
        origins = _origins(table, header, place)
        sources = np.where(annotators == "", name, annotators)
    identify = fold if vocabulary is None else vocabulary.find
    yes = meanings == YES
    both = np.flatnonzero(is_asked & is_named)
    yes[both] = [identify(asked[line]) == identify(named[line]) for line in both]

    is_filled, key_cells = _tidied(answers) != "", _cells(table, header, KEY)
    keys = functools.cache(lambda: list(map(QuestionKey.read, key_cells)))
    # A name also answers the question.
    lines, is_name = np.nonzero(np.stack([speaks & is_asked, is_named], axis=1))
    if (origins == Origin.CHOSEN).any():
        # The learner goes by a row's first question, however the sheet has been sorted.
        order = np.argsort([keys()[line].turn for line in lines], kind="stable")
        lines, is_name = lines[order], is_name[order]
    said = Mentions(
        row=lines,
        name=np.where(is_name, named[lines], asked[lines]),
        yes=yes[lines] | (is_name == 1),
        source=sources[lines],
        origin=np.where(is_name, Origin.NAMED, origins[lines]),
        place=table_place(style, table.index[lines]),
        offered=None if (lists := class_lists(table)) is None else lists[lines],
    )

    def replies() -> list[Reply]:
        given = np.where(is_named, [f"is {fold(each)}" for each in named], meanings)
        fields = rows.tolist(), map(fold, asked), map(fold, annotators), keys(), given.tolist()
        return list(map(Reply, *fields))

    is_audit = (origins == Origin.AUDIT) & is_asked & (rows != NO_ROW)
    if (is_audit & ~is_filled).any():
        # An audit that is left empty was passed over, unless the work stopped before its turn.
        turns = np.array([line if key.turn < 0 else key.turn for line, key in enumerate(keys())])
        is_audit &= turns <= turns[is_filled].max(initial=-1)
    audits = {
        at: AuditLine(int(rows[at]), asked[at], yes[at], not speaks[at], sources[at], keys()[at])
        for at in np.flatnonzero(is_audit).tolist()
    }
    return Sheet(
        name=name,
        ids=ids,
        rows=rows,
        are_confirmed=are_confirmed,
        place=place,
        asked=asked,
        is_filled=is_filled,
        said=said,
        audits=audits,
        replies=functools.cache(replies),
        answers=answers[is_asked],
    )


def answer_columns(table: pd.DataFrame, is_class: Callable[[object], bool]) -> list[Hashable]:
    """The columns of the questions, answers and annotators, if the table is itself a sheet."""
    header = Header(table.columns)
    answer, question = header.find("answer"), class_column(header)
    if answer is None or not _is_readable(table[answer], is_class).all():
        return []
    if question is None and not each_cell(table[answer], is_class, bool).any():
        return []
    columns = [question, answer, *map(header.find, (ANNOTATOR, CHOSEN, TICKET, KEY, CLASS_LIST))]
    return [column for column in columns if column is not None]


def holds_answers(path: Path) -> bool:
    """Whether the file is a sheet that someone has begun to fill in, even a damaged one.

    Simulated answers do not count, since they can be made again.
    """
    if Journal.path_for(path).exists():
        with contextlib.closing(Journal(path, read_only=True)) as journal:
            if journal.answers:
                return True
    if not path.exists():
        return False
    with warnings.catch_warnings(action="ignore"):
        try:
            table = open_sheet(path)
        except InputError:
            return _starts_like_a_sheet(path)
        try:
            answer = table.header.find("answer")
            beside = class_column(table.header) or table.header.find(ANNOTATOR)
            if answer is None or beside is None or _is_predictions(table):
                return False
            return any(_has_real_answers(chunk, answer, table.header) for chunk in table.chunks())
        except InputError:
            return True


def class_column(header: Header) -> Hashable | None:
    """The column `class`, which labelling tools call `label`."""
    return header.find("class") or header.find("label")


def _names_classes(answers: pd.Series, vocabulary: Vocabulary | None) -> bool:
    """Whether the answers make sense without questions, as those to "which class is it?" do."""
    if vocabulary is not None:
        return not np.isin(_meanings_alone(answers, vocabulary), (YES, NO)).any()
    says_yes_or_no = each_cell(answers, lambda cell: fold(cell) in ("yes", "no"), bool)
    return bool((meanings_of(answers) == NAME).any() and not says_yes_or_no.any())


def _meanings_alone(answers: pd.Series, vocabulary: Vocabulary | None) -> np.ndarray:
    """The meanings of answers that stand beside no question, where `1` or `N` is a class."""
    meanings = meanings_of(answers)
    if vocabulary is None:
        return np.where(meanings == NOTHING, NOTHING, NAME)
    is_class = each_cell(answers, vocabulary.has, bool)
    return np.where(is_class, NAME, meanings)


def _is_readable(answers: pd.Series, is_class: Callable[[object], bool]) -> np.ndarray:
    def names_classes(cell: object) -> bool:
        with contextlib.suppress(UnknownStructureError):
            return is_class(cell) or all(map(is_class, names_in(cell)))
        return False

    return (meanings_of(answers) != NAME) | each_cell(answers, names_classes, bool)


def _origins(table: pd.DataFrame, header: Header, place: Place) -> np.ndarray:
    """How each line's question was chosen."""
    column = header.find(CHOSEN)
    if column is None:
        return np.full(len(table), Origin.ASKED)
    origins = each_cell(table[column], lambda cell: _ORIGINS.get(bare(cell) or "random", -1), int)
    if (origins < 0).any():
        line = int(origins.argmin())
        raise InputError(
            f"The column {column!r} says how a question was chosen, so "
            f"{as_text(table[column].iloc[line])!r} in {place(line)} must be empty or one of "
            f"{listed(_ORIGINS)}."
        )
    return origins


def _cells(table: pd.DataFrame, header: Header, name: str) -> np.ndarray:
    """A column's tidy cells, which are all empty if the sheet lacks it."""
    column = header.find(name)
    return np.full(len(table), "", object) if column is None else _tidied(table[column])


def _tidied(cells: pd.Series) -> np.ndarray:
    return each_cell(cells, tidy, object)


def _refuse(lines: np.ndarray, fault: str, place: Place) -> None:
    if lines.any():
        raise InputError(f"The answer in {place(int(lines.argmax()))} {fault}.")


def _has_real_answers(lines: pd.DataFrame, answer: Hashable, header: Header) -> bool:
    who = _cells(lines, header, ANNOTATOR)[_tidied(lines[answer]) != ""]
    return not all(re.fullmatch(rf"{SIMULATED}( \d+)?", name) for name in set(who))


def _is_predictions(table: Table) -> bool:
    """Whether `predict` wrote the table, so that any answers in it are copies."""
    return "prediction" in table.columns and table.columns[-1].startswith("p_")


def _starts_like_a_sheet(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        line = file.readline(4096).replace(b"\0", b"").lower()
        is_zip = line.startswith(b"pk")
        return not is_zip and b"answer" in line and (b"class" in line or b"label" in line)
    return False
