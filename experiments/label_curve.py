"""How many labels are needed: test accuracy of the default learner against their number.

Run it as `python -m experiments.label_curve`. Every label is simulated, and the data sets are
the two that come with scikit-learn.
"""

import functools
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn import datasets
from sklearn.model_selection import train_test_split

import cll_jax
from cll_jax._base.files import atomic_path
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.records import Record
from experiments.data import Split
from experiments.tables import markdown
from experiments.trials import Trial, complete, read_records

# The numbers of labels that are tried on each set.
BUDGETS = {"wine": (15, 30, 60, 120), "digits": (100, 300, 650, 1300, 2600, 5200)}
# Each kind of label, with its colour.
KINDS = {
    "true labels": "#000000",
    "yes/no answers": "#009E73",
    '"not" labels': "#0072B2",
    '"not" labels, noise 0.2': "#D55E00",
}


def draw_labels(
    kind: str, classes: np.ndarray, size: int, per_row: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An [n, K] mask of complementary labels, and [n] known classes with −1 for none."""
    truth = classes[:, None] == np.arange(size)
    if kind == "true labels":
        return np.zeros_like(truth), classes
    if kind == "yes/no answers":
        asked = generator.random(truth.shape).argsort(1) < per_row
        return asked & ~truth, np.where((asked & truth).any(1), classes, -1)
    noise = cll_jax.symmetric_noise(size, 0.2 if "noise" in kind else 0.0)
    key = generator.integers(2**32, size=2, dtype=np.uint32)
    transition = cll_jax.complementary_matrix(size) @ noise
    mask = cll_jax.sample_label_sets(key, classes, transition, per_row)  # type: ignore[arg-type]
    return np.asarray(mask), np.full(len(classes), -1)


def trials(name: str, seed: int) -> Iterator[Trial]:
    """One for each budget and kind. Past one label a row, rows get several."""
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.25, stratify=y, random_state=seed)
    split = Split(x, y, x_test, y_test, range(y.max() + 1))
    key = {"data": f"{name}, {len(split.classes)} classes", "seed": seed}
    for budget in BUDGETS[name]:
        per_row = math.ceil(budget / len(y))
        labelled = split.training_on(slice(budget // per_row))
        # A row has only one true label.
        for kind in (kind for kind in KINDS if kind != "true labels" or per_row == 1):
            measure = functools.partial(_measure, labelled, kind, per_row, seed)
            yield Trial(key | {"kind": kind, "labels": budget}, measure)


def _measure(split: Split, kind: str, per_row: int, seed: int) -> Record:
    generator = np.random.default_rng(seed)
    labels = draw_labels(kind, split.y_train, len(split.classes), per_row, generator)
    classifier = cll_jax.ComplementaryClassifier(split.classes, random_state=seed)
    report = classifier.fit(split.x_train, *labels).report_
    return {
        "accuracy": np.mean(classifier.predict(split.x_test) == split.y_test),
        "bound": report.accuracy_bound and [round(v, 4) for v in report.accuracy_bound],
        "learned": report.learned,
        "bias": report.bias is not None,
    }


def table(runs: pd.DataFrame) -> str:
    means = 100 * runs.pivot_table("accuracy", ["data", "labels"], "kind", sort=False)
    rows = (
        [name, f"{labels:,}", *("–" if np.isnan(mean) else f"{mean:.0f}" for mean in row)]
        for (name, labels), row in means.iterrows()
    )
    return markdown(["data", "labels", *means], rows)


def plot(runs: pd.DataFrame) -> Figure:
    """The mean over seeds, in a band from the worst to the best."""
    figure = Figure((8.4, 3.6), layout="constrained")
    panels = runs.groupby("data", sort=False)
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (name, panel) in zip(grid, panels, strict=True):
        for kind, colour in KINDS.items():
            percent = 100 * panel[panel.kind == kind].groupby("labels").accuracy.describe()
            axes.plot(percent["mean"], "o-", color=colour, label=kind, markersize=4)
            axes.fill_between(percent.index, percent["min"], percent["max"], fc=colour, alpha=0.12)
        axes.set(title=name, xscale="log", xlabel="labels or answers", ylim=(0, 102))
        axes.set_xticks(panel.labels.unique(), map(str, panel.labels.unique()))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    grid[0].set_ylabel("test accuracy (%)")
    grid[0].legend(frameon=False, loc="lower right")
    return figure


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.label_curve [flags]", __doc__.splitlines()[0])
    flags.add("seeds", "How many splits and draws of labels.", 3, int)
    flags.add(
        "out",
        "The file of results. Runs that it holds are not repeated.",
        "experiments/results/label_curve.json",
    )
    flags.add("figure", "The picture.", "docs/figures/label_curve.png")
    values = flags.parse(arguments)
    runtime.start_jax()
    out = Path(values["out"]).expanduser()
    with console.progress() as update:
        for seed in range(values["seeds"]):
            for name in BUDGETS:
                update(seed / values["seeds"], name)
                complete(out, trials(name, seed))
    runs = pd.DataFrame(read_records(out))
    with atomic_path(Path(values["figure"])) as temporary:
        plot(runs).savefig(temporary, dpi=130)
    print(table(runs))
    bounded = runs[runs.bound.notna()]
    held = sum(run.bound[1] <= run.accuracy for run in bounded.itertuples())
    print(f"The interval's low end was at most the test accuracy in {held} of {len(bounded)} runs.")
    print(f"Bias, of which there was none, was reported in {bounded.bias.sum()}.")


if __name__ == "__main__":
    sys.exit(guarded(main, None))
