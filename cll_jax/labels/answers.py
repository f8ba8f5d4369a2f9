"""The sheet of a yes/no labelling job: an id, the class asked about, and the answer."""

import collections
import dataclasses
from typing import Any

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed, warn
from cll_jax.tables import Table
from cll_jax.tables.names import as_text, fold, tidy

COLUMNS = ("id", "class", "answer")
_YES = {"yes", "y", "true", "t", "1", "ja", "j", "wahr", "oui", "si", "sí", "sim"}
_NO = {"no", "n", "false", "f", "0", "nein", "falsch", "non", "não"}
_UNANSWERED = {"", "?", "-", "n/a", "na", "skip", "unsure", "not sure", "unknown", "don't know"}


@dataclasses.dataclass(frozen=True)
class Answer:
    """One line of a sheet; `yes` is None if it was not answered."""

    id: Any
    name: str
    yes: bool | None
    place: str


def read_answers(table: Table, id_column: str | None = None) -> dict[str, list[Answer]]:
    """The sheet's lines by their folded id. Its id column may be named as the data's is."""
    own = table.header.find(id_column) if id_column and not table.header.find("id") else None
    names = table.header.require([own or "id", *COLUMNS[1:]])
    answers = collections.defaultdict(list)
    for line, key, name, word in table.read()[names].itertuples(name=None):
        place, said = table.style.place(line), fold(word).rstrip(".!")
        if said not in _YES | _NO | _UNANSWERED:
            raise InputError(f"The answer {as_text(word)!r} in {place} must be yes, no or empty.")
        yes = None if said in _UNANSWERED else said in _YES
        if tidy(key) and tidy(name):
            answers[fold(key)].append(Answer(key, as_text(name), yes, place))
        elif yes is not None:
            raise InputError(f"The answer in {place} has no {'class' if tidy(key) else 'id'}.")
    return dict(answers)


def has_answers(table: Table) -> bool:
    """Whether the table is such a sheet, and someone has filled in any of it."""
    if not all(map(table.header.find, COLUMNS[1:])) or table.header.find("prediction"):
        return False
    return any(any(map(tidy, frame[table.header.find("answer")])) for frame in table.chunks())


def row_ids(frame: pd.DataFrame, id_column: str | None, start: int = 0) -> list[Any]:
    """The id column's cells; without one, "row-1" and so on, which no real id is mistaken for."""
    if id_column is not None:
        return frame[id_column].tolist()
    return [f"row-{number}" for number in range(start + 1, start + len(frame) + 1)]


def check_distinct(ids: list[Any], frame: pd.DataFrame, table: Table) -> None:
    first: dict[str, Any] = {}
    for line, key in zip(frame.index, ids, strict=True):
        if not tidy(key):
            raise InputError(f"There is no id in {table.style.place(line)}.")
        if fold(key) in first:
            raise InputError(
                f"The id {as_text(key)!r} is in both {table.style.place(first[fold(key)])} and "
                f"{table.style.place(line)}. Give an --id_column that names each row once."
            )
        first[fold(key)] = line


def check_all_found(answers: dict[str, list[Answer]], ids: list[Any], table: Table) -> None:
    keys = set(map(fold, ids))
    lost = [a for key, own in answers.items() if key not in keys for a in own if a.yes is not None]
    if lost:
        raise InputError(
            f"The id {as_text(lost[0].id)!r} in {lost[0].place} is not in {table.path} "
            f"({counted(len(lost), 'such answer')}), whose ids are {listed(ids[:3])} and so on. "
            "Give the --id_column that the sheet was made with."
        )


def labels_of(
    answers: dict[str, list[Answer]], ids: list[Any]
) -> tuple[list[list[str]], list[str | None]]:
    """For each id, the classes answered "no", and the class answered "yes" or None."""
    ruled_out, known, torn = [], [], []
    for key in ids:
        own = answers.get(fold(key), [])
        ruled_out.append([answer.name for answer in own if answer.yes is False])
        confirmed = {fold(answer.name): answer for answer in own if answer.yes}
        known.append(confirmed.popitem()[1].name if len(confirmed) == 1 else None)
        torn += list(confirmed.values())[:1]
    if torn:
        warn(
            f'A "yes" for more than one class is left out on {counted(len(torn), "row")}, '
            f"first in {torn[0].place}."
        )
    return ruled_out, known
