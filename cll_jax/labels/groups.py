"""Rows that belong together, because they share an id or a value of the group column."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from cll_jax._base.errors import InputError
from cll_jax.labels.answers import each_cell
from cll_jax.labels.mentions import expand
from cll_jax.labels.statements import OUTRIGHT, Labels, Origin, Statements
from cll_jax.tables.cells import distinct, style_of
from cll_jax.tables.names import as_text, fold

# These stand in a row's own cells. All others come from a sheet or a log, and are about an id.
_IN_CELLS = (*OUTRIGHT, Origin.RULE, Origin.CANDIDATES)


def first_of_each(cells: pd.Series, spelling: Callable[[object], str] = fold) -> np.ndarray:
    """For each of `[n]` cells, the position of the first that is equal. An empty one is alone."""
    keys = each_cell(cells, spelling, object)
    return np.where(keys == "", np.arange(len(keys)), first_equal(pd.factorize(keys)[0]))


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


def with_groups_joined(labels: Labels, first: np.ndarray) -> Labels:
    """The labels with each row in the group of the row at `first` too."""
    given = [] if labels.groups is None else [first_equal(labels.groups)]
    return dataclasses.replace(labels, groups=joined_groups([first, *given]))


def first_equal(values: np.ndarray) -> np.ndarray:
    """For each value, the position of the first that is equal to it."""
    _, first, number = np.unique(values, return_index=True, return_inverse=True)
    return first[number]


def first_in_use(first: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the first with the same `first` that has some weight, if any has."""
    by_use = np.argsort(weights == 0, kind="stable")
    used = np.empty_like(by_use)
    used[by_use] = by_use[first_equal(first[by_use])]
    return used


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


def check_copies(
    inputs: pd.DataFrame,
    ids: np.ndarray,
    first: np.ndarray,
    rows: np.ndarray,
    is_sheet: bool = False,
) -> None:
    """Refuses any of these rows that differs from the `first` with its id.

    A table that is itself a sheet has a line for each answer, and may say when each was given. Its
    lines are about different things only if they have no input in common.
    """
    repeats, style = rows[first[rows] != rows], style_of(inputs)
    differing = {}
    for name, cells in inputs.items() if len(repeats) else ():
        codes, _ = distinct(cells)
        if (differs := codes[repeats] != codes[first[repeats]]).any():
            differing[name] = repeats[differs.argmax()]
    if differing and not (is_sheet and len(differing) < inputs.shape[1]):
        name, row = next(iter(differing.items()))
        earlier, later = inputs.index[[first[row], row]]
        raise InputError(
            f"The id {as_text(ids[row])!r} is in both {style.row_name(earlier)} and "
            f"{style.place(later)}, which differ in {name!r}, so its answers could be about "
            "either. Give an id column that names each thing once (id_column=, or --id_column)."
        )
