"""`simulate_labels`: labels of any kind, in the form that `read_labels` takes."""

import functools
import os
from collections.abc import Callable, Collection, Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, quietly
from cll_jax.inputs.column_kinds import ColumnKinds, Names, header_of
from cll_jax.inputs.encoders.choice import EncoderNames
from cll_jax.inputs.preprocessing import as_inputs, fit_preprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.labels.arrays import as_labels, check_length
from cll_jax.labels.ids import check_distinct, find_id_column, row_ids
from cll_jax.labels.statements import Labels
from cll_jax.simulation.simulator import LabelSettings, Simulator


def simulate_labels(
    y: Collection[object],
    *,
    kind: str = "not",
    X: ArrayLike | pd.DataFrame | None = None,
    noise_rate: float = 0.0,
    coverage: float | None = None,
    per_row: int = 1,
    transition: ArrayLike | os.PathLike[str] = "uniform",
    annotators: Sequence[float] | None = None,
    accept_rate: float = 1.0,
    reject_rate: float = 1.0,
    num_rules: int = 10,
    seed: int = 0,
    id_column: Hashable | None = None,
    image_column: Names = None,
    text_column: Names = None,
    encoder: EncoderNames = None,
) -> list[list[object]] | pd.DataFrame:
    """Draws labels for rows whose true classes are known, as `cll-jax simulate` does.

    Use it to see what a classifier would reach before you collect any such labels.

    Args:
        y: The true class of each row, as a name or a number. A row with None gets no label.
        kind: What to draw. With "not", a row of class i gets the label j with the chance T[i, j],
            where T = transition · U and U is symmetric noise. "answers" are to questions about
            random classes. "suggestions" come from a weak model, which knows two rows of each
            class. "rules" each fire on a region of the inputs, and rule out the classes that are
            rare there. "candidates" are the true class and random others.
        X: The rows, without their classes, as the classifier takes them. Suggestions and rules
            need them, and a sheet takes its ids from them.
        noise_rate: The chance that a label is swapped for another class, which may be the true one;
            that an answer or a reaction is flipped; or that the candidates miss the true class. For
            a rule, it is the share of mistakes up to which it rules out more than one class.
        coverage: The share of the rows that get a label. By default it is 1, and 0.15 for a rule.
        per_row: How many labels or questions a row gets, or candidates beside its class.
        transition: The matrix before noise: "uniform", "random", or a CSV file, DataFrame or
            [K, K] array whose row i holds P(label | class i). Unless it names the classes, it is
            in their sorted order.
        annotators: Each annotator's share of flipped answers. They share the questions at random.
            By default there is one, who flips `noise_rate` of them.
        accept_rate: The chance that a suggestion that seems right is accepted, and not ignored.
        reject_rate: The chance that a suggestion that seems wrong is rejected, and not ignored.
        num_rules: How many rules there are.
        seed: Decides the labels, and the matrix if that is "random".
        id_column: The column of X that names the rows, as for `read_labels`.
        image_column: The columns of X that hold pictures' files, as for the classifier.
        text_column: The columns of X that hold free text, as for the classifier.
        encoder: What embeds those, as for the classifier.

    Returns:
        What `read_labels` takes under the kind's name, or for "not" as `not_labels`. For "not" and
        "candidates" that is a list of classes for each row. For "answers" and "suggestions" it is
        a sheet, and for "rules" a table with a column of such lists for each rule.

    Examples:
        >>> import cll_jax
        >>> y = ["cat", "dog", None, "eel"]
        >>> cll_jax.simulate_labels(y, per_row=2)
        [['dog', 'eel'], ['cat', 'eel'], [], ['cat', 'dog']]
        >>> x = [[0.0], [1.0], [1.5], [2.0]]
        >>> log = cll_jax.simulate_labels(y, kind="suggestions", X=x)
        >>> cll_jax.read_labels(x, suggestions=log)
        <Labels: 3 statements about 4 rows, 3 classes>
    """
    settings = LabelSettings(
        transition=transition,
        noise_rate=noise_rate,
        per_row=per_row,
        coverage=coverage,
        annotators=annotators,
        accept_rate=accept_rate,
        reject_rate=reject_rate,
        num_rules=num_rules,
        seed=seed,
    ).checked([kind])
    truth = as_labels(len(y), None, y)
    columns = ColumnKinds(image_column=image_column, text_column=text_column)
    simulator, inputs = make_simulator(truth, X, [kind], settings, id_column, columns, encoder)

    def lists(mask: np.ndarray) -> list[list[object]]:
        return [truth.classes[row].tolist() for row in mask]

    match kind:
        case "answers":
            return simulator.answers()
        case "suggestions":
            return simulator.suggestions(inputs())
        case "rules":
            return pd.DataFrame(
                {name: lists(mask) for name, mask in simulator.rules(inputs()).items()}
            )
        case "candidates":
            return lists(simulator.candidates())
    return lists(simulator.ruled_out())


def make_simulator(
    truth: Labels,
    X: ArrayLike | pd.DataFrame | None,
    kinds: Collection[str],
    settings: LabelSettings,
    id_column: Hashable | None,
    columns: ColumnKinds,
    encoder: EncoderNames,
    on_progress: OnProgress = quietly,
) -> tuple[Simulator, Callable[[], Rows]]:
    """The simulator for these rows, and a function that reads their columns when needed."""
    x = None if X is None else as_inputs(X)
    if x is not None:
        check_length("y", len(truth), x.shape[0])
    table = x if isinstance(x, pd.DataFrame) else pd.DataFrame(index=range(len(truth)))
    id_column = find_id_column(header_of(table), id_column)
    ids = row_ids(table, id_column)
    if not {"answers", "suggestions"}.isdisjoint(kinds):
        check_distinct(ids, table)

    @functools.cache
    def inputs() -> Rows:
        if x is None:
            raise InputError("Suggestions and rules depend on what is in the rows, so give X.")
        is_id_an_input = id_column is None or id_column in columns.resolve(table)
        rows = x if is_id_an_input else table.drop(columns=id_column)
        return fit_preprocessor(rows, columns, encoder=encoder, on_progress=on_progress)[1]

    return Simulator(truth, ids, settings), inputs
