"""Texts that say what each class is about, from which a first guess is made."""

import os
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.labels.sheets import class_column
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.tables import Table
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text, tidy

DescriptionsLike: TypeAlias = Mapping[Any, str] | pd.Series | pd.DataFrame | str | os.PathLike[str]

_COLUMNS = ("class", "description")


def read_descriptions(source: DescriptionsLike | None) -> dict[Hashable, str]:
    """Each class's description, in the order given. A description may be empty.

    The source maps classes to texts, or is a table or a file with the columns `class` (or `label`)
    and `description`.
    """
    if source is None:
        return {}
    if isinstance(source, str | os.PathLike):
        source = Table(source, _COLUMNS).read()
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=list(_COLUMNS), dtype=object)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            "class_descriptions must be a mapping from classes to texts, a DataFrame or a file, "
            f"got {type(source).__name__}."
        )
    style = style_of(source)
    header = Header(source.columns, style.source or "class_descriptions")
    names, texts = header.require([class_column(header) or "class", "description"])
    descriptions: dict[Hashable, str] = {}
    for index, name, text in zip(source.index, source[names].tolist(), source[texts], strict=True):
        if not tidy(name):
            raise InputError(f"The description in {style.place(index)} has no class.")
        key = tidy(name) if style.source or isinstance(name, str) else name
        if key in descriptions:
            raise InputError(f"The class {key!r} is described again in {style.place(index)}.")
        descriptions[key] = tidy(text)
    return descriptions


def class_texts(classes: np.ndarray, descriptions: Mapping[Hashable, str]) -> list[str]:
    """A text for each of the `[K]` classes: its description, or else its name in words."""
    vocabulary = Vocabulary(classes)
    texts = [as_text(name).replace("_", " ") for name in classes.tolist()]
    for name, text in descriptions.items():
        index = vocabulary.find(name)
        if index is None or index < 0:
            raise vocabulary.unknown(name, "class_descriptions")
        texts[index] = text or texts[index]
    return texts
