"""`cll-jax fit`: from a table with labels to a model file and a report."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed
from cll_jax.classifier.estimator import ComplementaryClassifier
from cll_jax.cli.shared import console, own_data, report_page, runtime
from cll_jax.cli.shared.flags import Values
from cll_jax.inputs.column_kinds import LeftOutWarning
from cll_jax.labels.class_changes import ClassMap
from cll_jax.labels.descriptions import read_descriptions
from cll_jax.labels.reading import read_labels
from cll_jax.labels.statements import Labels
from cll_jax.tables import Table
from cll_jax.tables.writing import WRITERS


def main(values: Values) -> None:
    classes = own_data.declared_classes(values)
    if not own_data.has_labels(values) and classes is None:
        raise InputError(
            f"{own_data.WHERE_ARE_THE_LABELS}. For texts, --classes or --class_descriptions alone "
            "gives a first guess."
        )
    out, page = _check_model_path(values), report_page.check_path(values)

    embedded = [*(values["image_column"] or ()), *(values["text_column"] or ())]
    table = own_data.open_table(values, [*own_data.label_columns(values), *embedded])
    frame = table.read()
    labels = read_labels(frame, classes=classes, **own_data.label_arguments(values))
    for column in table.header.require(embedded):
        if column in labels.columns:
            raise InputError(f"Column {column!r} cannot be an input and also hold labels or ids.")
    classifier = ComplementaryClassifier(**_parameters(values, table, labels))
    _print_what_was_read(values, table, labels)

    # Only `fit` is to hold the whole table, so that it can free it before it trains.
    handed_over = [labels.inputs(frame)]
    ignored = table.header.require(values["ignore"] or ())
    inputs = [name for name in handed_over[0] if name not in ignored]
    frame = report_page.shown_cells(frame, values, inputs) if page else pd.DataFrame()
    runtime.start_jax()
    # The table of columns below says which were left out.
    with (
        warnings.catch_warnings(action="ignore", category=LeftOutWarning),
        console.progress() as update,
    ):
        classifier.fit(
            handed_over.pop(),
            labels,
            on_progress=lambda share: update(share, "training"),
            on_embedding=update,
        )
    # The model is saved first, so that no later failure can cost the training.
    classifier.save(out)
    rows = [[console.printable(c.name), c.kind, c.note] for c in classifier.columns_]
    console.print_table(["column", "read as", ""], rows, text_columns=3)
    print(f"\n{report_page.as_printed(classifier.report_, values, out)}\n")
    if page:
        try:
            report_page.write(values, out, classifier.report_, table, frame, classifier.columns_)
        except InputError as error:
            raise InputError(f"{error} The model is saved in {out}.") from error
    print(f"The model is in {out}" + (f", and the report in {page}." if page else "."))


def _check_model_path(values: Values) -> Path:
    out = own_data.check_output(values["out"], *own_data.input_files(values))
    if out.suffix.lower() in (*WRITERS, ".xls"):
        raise InputError(f"--out is the model file, not a table. Give a name like {out.stem}.cll.")
    return out


def _parameters(values: Values, table: Table, labels: Labels) -> Values:
    """The estimator's parameters, each from the flag of its name."""
    parameters = {name: values[name] for name in ComplementaryClassifier().get_params()}
    parameters["class_shares"] = _class_shares(values["class_shares"] or [])
    parameters["hyperparameters"] = _hyperparameters(values["hyperparameters"] or [])
    class_map = ClassMap(values["class_map"] or None)
    if descriptions := read_descriptions(values["class_descriptions"] or None):
        parameters["class_descriptions"] = class_map.descriptions(descriptions)
    if values["classes"] or descriptions:
        parameters["classes"] = labels.classes.tolist()
    for name in ("ignore", "categories", "numbers"):
        # The labels' columns are no inputs in any case, so it does no harm to name one here.
        columns = table.header.require(values[name] or ())
        parameters[name] = [column for column in columns if column not in labels.columns]
    return {name: None if value == [] else value for name, value in parameters.items()}


def _class_shares(items: Sequence[str]) -> Sequence[str] | dict[str, str]:
    """Shares in the order of the classes, or by class if they are written as name=share."""
    if not any("=" in item for item in items):
        return items
    return {name: share for name, _, share in (item.rpartition("=") for item in items)}


def _hyperparameters(items: Sequence[str]) -> dict[str, str] | None:
    pairs = [item.partition("=") for item in items]
    values = {name.strip(): value for name, equals, value in pairs if equals}
    if len(values) < len(items):
        raise InputError("--hyperparameters takes one value for each name, as in tau=0.5,alpha=1.")
    return values or None


def _print_what_was_read(values: Values, table: Table, labels: Labels) -> None:
    how = f" ({', '.join(table.notes)})" if table.notes else ""
    print(f"Read {counted(len(labels), 'row')} from {table.path}{how}.")
    if len(labels.columns) > len(own_data.label_columns(values)):  # No flag names some of them.
        print(f"Columns of labels, weights and ids, which are no inputs: {listed(labels.columns)}")
    print(f"Classes: {listed(labels.classes)}\n", flush=True)
