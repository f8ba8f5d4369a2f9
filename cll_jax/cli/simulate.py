"""`cll-jax simulate`: a labelled table as it would be with complementary labels alone."""

from collections.abc import Sequence

import jax
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed
from cll_jax.cli.shared import tables
from cll_jax.cli.shared.flags import Flags
from cll_jax.labels.class_order import ordered_matrix
from cll_jax.labels.matrices import noise_matrix
from cll_jax.labels.reading import SEPARATOR, read_marks
from cll_jax.maths.sampling import sample_label_sets
from cll_jax.tables import table_format, write_table
from cll_jax.tables.names import as_text


@tables.showing_warnings()
def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax simulate DATA --label_column=COLUMN [flags]",
        "Swaps a table's true labels for simulated complementary ones, to try `fit` before\n"
        "collecting any.",
        ["data"],
    )
    flags.add("label_column", "The column of true classes, which is not written.")
    flags.add("out", "A .csv, .tsv, .parquet, .xlsx or .jsonl file.", "marked.csv")
    flags.add("not_column", "The name of the new column.", "not")
    flags.add("noise_rate", "The chance that a label is swapped for another class.", 0.0, float)
    flags.add("per_row", "Different labels for each row.", 1, int)
    flags.add("transition", "random, or a CSV file of P(label | class), for bias.", "uniform")
    flags.add("seed", "Decides the labels.", 0, int)
    tables.add_reading_flags(flags)
    values = flags.parse(arguments)
    wanted = tables.required(values, "label_column", "label")
    new = tables.required(values, "not_column", "not")
    if not 0 <= values["seed"] < 2**31:
        raise InputError(f"--seed must be from 0 to {2**31 - 1}, got {values['seed']}.")
    if not 0 <= values["noise_rate"] < 1:
        raise InputError(
            f"--noise_rate must be at least 0 and below 1, got {values['noise_rate']}."
        )
    table_format(values["out"])
    out = tables.check_output(values["out"], values["data"], values["transition"])

    table = tables.open_table(values, [wanted])
    (column,) = table.header.require([wanted])
    if table.header.find(new) not in (None, column):
        raise InputError(f"{table.path} has a column {new!r} already. Give another --not_column.")
    frame = table.read()
    cells = [as_text(cell) for cell in frame.pop(column).tolist()]
    truth = read_marks(len(frame), None, cells, place=lambda r: table.style.place(frame.index[r]))
    classes, labelled = truth.classes, truth.known >= 0

    matrix_key, label_key = jax.random.split(jax.random.key(values["seed"]))
    transition = ordered_matrix(values["transition"], classes, matrix_key)
    transition = transition @ noise_matrix("symmetric", len(classes), values["noise_rate"])
    drawn = sample_label_sets(label_key, np.maximum(truth.known, 0), transition, values["per_row"])
    mask = np.asarray(drawn) & labelled[:, None]
    frame[new] = [SEPARATOR.join(classes[row]) for row in mask]
    write_table(out, list(frame.columns), [frame], like=table, own=[new])

    wrong = (mask & truth.known_mask).sum()
    print(f"Wrote {counted(len(frame), 'row')} to {out}, with {new!r} in place of {column!r}.")
    print(f"Of {mask.sum():,} simulated labels, {wrong:,} ({wrong / mask.sum():.1%}) are wrong.")
    print(f"Classes: {listed(classes)}")
