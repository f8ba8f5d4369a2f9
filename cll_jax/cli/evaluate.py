"""`cll-jax evaluate`: the report on rows that the model was not trained on."""

from collections.abc import Sequence

from cll_jax._base.errors import InputError
from cll_jax.classifier.estimator import load
from cll_jax.classifier.figures import ClassScore
from cll_jax.cli.shared import console, own_data, report_page, runtime
from cll_jax.cli.shared.flags import Values
from cll_jax.labels.reading import read_labels


def main(values: Values) -> None:
    if values["label_column"] and values["known_column"]:
        raise InputError("Give --label_column or --known_column, not both.")
    values = values | {"known_column": values["known_column"] or values["label_column"]}
    if not own_data.has_labels(values):
        raise InputError(f"{own_data.WHERE_ARE_THE_LABELS}, or --label_column.")
    page = report_page.check_path(values)

    runtime.start_jax()
    classifier = load(values["model_file"], values["model"], values["encoder"], values["method"])
    table = own_data.open_table_for_model(values, classifier.columns_)
    frame = table.read()
    labels = read_labels(frame, classes=classifier.classes_, **own_data.label_arguments(values))
    with console.progress() as update:
        report = classifier.evaluate(frame, labels, on_embedding=update)

    print(report_page.as_printed(report, values, values["model_file"]))
    if report.class_scores:
        print()
        known, accuracy = report.known_accuracy, report.accuracy
        if known and accuracy and known.value != accuracy.value:
            print("These figures come from the rows with a known class, and the accuracy does not:")
        _print_class_scores(report.class_scores)
    if page:
        inputs = [column.name for column in classifier.columns_ if column.kind != "left out"]
        cells = report_page.shown_cells(frame, values, inputs)
        report_page.write(values, values["model_file"], report, table, cells)


def _print_class_scores(scores: Sequence[ClassScore]) -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.1%}"

    rows = [
        [console.printable(name), f"{rows:,}", percent(recall), percent(precision)]
        for name, rows, recall, precision in scores
    ]
    console.print_table(["class", "rows", "recall", "precision"], rows, text_columns=1)
