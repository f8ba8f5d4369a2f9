"""What a cell of a sheet's `answer` column means: yes, no, nothing, or the name of a class."""

import json
from collections.abc import Callable

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.labels.statements import Place
from cll_jax.tables.cells import distinct
from cll_jax.tables.names import as_text, fold

YES, NO, NOTHING, NAME = range(4)

_YES = "yes y true t 1 accept accepted ja j wahr oui si sí sim"
_NO = "no n false f 0 reject rejected nein falsch non não"
_NOTHING = ",?,-,n/a,na,skip,skipped,ignore,ignored,unsure,not sure,unknown,don't know"
_MEANINGS = (
    dict.fromkeys(_YES.split(), YES)
    | dict.fromkeys(_NO.split(), NO)
    | dict.fromkeys(_NOTHING.split(","), NOTHING)
)


def meanings_of(cells: pd.Series) -> np.ndarray:
    """For each cell `YES`, `NO` or `NOTHING` if it is a word for that, and otherwise `NAME`."""
    return each_cell(cells, _meaning, int)


def naming(name: object) -> str:
    """The answer that names this class. A name like `1` or `N` goes in a list, as it is a word."""
    text = as_text(name)
    return text if _meaning(text) == NAME else json.dumps([text], ensure_ascii=False)


def each_cell(cells: pd.Series, function: Callable[[object], object], kind: type) -> np.ndarray:
    """The function's value for each cell. It is called once for each distinct one."""
    codes, values = distinct(cells)
    return np.fromiter(map(function, values), kind)[codes]


def check_words_are_no_classes(
    cells: pd.Series, is_class: Callable[[object], bool], place: Place
) -> None:
    """Speaks up if an answer such as `1` or `N` may have been meant as the class of that name.

    Beside a question such a word is always read as a word. That is in doubt only if the sheet also
    spells out "yes" and "no", or names other classes.
    """
    spelled_out = each_cell(cells, lambda cell: fold(cell) in ("yes", "no"), bool)
    meanings = meanings_of(cells)
    twofold = (meanings != NAME) & ~spelled_out & each_cell(cells, is_class, bool)
    if not twofold.any():
        return
    line = int(twofold.argmax())
    word, meaning = cells.iloc[line], ("yes", "no", "no answer")[meanings[line]]
    message = (
        f"The answer {as_text(word)!r} in {place(line)} means {meaning}, but is also a class. "
        f"Write {naming(word)} for the class, and otherwise yes, no or nothing."
    )
    if (meanings == NAME).any():
        raise InputError(message)
    if spelled_out.any():
        warn(message)


def _meaning(cell: object) -> int:
    return _MEANINGS.get(fold(cell).rstrip(".!"), NAME)
