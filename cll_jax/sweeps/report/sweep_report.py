"""Everything that is made from a sweep's results: a table in three formats, and plots."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cll_jax._base.files import write_text
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.report.comparison import SIGNIFICANCE, compare, to_csv, to_latex, to_markdown
from cll_jax.sweeps.report.grouping import (
    at_best_epoch,
    choose_rates,
    encoder_setting,
    has_epochs,
    varies,
)
from cll_jax.sweeps.report.plots import accuracy_plot, save_figure

_FIGURE_WORDS = {
    "test_accuracy": "Test accuracy in % at the last epoch",
    "test_accuracy_last_tenth": "Test accuracy in %, averaged over the last tenth of the epochs",
}
_BEST_EPOCH_WORDS = "Test accuracy in % at the epoch that was best on held-out complementary labels"


class SweepReport:
    """The comparison of some runs, with its caption and its plots.

    Args:
        records: The runs.
        paper: Whose figure to report and to compare with. By default, that of the runs' protocol.
        all_rates: Keep the learning rates apart, in place of choosing each trial's by validation.
        choose_by: The validation figure that chooses, of `CRITERIA`. By default, the protocol's.
        best_epoch: Report each run at the epoch that this figure chooses, in place of the last.
    """

    def __init__(
        self,
        records: Sequence[Record],
        paper: str | None = None,
        all_rates: bool = False,
        choose_by: str | None = None,
        best_epoch: bool = False,
    ) -> None:
        if best_epoch:
            records = [at_best_epoch(run, choose_by) for run in records]
        self._records, self._choose_by = records, choose_by
        self._chosen = records if all_rates else choose_rates(records, choose_by)
        # The trials of a cell may each have chosen another rate.
        self._ignored = [] if all_rates else ["learning_rate"]
        papers = {paper or run["protocol"] for run in records if has_epochs(run)}
        averages = papers == {"exclusion"} and not best_epoch
        self._figure = "test_accuracy_last_tenth" if averages else "test_accuracy"
        self._measured = _BEST_EPOCH_WORDS if best_epoch else _FIGURE_WORDS[self._figure]
        self.comparison = compare(self._chosen, self._figure, paper, self._ignored)

    def write(self, folder: Path) -> list[str]:
        """Writes the tables and the plots, and returns their names."""
        caption = self.caption(marker="Bold")
        tables = {
            "table.md": to_markdown(self.comparison, caption),
            "table.tex": to_latex(self.comparison, caption),
            "table.csv": to_csv(self.comparison),
        }
        for name, text in tables.items():
            write_text(folder / name, text)
        axes = {"curves": "epoch"}
        if varies(self._chosen, "noise_rate"):
            axes["noise"] = "noise_rate"
        for name, x in axes.items():
            save_figure(accuracy_plot(self._chosen, x, self._figure, self._ignored), folder / name)
        return [*tables, *(f"{name}.png" for name in axes)]

    def caption(self, marker: str) -> str:
        """What the table shows. `marker` is the word for how its best cells are set."""
        cells = self.comparison.cells
        trials = {len(cell.runs) for cell in cells}
        sentences = [*self._method_sentences(trials), *_caveats(self._records)]
        if any(cell.bold for cell in cells):
            contest = "data set and encoder" if encoder_setting(self._records) else "data set"
            tested = f", and those not worse by a paired t-test at {SIGNIFICANCE:.0%}"
            ending = "" if trials == {1} else tested
            sentences.append(f"{marker} marks the best of a column for each {contest}{ending}.")
        if any(cell.published for cell in cells):
            sentences.append("In brackets is the published figure, from the paper's full protocol.")
        return " ".join(sentences)

    def _method_sentences(self, trials: set[int]) -> list[str]:
        """What was measured, how often, and after what training."""
        spread = "One trial." if trials == {1} else f"Mean ± deviation of {_listed(trials)} trials."
        by_epochs = [run for run in self._records if has_epochs(run)]
        if not by_epochs:
            return ["Test accuracy in %.", spread]
        epochs = _listed(run["epochs"] for run in by_epochs)
        rates = _listed(run["learning_rate"] for run in by_epochs if run["learning_rate"])
        rate_choice = f"Learning rate: {rates or 'that of the optimiser or its schedule'}."
        if len(self._chosen) < len(self._records):
            rule = f", by validation_{self._choose_by}" if self._choose_by else ""
            rate_choice = (
                f"Each trial's learning rate was chosen from {rates} on held-out complementary "
                f"labels{rule}."
            )
        return [f"{self._measured}.", f"Epochs: {epochs}.", spread, rate_choice]


def _caveats(records: Sequence[Record]) -> list[str]:
    """Why some of the figures are not like for like."""
    sentences = []
    auto_versions = {run["auto_version"] for run in records if "auto_version" in run}
    if auto_versions:
        sentences.append(
            "Method auto chooses its own features and training, and learns from the labels of all "
            "the training rows."
        )
    if len(auto_versions) > 1:
        sentences.append(f"Its versions {_listed(auto_versions)} are kept apart.")
    elif auto_versions:
        sentences.append(f"Its version was {_listed(auto_versions)}.")
    if encoder_setting(records):
        sentences.append(
            "A pretrained encoder has learned from other data, so figures with one are not like "
            "for like with figures from scratch."
        )
    if any(run.get("assume") == "measured" for run in records):
        sentences.append(
            "A matrix that is assumed as measured was counted from the true classes of the "
            "training rows, so those runs saw true labels."
        )
    if sizes := [run["train_size"] for run in records if run["train_size"]]:
        sentences.append(f"Only the first {_listed(sizes)} training rows were used.")
    return sentences


def _listed(numbers: Iterable[float]) -> str:
    return ", ".join(f"{number:g}" for number in sorted(set(numbers)))
