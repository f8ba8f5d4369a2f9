"""`cll-jax simulate`: a labelled table as it would be with complementary labels alone."""

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed
from cll_jax.cli.shared import tables
from cll_jax.cli.shared.flags import Values
from cll_jax.labels.cells import SEPARATOR
from cll_jax.labels.reading import read_labels
from cll_jax.labels.simulation import simulated_mask
from cll_jax.tables import table_format, write_table


def main(values: Values) -> None:
    label_column = tables.required(values, "label_column", "label")
    not_column = tables.required(values, "not_column", "not")
    table_format(values["out"])
    out = tables.check_output(values["out"], values["data"], values["transition"])

    table = tables.open_table(values, [label_column])
    (label_column,) = table.header.require([label_column])
    if table.header.find(not_column) not in (None, label_column):
        raise InputError(
            f"{table.path} has a column {not_column!r} already. Give another --not_column."
        )
    frame = table.read()
    truth = read_labels(frame, known_column=label_column)
    mask = simulated_mask(
        truth, values["transition"], values["noise_rate"], values["per_row"], values["seed"]
    )
    del frame[label_column]
    frame[not_column] = [SEPARATOR.join(truth.classes[row]) for row in mask]
    write_table(out, list(frame.columns), [frame], like=table, own=[not_column])

    rows, wrong = counted(len(frame), "row"), (mask & truth.known_mask).sum()
    print(f"Wrote {rows} to {out}, with {not_column!r} in place of {label_column!r}.")
    print(f"Of {mask.sum():,} simulated labels, {wrong:,} ({wrong / mask.sum():.1%}) are wrong.")
    print(f"Classes: {listed(truth.classes)}")
