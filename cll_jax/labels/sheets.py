"""Sheets of answers and logs of suggestions: an id, the class put forward, and the reaction."""

import contextlib
import dataclasses
import functools
import os
import re
import warnings
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed, warn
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
from cll_jax.labels.cells import UnknownStructureError, names_in
from cll_jax.labels.ids import id_keys
from cll_jax.labels.mentions import Mentions, class_indices, expand, split_cells
from cll_jax.labels.statements import Origin, Place, table_place
from cll_jax.labels.vocabulary import DECLARE, Vocabulary
from cll_jax.tables import Table
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text, bare, fold, tidy

COLUMNS = ("id", "class", "answer")
ANNOTATOR = "annotator"
CHOSEN = "chosen"
# The annotators of simulated sheets are named so, or so with a number.
SIMULATED = "simulated"

_ORIGINS = {"random": Origin.ASKED, "informative": Origin.CHOSEN, "audit": Origin.AUDIT}


@dataclasses.dataclass(frozen=True)
class Sheet:
    """What one sheet or log says.

    Attributes:
        ids: The ids of the m lines that say something.
        place: Names the i-th of those lines.
        said: The statements, in the order of those lines, by which their `row` is numbered.
        all_names: The classes of all the questions, with those that are not yet answered.
        skipped: The ids of the lines whose answer is a word like "skip" or "unsure".
        replies: The answers that stand beside a question.
        reply_place: Names the line of the i-th reply.
    """

    ids: np.ndarray
    place: Place
    said: Mentions
    all_names: list[Hashable]
    skipped: np.ndarray
    replies: pd.Series
    reply_place: Place

    def match(self, row_keys: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Pairs each row, given by its `id_keys`, with its statements. Both are positions."""
        keys, statements_by_key, statements_per_key = self._grouped_by_id
        codes = keys.get_indexer(row_keys)
        asked = np.flatnonzero(codes >= 0)
        positions, members = expand(codes[asked], statements_per_key)
        return asked[positions], statements_by_key[members]

    def mentions(self, rows: np.ndarray, statements: np.ndarray) -> Mentions:
        """What the sheet says about the rows that `match` paired its statements with."""
        return dataclasses.replace(self.said.take(statements), row=rows)

    def check_replies(self, is_class: Callable[[object], bool]) -> None:
        """Refuses an answer to a question that is neither a word for yes or no, nor a class."""
        unreadable = ~_is_readable(self.replies, is_class)
        if unreadable.any():
            line = int(unreadable.argmax())
            raise InputError(
                f"The answer {as_text(self.replies.iloc[line])!r} in {self.reply_place(line)} must "
                f"be yes, no, empty or one class. If it is a class, {DECLARE}."
            )
        check_words_are_no_classes(self.replies, is_class, self.reply_place)

    @functools.cached_property
    def _grouped_by_id(self) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """This is made once, so that matching a chunk of a long table costs only its own size."""
        codes, keys = id_keys(self.ids).factorize()
        codes = codes[self.said.row]
        return keys, np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(keys))


def open_sheet(path: str | os.PathLike[str]) -> Table:
    """Opens a sheet's file, whose header may stand under a title and may have no lines yet."""
    return Table(path, COLUMNS, may_be_empty=True)


def read_sheet(
    table: pd.DataFrame,
    name: str,
    id_column: Hashable | None,
    vocabulary: Vocabulary | None,
    text_only: bool,
    is_log: bool = False,
) -> Sheet:
    """Checks every line of a sheet, and keeps those that say something.

    Args:
        table: The sheet's lines.
        name: What messages and `Labels.sources` call the sheet.
        id_column: The data's id column. The sheet may use that name in place of `id`.
        vocabulary: The classes, if they are declared.
        text_only: Whether a class that is a number becomes text.
        is_log: Whether the classes are a model's suggestions, so that silence says something too.
    """
    header = Header(table.columns, name)
    id_name = id_column if id_column is not None and header.find("id") is None else "id"
    ids, answers = (table[column] for column in header.require([id_name, "answer"]))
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
    if not is_answered.any():
        warn(f"No {'suggestion' if is_log else 'question'} of {name} is answered.")
    speaks = is_answered | (is_asked & is_log)
    _refuse(speaks & (_tidied(ids) == ""), "has no id", place)

    if is_log:
        origins = np.where(is_answered, Origin.SUGGESTED, Origin.IGNORED)
        sources = np.full(len(table), name, object)
    else:
        origins, sources = _origins(table, header, place), _annotators(table, header, name)
    identify = fold if vocabulary is None else vocabulary.find
    yes = meanings == YES
    both = np.flatnonzero(is_asked & is_named)
    yes[both] = [identify(asked[line]) == identify(named[line]) for line in both]

    # A name also answers the question, which matters wherever that answer can measure something.
    replied = speaks & is_asked & ~(is_named & (origins == Origin.CHOSEN))
    lines, is_name = np.nonzero(np.stack([replied, is_named], axis=1))
    said = Mentions(
        row=(np.cumsum(speaks) - 1)[lines],
        name=np.where(is_name, named[lines], asked[lines]),
        yes=yes[lines] | (is_name == 1),
        source=sources[lines],
        origin=np.where(is_name, Origin.NAMED, origins[lines]),
        place=table_place(style, table.index[lines]),
    )
    return Sheet(
        ids=ids.to_numpy(object)[speaks],
        place=table_place(style, table.index[speaks]),
        said=said,
        all_names=pd.unique(np.where(is_asked, asked, named)[is_asked | is_named]).tolist(),
        skipped=ids.to_numpy(object)[(meanings == NOTHING) & (_tidied(answers) != "")],
        replies=answers[is_asked],
        reply_place=table_place(style, table.index[is_asked]),
    )


def answer_columns(table: pd.DataFrame, is_class: Callable[[object], bool]) -> list[Hashable]:
    """The columns of the questions, answers and annotators, if the table is itself a sheet."""
    header = Header(table.columns)
    answer, question = header.find("answer"), class_column(header)
    if answer is None or not _is_readable(table[answer], is_class).all():
        return []
    if question is None and not each_cell(table[answer], is_class, bool).any():
        return []
    columns = [question, answer, header.find(ANNOTATOR), header.find(CHOSEN)]
    return [column for column in columns if column is not None]


def holds_answers(path: Path) -> bool:
    """Whether the file is a sheet that someone has begun to fill in, even a damaged one.

    Simulated answers do not count, since they can be made again.
    """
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
    is_class = each_cell(answers, lambda cell: vocabulary.find(cell) is not None, bool)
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


def _annotators(table: pd.DataFrame, header: Header, name: str) -> np.ndarray:
    """Who answered each line; the sheet's own name where it does not say."""
    column = header.find(ANNOTATOR)
    annotators = np.full(len(table), "", object) if column is None else _tidied(table[column])
    return np.where(annotators == "", name, annotators)


def _tidied(cells: pd.Series) -> np.ndarray:
    return each_cell(cells, tidy, object)


def _refuse(lines: np.ndarray, fault: str, place: Place) -> None:
    if lines.any():
        raise InputError(f"The answer in {place(int(lines.argmax()))} {fault}.")


def _has_real_answers(lines: pd.DataFrame, answer: Hashable, header: Header) -> bool:
    who = _annotators(lines, header, "")[_tidied(lines[answer]) != ""]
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
