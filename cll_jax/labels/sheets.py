"""The sheet of a yes/no labelling job: an id, the class asked about, the answer and who gave it."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.labels.ids import id_keys
from cll_jax.labels.mentions import Mentions, class_indices, expand, split_cells
from cll_jax.labels.statements import Origin, Place, table_place
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.tables import Table
from cll_jax.tables.cells import distinct, style_of
from cll_jax.tables.names import Header, as_text, fold, tidy

COLUMNS = ("id", "class", "answer")
ANNOTATOR = "annotator"

_YES = "yes y true t 1 accept accepted ja j wahr oui si sí sim"
_NO = "no n false f 0 reject rejected nein falsch non não"
_UNANSWERED = ",?,-,n/a,na,skip,skipped,ignore,ignored,unsure,not sure,unknown,don't know"
_MEANINGS = (
    dict.fromkeys(_YES.split(), "yes")
    | dict.fromkeys(_NO.split(), "no")
    | dict.fromkeys(_UNANSWERED.split(","), "unanswered")
)
_UNREADABLE = "unreadable"


@dataclasses.dataclass(frozen=True)
class Sheet:
    """The m answers of one sheet.

    Attributes:
        ids: The `[m]` ids of the rows that were asked about.
        names: The `[m]` classes that were asked about, as they are spelled.
        yes: The `[m]` answers.
        annotators: Who gave each of the `[m]`; the sheet's own name where it does not say.
        place: Names the line of the i-th answer.
        all_names: The classes of all the questions, with those that are not yet answered.
    """

    ids: np.ndarray
    names: np.ndarray
    yes: np.ndarray
    annotators: np.ndarray
    place: Place
    all_names: list[Hashable]

    def match(self, row_keys: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Pairs each row, given by its `id_keys`, with its answers. Both are positions."""
        keys, answers_by_key, answers_per_key = self._grouped_by_id
        codes = keys.get_indexer(row_keys)
        asked = np.flatnonzero(codes >= 0)
        positions, members = expand(codes[asked], answers_per_key)
        return asked[positions], answers_by_key[members]

    def mentions(self, rows: np.ndarray, answers: np.ndarray) -> Mentions:
        """What the answers say about the rows that `match` paired them with."""
        return Mentions(
            row=rows,
            name=self.names[answers],
            yes=self.yes[answers],
            source=self.annotators[answers],
            origin=Origin.ASKED,
            place=lambda index: self.place(int(answers[index])),
        )

    @functools.cached_property
    def _grouped_by_id(self) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """This is made once, so that matching a chunk of a long table costs only its own size."""
        codes, keys = id_keys(self.ids).factorize()
        return keys, np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(keys))


def open_sheet(path: str | os.PathLike[str]) -> Table:
    """Opens a sheet's file, whose header may stand under a title."""
    return Table(path, COLUMNS)


def read_sheet(
    table: pd.DataFrame,
    name: str,
    id_column: Hashable | None,
    vocabulary: Vocabulary | None,
    text_only: bool,
) -> Sheet:
    """Checks every line of a sheet, and keeps the answered ones.

    Args:
        table: The sheet's lines.
        name: What messages and `Labels.sources` call the sheet.
        id_column: The data's id column. The sheet may use that name in place of `id`.
        vocabulary: The classes, if they are declared.
        text_only: Whether a class that is a number becomes text.
    """
    header = Header(table.columns, name)
    id_name = id_column if id_column is not None and header.find("id") is None else "id"
    columns = header.require([id_name, _class_column(header) or "class", "answer"])
    ids, classes, words = (table[column] for column in columns)
    style = dataclasses.replace(style_of(table), source=name)
    place = table_place(style, table.index)

    meanings = _meanings(words)
    if _UNREADABLE in meanings:
        line = int(np.argmax(meanings == _UNREADABLE))
        raise InputError(
            f"The answer {as_text(words.iloc[line])!r} in {place(line)} must be yes, no or empty."
        )
    answered = meanings != "unanswered"
    lines, names = split_cells(classes.to_numpy(object), vocabulary, place, text_only)
    _check_questions(ids, np.bincount(lines, minlength=len(table)), answered, place)
    if vocabulary is not None:
        class_indices(names, vocabulary, lambda index: place(lines[index]))

    if not answered.any():
        warn(f"No question of {name} is answered.")

    annotator = header.find(ANNOTATOR)
    annotators = np.full(len(table), "", object) if annotator is None else _tidied(table[annotator])
    annotators[annotators == ""] = name
    return Sheet(
        ids=ids.to_numpy(object)[answered],
        names=names[answered[lines]],
        yes=meanings[answered] == "yes",
        annotators=annotators[answered],
        place=table_place(style, table.index[answered]),
        all_names=pd.unique(names).tolist(),
    )


def answer_columns(table: pd.DataFrame) -> list[Hashable]:
    """The columns of the questions, answers and annotators, if the table is itself a sheet."""
    header = Header(table.columns)
    answer = header.find("answer")
    if answer is None or _class_column(header) is None or _UNREADABLE in _meanings(table[answer]):
        return []
    columns = [_class_column(header), answer, header.find(ANNOTATOR)]
    return [column for column in columns if column is not None]


def holds_answers(path: Path) -> bool:
    """Whether the file is a sheet that someone has begun to fill in, even a damaged one."""
    with warnings.catch_warnings(action="ignore"):
        try:
            table = open_sheet(path)
        except InputError:
            return _starts_like_a_sheet(path)
        try:
            answer = table.header.find("answer")
            if answer is None or _class_column(table.header) is None or _is_predictions(table):
                return False
            return any((_tidied(chunk[answer]) != "").any() for chunk in table.chunks())
        except InputError:
            return True


def _class_column(header: Header) -> Hashable | None:
    """Labelling tools call it `label`."""
    return header.find("class") or header.find("label")


def _meanings(words: pd.Series) -> np.ndarray:
    codes, values = distinct(words)
    meanings = [_MEANINGS.get(fold(word).rstrip(".!"), _UNREADABLE) for word in values]
    return np.array(meanings, object)[codes]


def _tidied(cells: pd.Series) -> np.ndarray:
    codes, values = distinct(cells)
    return np.array(list(map(tidy, values)), object)[codes]


def _check_questions(
    ids: pd.Series, classes_named: np.ndarray, answered: np.ndarray, place: Place
) -> None:
    """Refuses an answer that is not about one row and one class."""
    faults = {
        "has no id": _tidied(ids) == "",
        "has no class": classes_named == 0,
        "is about several classes. Give each a line of its own": classes_named > 1,
    }
    for fault, lines in faults.items():
        if (lines & answered).any():
            raise InputError(f"The answer in {place(int(np.argmax(lines & answered)))} {fault}.")


def _is_predictions(table: Table) -> bool:
    """Whether `predict` wrote the table, so that any answers in it are copies."""
    return "prediction" in table.columns and table.columns[-1].startswith("p_")


def _starts_like_a_sheet(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        line = file.readline(4096).replace(b"\0", b"").lower()
        is_zip = line.startswith(b"pk")
        return not is_zip and b"answer" in line and (b"class" in line or b"label" in line)
    return False
