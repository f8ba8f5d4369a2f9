"""`cll-jax fit`: from a marked table to a model file and a report."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import write_text
from cll_jax._base.notices import InputWarning, counted, listed
from cll_jax.classifier.assessment import Report
from cll_jax.classifier.estimator import ComplementaryClassifier
from cll_jax.classifier.page import render_page
from cll_jax.cli.shared import console, marked, runtime, tables
from cll_jax.cli.shared.flags import Flags
from cll_jax.inputs.encoders.pretrained import DEFAULTS
from cll_jax.tables import Table
from cll_jax.tables.writing import WRITERS

# One flag for each of the estimator's parameters.
_PARAMETERS = {
    "classes": (str, "All the classes, as a,b,c; else those that the labels name."),
    "method": (str, "auto, or any method of `cll-jax run`."),
    "loss": (str, "The base loss of such a method."),
    "model": (str, "linear, mlp or module:Class; else chosen."),
    "transition": (str, "A CSV file of P(label | class), a row for each class; else uniform."),
    "class_shares": (str, "Each class's share if it is known, as a=0.7,b=0.3 or in order."),
    "epochs": (int, "Passes over the rows."),
    "batch_size": (int, "Rows in a step."),
    "learning_rate": (float, "Adam's first rate."),
    "weight_decay": (float, "L2; auto chooses it from held-out labels."),
    "folds": (int, "The folds that give the report its held-out labels."),
    "random_state": (int, "Decides the folds, the initialisation and the batches."),
    "image_column": (str, "Columns of pictures' file names, relative to DATA, as a,b."),
    "text_column": (str, "Columns of free text, as a,b."),
    "encoder": (
        str,
        "A Hugging Face model, its folder, or tfidf; one for pictures and one for text, as a,b. "
        f"Default: {','.join(DEFAULTS.values())}.",
    ),
}
_KIND_FLAGS = {"categories": "category", "numbers": "number"}
_EMBEDDED_FLAGS = ("image_column", "text_column")
_CELLS_SHOWN = 12


@tables.showing_warnings()
def main(arguments: Sequence[str]) -> None:
    values = _flags().parse(arguments)
    if not marked.has_labels(values):
        raise InputError("Say where the labels are: --not_column=COLUMN, or --answers=FILE.")
    inputs = values["data"], values["answers"], values["transition"]
    out = tables.check_output(values["out"], *inputs)
    if out.suffix.lower() in (*WRITERS, ".xls"):
        raise InputError(f"--out is the model file, not a table. Give a name like {out.stem}.cll.")
    page = values["report"] and check_page(values["report"], values["out"], *inputs)

    settings = _settings(values)
    embedded = [name for flag in _EMBEDDED_FLAGS for name in settings[flag] or ()]
    table = tables.open_table(values, [*marked.named_columns(values), *embedded])
    labels, frame = marked.LabelSource(table, values), table.read()
    labels.check_ids(frame)
    marks = labels.marks(frame, settings["classes"])
    features = _features(frame, table, labels, values)
    if taken := [name for name in table.header.require(embedded) if name not in features]:
        raise InputError(f"Column {taken[0]!r} cannot be an input and also a label or left out.")
    how = f" ({', '.join(table.notes)})" if table.notes else ""
    print(f"Read {counted(len(frame), 'row')} from {table.path}{how}.")
    print(f"Classes: {listed(marks.classes)}\n", flush=True)

    runtime.start_jax()
    warnings.filterwarnings("ignore", "Left out", InputWarning)  # the table below says it
    classifier = ComplementaryClassifier(**settings)
    with console.progress() as update:
        classifier.fit(
            features,
            marks,
            on_progress=lambda share: update(share, "training"),
            on_embedding=update,
        )
    if page:
        write_page(page, classifier.report_, table, frame, classifier.columns_)
    classifier.save(out)
    rows = [[tables.printable(c.name), c.kind, c.note] for c in classifier.columns_]
    console.print_table(["column", "read as", ""], rows, text_columns=3)
    print(f"\n{tables.printable(classifier.report_)}\n")
    print(f"The model is in {out}" + (f", and the report in {page}." if page else "."))


def check_page(path: str, *others: str | None) -> Path:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report must name an .html file, not {path}.")
    return tables.check_output(path, *others)


def write_page(
    path: Path, report: Report, table: Table, frame: pd.DataFrame, columns: Sequence[Any] = ()
) -> None:
    examples = {
        row: {"where": table.style.place(frame.index[row]).partition(" of ")[0]}
        | frame.iloc[row, :_CELLS_SHOWN].to_dict()
        for row, *_ in report.suspects
    }
    page = render_page(report, f"Report on {table.path.name}", columns, examples)
    write_text(path, page.encode(errors="replace").decode())


def _flags() -> Flags:
    flags = Flags(
        "cll-jax fit DATA --not_column=COLUMN [flags]",
        "Trains a classifier on a CSV, TSV, Parquet, Excel or JSON Lines table whose labels say\n"
        "what a row is not, and says how far to trust it.",
        ["data"],
    )
    marked.add_label_flags(flags)
    flags.add("out", "The model file.", "model.cll")
    flags.add("report", "An .html file for the full report.")
    flags.add("ignore", "Columns to leave out, as a,b.")
    flags.add("categories", "Columns to read as categories, whatever they look like.")
    flags.add("numbers", "Columns to read as numbers, whatever they look like.")
    defaults = ComplementaryClassifier().get_params()
    for name, (kind, text) in _PARAMETERS.items():
        flags.add(name, text, defaults[name], kind)
    tables.add_reading_flags(flags)
    return flags


def _settings(values: tables.Values) -> dict[str, Any]:
    settings = {name: values[name] for name in _PARAMETERS}
    for name in ("classes", *_EMBEDDED_FLAGS):
        settings[name] = tables.comma_list(values[name]) or None
    if "=" in (values["class_shares"] or ""):
        pairs = (item.rpartition("=") for item in tables.comma_list(values["class_shares"]))
        settings["class_shares"] = {name: share for name, _, share in pairs}
    return settings


def _features(
    frame: pd.DataFrame, table: Table, labels: marked.LabelSource, values: tables.Values
) -> pd.DataFrame:
    def columns(flag: str) -> list[str]:
        return table.header.require(tables.comma_list(values[flag]))

    features = frame.drop(columns=[*labels.columns, *columns("ignore")])
    kinds = tuple((name, kind) for flag, kind in _KIND_FLAGS.items() for name in columns(flag))
    features.attrs["style"] = dataclasses.replace(table.style, kinds=kinds)
    return features
