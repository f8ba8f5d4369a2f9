"""`cll-jax evaluate`: the report on rows that the model was not trained on."""

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed
from cll_jax.classifier.estimator import load
from cll_jax.cli.shared import console, own_data, report_page, runtime
from cll_jax.cli.shared.flags import Values
from cll_jax.labels.class_changes import ClassMap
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
    class_map = ClassMap(values["class_map"] or None)
    if renamed := [name for name in classifier.classes_.tolist() if class_map(name) != name]:
        raise InputError(
            f"The model predicts {listed(renamed)}, which --class_map replaces. Fit it again with "
            "that map, or evaluate it without."
        )
    table = own_data.open_table_for_model(values, classifier.columns_)
    frame = table.read()
    labels = read_labels(frame, classes=classifier.classes_, **own_data.label_arguments(values))
    with console.progress() as update:
        report = classifier.evaluate(frame, labels, on_embedding=update)

    print(report_page.as_printed(report, values, values["model_file"], all_classes=True))
    if page:
        inputs = [column.name for column in classifier.columns_ if column.kind != "left out"]
        cells = report_page.shown_cells(frame, values, inputs)
        report_page.write(values, values["model_file"], report, table, cells)
