"""The flags that say where a table's labels are, and reading the labels from there."""

from typing import Any

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.shared.tables import Values
from cll_jax.labels import answers
from cll_jax.labels.reading import names_in, read_marks
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.tables import Table
from cll_jax.tables.cells import read_numbers
from cll_jax.tables.names import as_text, fold

_COLUMN_FLAGS = ("not_column", "known_column", "weight_column", "id_column")


def add_label_flags(flags: Flags, weights: bool = True) -> None:
    flags.add("not_column", "The column of classes that a row is not; several are joined by |.")
    flags.add("known_column", "The column of true classes, for the rows where one is known.")
    flags.add("answers", "A yes/no sheet with the columns id, class and answer, as `ask` writes.")
    flags.add("id_column", "The column that the sheet's ids refer to. Default: id, if it exists.")
    if weights:
        flags.add("weight_column", "The column of the rows' weights.")


def named_columns(values: Values) -> list[str]:
    return [values[flag] for flag in _COLUMN_FLAGS if values.get(flag)]


def has_labels(values: Values) -> bool:
    return any(values[flag] for flag in ("not_column", "known_column", "answers"))


class LabelSource:
    """A table's labels: in its own columns, in a sheet of answers, or both."""

    def __init__(self, table: Table, values: Values) -> None:
        self._table = table
        flags = [flag for flag in _COLUMN_FLAGS if values.get(flag)]
        self._columns = dict(zip(flags, table.header.require(named_columns(values)), strict=True))
        if len(set(self._columns.values())) < len(flags):
            raise InputError(f"--{' and --'.join(flags)} must name different columns.")
        self._answers, self._asked = None, {}
        if values["answers"]:
            sheet = Table(values["answers"], answers.COLUMNS)
            self._answers = answers.read_answers(sheet, values["id_column"])
            self._asked = {a.name: a.place for lines in self._answers.values() for a in lines}
            if own := table.header.find("id"):
                self._columns.setdefault("id_column", own)
        self._unmatched = set(self._answers or ())

    @property
    def matched_no_answer(self) -> bool:
        """Whether there is a sheet, and no row so far had an id that is on it."""
        return self._answers is not None and len(self._unmatched) == len(self._answers)

    @property
    def columns(self) -> list[str]:
        """The columns that are no inputs of the model."""
        return list(self._columns.values())

    def check_ids(self, frame: pd.DataFrame) -> None:
        """Refuses answers that fit no row of the whole table, or more than one."""
        if self._answers is not None:
            ids = answers.row_ids(frame, self._columns.get("id_column"))
            answers.check_distinct(ids, frame, self._table)
            answers.check_all_found(self._answers, ids, self._table)

    def marks(self, frame: pd.DataFrame, classes: Any, start: int = 0) -> Labels:
        """The labels of some rows, the first of which is the table's row `start`."""
        ruled_out, known = (self._cells(frame, flag) for flag in ("not_column", "known_column"))
        if self._answers is not None:
            ids = answers.row_ids(frame, self._columns.get("id_column"), start)
            self._unmatched -= set(map(fold, ids))
            said_no, said_yes = answers.labels_of(self._answers, ids)
            ruled_out = [[*pair] for pair in zip(ruled_out, said_no, strict=True)]
            known = [
                own if names_in(own) else yes for own, yes in zip(known, said_yes, strict=True)
            ]
            if classes is not None:
                self._check_asked(Vocabulary(classes))

        def place(row: int) -> str:
            return self._table.style.place(frame.index[row])

        marks = read_marks(len(frame), ruled_out, known, self._weights(frame), classes, place)
        if classes is None and (unnamed := self._only_asked_about(marks)):
            marks = self.marks(frame, [*marks.classes.tolist(), *unnamed])
        return marks

    def _cells(self, frame: pd.DataFrame, flag: str) -> list[Any]:
        """A column as text, so that 7 in one format is the class "7" of another."""
        if flag not in self._columns:
            return [None] * len(frame)
        cells = frame[self._columns[flag]].tolist()
        return [c if isinstance(c, str) else list(map(as_text, names_in(c))) for c in cells]

    def _weights(self, frame: pd.DataFrame) -> Any:
        if "weight_column" not in self._columns:
            return None
        cells = frame[self._columns["weight_column"]]
        weights = read_numbers(cells, self._table.style)
        for line, cell in cells[~(weights >= 0)].items():
            place = self._table.style.place(line)
            raise InputError(f"The weight {as_text(cell)!r} in {place} must be a number ≥ 0.")
        return weights

    def _only_asked_about(self, marks: Labels) -> list[str]:
        """Classes that are on the sheet only in questions that nobody has answered yet."""
        vocabulary = Vocabulary(marks.classes)
        names = (name.strip() for name in self._asked if vocabulary.find(name) is None)
        return sorted({fold(name): name for name in names}.values())

    def _check_asked(self, vocabulary: Vocabulary) -> None:
        for name, place in self._asked.items():
            if vocabulary.find(name) is None:
                raise vocabulary.unknown(name, place)
