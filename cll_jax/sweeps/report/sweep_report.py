"""Everything that is made from a sweep's results: a table in three formats, and plots."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cll_jax._base.files import write_text
from cll_jax.sweeps.records import Record, choose_rates, encoder_setting, group_by
from cll_jax.sweeps.report.comparison import Comparison, compare
from cll_jax.sweeps.report.comparison_formats import to_csv, to_latex, to_markdown
from cll_jax.sweeps.report.plots import accuracy_plot, save_figure

_FIGURE_WORDS = {
    "test_accuracy": "Test accuracy in % at the last epoch",
    "test_accuracy_last_tenth": "Test accuracy in %, averaged over the last tenth of the epochs",
}


def write_report(
    records: Sequence[Record], folder: Path, paper: str | None = None, all_rates: bool = False
) -> tuple[Comparison, str, list[str]]:
    """Writes the files; returns the table, its caption and the files' names.

    Each trial's learning rate is chosen by validation, unless `all_rates` keeps them apart.
    `paper` says whose figure to report and to compare with; by default, the runs' protocol.
    """
    chosen, ignore = (
        (list(records), ()) if all_rates else (choose_rates(records), ("learning_rate",))
    )
    exclusion = {paper or run["protocol"] for run in records if run["epochs"]} == {"exclusion"}
    figure = "test_accuracy_last_tenth" if exclusion else "test_accuracy"
    comparison = compare(chosen, figure, paper, ignore)
    caption = _caption(comparison, records, selected=len(chosen) < len(records))
    texts = {
        "table.md": to_markdown(comparison, caption),
        "table.tex": to_latex(comparison, caption),
        "table.csv": to_csv(comparison),
    }
    for name, text in texts.items():
        write_text(folder / name, text)
    plots = {"curves": accuracy_plot(chosen, "epoch", figure, ignore)}
    if len(group_by(chosen, ["noise_rate"])) > 1:
        plots["noise"] = accuracy_plot(chosen, "noise_rate", figure, ignore)
    for name, plot in plots.items():
        save_figure(plot, folder / name)
    return comparison, caption, [*texts, *(f"{name}.png" for name in plots)]


def _caption(comparison: Comparison, records: Sequence[Record], selected: bool) -> str:
    trials = {len(cell.runs) for cell in comparison.cells}
    trained = [run for run in records if run["epochs"]]
    rates, epochs = (_listed(run[name] for run in trained) for name in ("learning_rate", "epochs"))
    sentences = [
        "One trial." if trials == {1} else f"Mean ± deviation of {_listed(trials)} trials."
    ]
    if trained:
        sentences[:0] = [f"{_FIGURE_WORDS[comparison.figure]}.", f"Epochs: {epochs}."]
        sentences.append(
            f"Each trial's learning rate was chosen from {rates} on held-out complementary labels."
            if selected
            else f"Learning rate: {rates}."
        )
    else:
        sentences.insert(0, "Test accuracy in %.")
    if len(trained) < len(records):
        sentences.append(
            "Method auto chooses its own features and training, and learns from the labels of all "
            "the training rows."
        )
    if encoder_setting(records):
        sentences.append(
            "A pretrained encoder has learned from other data, so figures with one are not like "
            "for like with figures from scratch."
        )
    if sizes := [run["train_size"] for run in records if run["train_size"]]:
        sentences.append(f"Only the first {_listed(sizes)} training rows were used.")
    if any(cell.bold for cell in comparison.cells):
        tested = "" if trials == {1} else ", and those not worse by a paired t-test at 5%"
        contest = "data set and encoder" if encoder_setting(records) else "data set"
        sentences.append(f"Bold marks the best of a column for each {contest}{tested}.")
    if any(cell.published for cell in comparison.cells):
        sentences.append("In brackets is the published figure, from the paper's full protocol.")
    return " ".join(sentences)


def _listed(numbers: Iterable[float]) -> str:
    return ", ".join(f"{number:g}" for number in sorted(set(numbers)))
