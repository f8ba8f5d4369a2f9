"""Rows that belong together, because they share an id or a value of the group column."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from cll_jax._base.notices import warn
from cll_jax.labels.answers import each_cell
from cll_jax.labels.mentions import expand
from cll_jax.labels.statements import OUTRIGHT, Labels, Origin, Statements
from cll_jax.tables.cells import distinct, style_of
from cll_jax.tables.names import as_text, fold

# These stand in a row's own cells. All others come from a sheet or a log, and are about an id.
_IN_CELLS = (*OUTRIGHT, Origin.RULE, Origin.CANDIDATES)


def first_of_each(cells: pd.Series) -> np.ndarray:
    """For each of `[n]` cells, the position of the first that is equal. An empty one is alone."""
    keys = each_cell(cells, fold, object)
    codes, _ = pd.factorize(keys)
    _, first = np.unique(codes, return_index=True)
    return np.where(keys == "", np.arange(len(keys)), first[codes])


def joined_groups(partitions: Sequence[np.ndarray]) -> np.ndarray | None:
    """`[n]` numbers that are equal for rows that are linked, or None if every row stands alone.

    Each partition is a result of `first_of_each`. Links carry over from one to another.
    """
    if not any((first != np.arange(len(first))).any() for first in partitions):
        return None
    size = len(partitions[0])
    ends = np.tile(np.arange(size), len(partitions)), np.concatenate(partitions)
    links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(size, size))
    return sparse.csgraph.connected_components(links, directed=False)[1]


def with_answers_shared(labels: Labels) -> Labels:
    """The labels with an id's answers at every row that has it, as a prediction needs them."""
    if labels.ids is None:
        return labels
    said = labels.statements
    in_cell = np.isin(said.origin, _IN_CELLS)
    answers, by_id = said.where(~in_cell), np.argsort(labels.ids, kind="stable")
    positions, members = expand(labels.ids[answers.row], np.bincount(labels.ids))
    shared = answers.where(positions)._replace(row=by_id[members])
    statements = Statements(*map(np.concatenate, zip(said.where(in_cell), shared, strict=True)))
    return dataclasses.replace(labels, statements=statements, ids=None)


def warn_if_inputs_differ(inputs: pd.DataFrame, ids: np.ndarray, first: np.ndarray) -> None:
    """Warns if rows share an id without being copies, since only the first gets the answers."""
    repeats = np.flatnonzero(first != np.arange(len(first)))
    style = style_of(inputs)
    for name, cells in inputs.items() if len(repeats) else ():
        codes, _ = distinct(cells)
        differing = repeats[codes[repeats] != codes[first[repeats]]]
        if len(differing):
            row = differing[0]
            earlier, later = inputs.index[[first[row], row]]
            warn(
                f"The id {as_text(ids[row])!r} is in both {style.row_name(earlier)} and "
                f"{style.place(later)}, which differ in {name!r}. The answers about an id go to "
                "its first row. If these are different things, give an id column that names each "
                "once (id_column=, or --id_column)."
            )
            return
