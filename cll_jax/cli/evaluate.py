"""`cll-jax evaluate`: the report on rows that the model was not trained on."""

from collections.abc import Sequence

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.classifier.assessment import assess
from cll_jax.cli.fit import check_page, write_page
from cll_jax.cli.predict import add_model_flags, open_model_and_table
from cll_jax.cli.shared import console, marked, tables
from cll_jax.cli.shared.flags import Flags
from cll_jax.labels.statements import Labels


@tables.showing_warnings()
def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax evaluate MODEL_FILE DATA --not_column=COLUMN [flags]",
        "Judges a model by labels that it was not trained on: complementary ones, true ones, or\n"
        "both.",
        ["model_file", "data"],
    )
    flags.add("label_column", "The column of true classes; the same as --known_column.")
    marked.add_label_flags(flags)
    flags.add("report", "An .html file for the full report.")
    add_model_flags(flags)
    values = flags.parse(arguments)
    if values["label_column"] and values["known_column"]:
        raise InputError("Give --label_column or --known_column, not both.")
    values["known_column"] = values["known_column"] or values["label_column"]
    if not marked.has_labels(values):
        raise InputError("Say where the labels are: --not_column, --label_column or --answers.")
    inputs = values["model_file"], values["data"], values["answers"]
    page = values["report"] and check_page(values["report"], *inputs)

    classifier, table = open_model_and_table(values)
    labels, frame = marked.LabelSource(table, values), table.read()
    labels.check_ids(frame)
    marks = labels.marks(frame, classifier.classes_)
    if not len(rows := marks.labelled_rows):
        raise InputError(f"No row of {table.path} has a label.")
    with console.progress() as update:
        probabilities = classifier.predict_proba(frame.iloc[rows], on_embedding=update)
    report = assess(probabilities, marks, classifier.transition_, classifier.report_.model)
    if page:
        write_page(page, report, table, frame)
    print(tables.printable(report))
    print("Labels that the model was fitted on would flatter it.")
    if report.known_accuracy is not None:
        _print_classes(probabilities.argmax(1), marks.select(rows))


def _print_classes(predictions: np.ndarray, marks: Labels) -> None:
    def share(events: np.ndarray, among: np.ndarray) -> str:
        among = among & (marks.known >= 0)
        return (
            f"{np.average(events[among], weights=marks.weights[among]):.1%}" if among.any() else "-"
        )

    rows = []
    for index, name in enumerate(marks.classes.tolist()):
        true, predicted = marks.known == index, predictions == index
        counts = [f"{true.sum():,}", share(predicted, true), share(true, predicted)]
        rows.append([tables.printable(name), *counts])
    print()
    console.print_table(["class", "rows", "recall", "precision"], rows, text_columns=1)
