"""Playing a whole labelling job on rows whose classes are known."""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax.classifier.fitted import Inputs
from cll_jax.inputs.preprocessing import as_inputs
from cll_jax.labels.arrays import as_labels, check_length
from cll_jax.labels.sheets import FIELDS
from cll_jax.labels.statements import Labels, of_origin
from cll_jax.questions.questioner import Questioner
from cll_jax.questions.rounds import INFORMATIVE, RANDOM
from cll_jax.simulation.simulator import LabelSettings, Simulator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HELD_OUT_SHARE = 0.2
_DEFAULT_ROUNDS = 10
# Each curve's column, with its name in a plot and its colour.
_CURVES = {
    "chosen": ("chosen questions", "#0072B2"),
    "random": ("random questions", "#D55E00"),
    "full": ("full labels", "#666666"),
}


@dataclasses.dataclass(frozen=True)
class Simulation:
    """What a simulated labelling job gave.

    Attributes:
        accuracy: A line for each round, indexed by the number of questions so far. It has the
            accuracy from `chosen` questions, from `random` ones, and from as many `full` labels.
        sheet: The chosen questions with their answers, as `read_labels` takes them.
        held_out: The positions of the rows that accuracy was measured on. None was asked about.
    """

    accuracy: pd.DataFrame
    sheet: pd.DataFrame
    held_out: np.ndarray

    def plot(self) -> "Figure":
        """The three curves of accuracy against the number of questions."""
        from matplotlib.figure import Figure

        figure = Figure((6.4, 4), layout="constrained")
        axes = figure.subplots()
        for column, (name, colour) in _CURVES.items():
            style = "--" if column == "full" else "-"
            percent = 100 * self.accuracy[column]
            axes.plot(percent, linestyle=style, marker="o", markersize=4, color=colour, label=name)
        axes.set(xlabel="questions, or labels", xlim=(0, None), ylim=(0, 102))
        axes.set_ylabel(f"accuracy on {len(self.held_out):,} held-out rows (%)")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        figure.legend(loc="outside upper center", ncols=len(_CURVES), frameon=False)
        return figure


def simulate_questions(
    X: Inputs,
    y: Collection[object],
    questions: int = 1000,
    *,
    per_round: int | None = None,
    noise_rate: float = 0.0,
    annotators: Sequence[float] | None = None,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Simulation:
    """Plays rounds of chosen questions, as `cll-jax simulate --questions` does.

    A fifth of the rows are never asked about, and measure the `Questioner`'s quick model after each
    round. The same model also learns from random questions, and from the true classes of random
    rows. Every question counts, audits too.

    Args:
        X: The rows, without their classes, as the classifier takes them.
        y: The true class of each row. A row with None is neither asked about nor measured.
        questions: How many to ask in all.
        per_round: How many to ask between two fits. The default is a tenth of them.
        noise_rate: The share of the answers that are flipped. Full labels are never wrong.
        annotators: Each annotator's share of flipped answers, in place of `noise_rate`.
        seed: Decides the held-out rows, the questions and the mistakes.
        on_progress: Is called with the share of the work that is done.
        **settings: Arguments of `Questioner`, such as `text_column` or `class_descriptions`.

    Returns:
        The `accuracy` after each round, the `sheet` of chosen questions, and a `plot()`.

    Examples:
        >>> import cll_jax
        >>> from sklearn.datasets import load_iris
        >>> job = cll_jax.simulate_questions(*load_iris(return_X_y=True), 40, per_round=20)
        >>> job.accuracy.index.tolist(), job.accuracy.columns.tolist()
        ([20, 40], ['chosen', 'random', 'full'])
    """
    total = checks.COUNT("questions", questions)
    per_round = math.ceil(total / _DEFAULT_ROUNDS) if per_round is None else per_round
    step = checks.COUNT("per_round", per_round)
    budgets = [*range(step, total, step), total]
    noise = LabelSettings(noise_rate=noise_rate, annotators=annotators, seed=seed).checked(
        ["answers"]
    )
    x, truth = as_inputs(X), as_labels(len(y), None, y)
    check_length("y", len(truth), x.shape[0])

    generator = np.random.default_rng(noise.seed)
    rows = generator.permutation(np.flatnonzero(truth.known >= 0))
    held_out, open_rows = np.split(rows, [int(_HELD_OUT_SHARE * len(rows))])
    if not len(held_out):
        raise InputError(
            f"Simulating questions needs at least 5 rows with a class, got {len(rows)}."
        )
    is_open = np.isin(np.arange(len(truth)), open_rows)
    unlabelled = dataclasses.replace(of_origin(truth), weights=is_open.astype(float))
    questioner = Questioner(x, labels=unlabelled, random_state=noise.seed, **settings)
    simulator = Simulator(truth, questioner.ids, noise)
    report = on_progress or (lambda share: None)

    def accuracy(predictions: np.ndarray) -> float:
        return float(np.mean(predictions[held_out] == truth.classes[truth.known[held_out]]))

    def play(choose: str, done: float) -> tuple[list[float], pd.DataFrame]:
        """The accuracy after each round, and the whole sheet. The questioner ends as it began."""
        accuracies, sheets = [], []
        for budget, count in zip(budgets, np.diff([0, *budgets]), strict=True):
            asked = questioner.ask(count, choose)
            labels = pd.Index(truth.classes).get_indexer(asked["class"])
            sheet = simulator.answer(asked.index.to_numpy(), labels, generator)
            kept = [name for name in FIELDS if name in asked and name not in sheet]
            sheets.append(sheet.assign(**{name: asked[name].to_numpy() for name in kept}))
            questioner.tell(sheets[-1])
            accuracies.append(accuracy(questioner.predict()))
            report((done + budget / total) / len(_CURVES))
        whole = pd.concat(sheets, ignore_index=True)
        questioner.forget(whole[::-1])
        questioner.release(whole)
        return accuracies, whole

    (chosen, sheet), (random, _), full = play(INFORMATIVE, 0), play(RANDOM, 1), []
    for budget in budgets:
        full.append(accuracy(questioner._predict_from(_classes_of(open_rows[:budget], truth))))
        report((2 + budget / total) / len(_CURVES))
    curves = dict(zip(_CURVES, (chosen, random, full), strict=True))
    return Simulation(pd.DataFrame(curves, pd.Index(budgets, name="questions")), sheet, held_out)


def _classes_of(rows: np.ndarray, truth: Labels) -> Labels:
    """The labels in which only these rows have their true class."""
    said = truth.statements
    return dataclasses.replace(truth, statements=said.where(np.isin(said.row, rows)))
