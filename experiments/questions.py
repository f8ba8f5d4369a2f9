"""What chosen questions reach, beside random ones and true labels."""

import dataclasses
import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.svm import SVC

import cll_jax
from cll_jax._base import checks
from cll_jax.cli.main import guarded
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.sweeps.records import Record
from experiments.data import IMAGE_ENCODER, TEXT_ENCODER, Data, Split
from experiments.tables import markdown, spread
from experiments.trials import Part, Results, Trial, part_flags, run_parts

KINDS = ("informative", "random", "true")

_TABLE_ROWS, _TEST_ROWS = 8000, 4000
_PICTURES, _TEST_PICTURES = 10_000, 2000


class Unlabelled(NamedTuple):
    """Rows to ask about.

    Attributes:
        believed: the class that the annotator takes each training row for.
        reading: the classifier's arguments that say how to read the rows.
    """

    split: Split
    believed: np.ndarray
    reading: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class LabellingJob:
    """One line of the table for each of the `budgets`.

    Attributes:
        miss: the share of "yes" answers that are flipped.
        false_yes: the share of "no" answers that are flipped.
    """

    title: str
    load: Callable[[Data], Unlabelled]
    per_round: int
    budgets: tuple[int, ...]
    miss: float = 0.0
    false_yes: float = 0.0

    def trials(self, data: Data, kinds: Sequence[str]) -> Iterator[Trial]:
        rows = self.load(data)
        for kind in kinds:
            played = _SimulatedJob(self, rows, kind, data.seed)
            measure = functools.partial(_true_labels, rows) if kind == "true" else played.until
            for budget in self.budgets:
                yield Trial({"kind": kind, "questions": budget}, functools.partial(measure, budget))


def _texts(data: Data, name: str, has_names: bool = True) -> Unlabelled:
    split, generator = data.published(f"text/{name}"), np.random.default_rng(data.seed)
    # The files are sorted by class, and the order also decides which rows are audited.
    split = split.training_on(generator.permutation(len(split.y_train)))
    codes = [f"c{number}" for number in generator.permutation(len(split.classes))]
    names = np.array(split.classes if has_names else codes)
    y, y_test = (names[np.searchsorted(split.classes, y)] for y in (split.y_train, split.y_test))
    split = Split(split.x_train[["text"]], y, split.x_test[["text"]], y_test, sorted(names))
    return Unlabelled(split, y, {"text_column": "text", "encoder": TEXT_ENCODER})


def _table(data: Data, name: str) -> Unlabelled:
    frame = data.csv(f"tables/{name}")
    y = frame.pop("label").to_numpy(str)
    order = np.random.default_rng(data.seed).permutation(len(y))
    split = data.at(frame, y, order[:_TABLE_ROWS], order[_TABLE_ROWS:][:_TEST_ROWS])
    return Unlabelled(split, split.y_train, {})


def _cifar(data: Data) -> Unlabelled:
    """Each picture is answered by the first of the three people who labelled it for CIFAR-10N."""
    whole, believed = Data(data.folder).images("cifar10"), data.arrays("crowd/cifar10n")["labels"]
    rows = np.random.default_rng(data.seed).permutation(_PICTURES)
    x = np.concatenate([whole.x_train[:_PICTURES], whole.x_test[:_TEST_PICTURES]])
    y = np.concatenate([whole.y_train[:_PICTURES], whole.y_test[:_TEST_PICTURES]])
    # Splitting the positions keeps each picture with its annotator's class, in either split.
    split = data.at(np.arange(len(y)), y, rows, np.arange(_PICTURES, len(y)))
    pictures = split._replace(x_train=x[split.x_train], x_test=x[split.x_test])
    return Unlabelled(pictures, believed[split.x_train, 0], {"encoder": IMAGE_ENCODER})


_BANKING = functools.partial(_texts, name="banking77")
CASES = {
    "banking77": LabellingJob("Banking77", _BANKING, 250, (1000, 3000)),
    "noisy": LabellingJob("Banking77, noisy answers", _BANKING, 250, (3000,), 0.1, 0.025),
    "codes": LabellingJob(
        "Banking77, codes for names", functools.partial(_BANKING, has_names=False), 250, (3000,)
    ),
    "hwu64": LabellingJob("HWU64", functools.partial(_texts, name="hwu64"), 250, (1000, 3000)),
    "pendigits": LabellingJob(
        "pendigits", functools.partial(_table, name="pendigits"), 100, (300, 1000)
    ),
    "letter": LabellingJob("letter", functools.partial(_table, name="letter"), 250, (1000, 3000)),
    "cifar10n": LabellingJob("CIFAR-10N", _cifar, 100, (1000,)),
}


class _SimulatedJob:
    """A labelling job with a simulated annotator, which goes on from one budget to the next."""

    def __init__(self, case: LabellingJob, rows: Unlabelled, choose: str, seed: int) -> None:
        self._case, self._rows, self._choose, self._seed = case, rows, choose, seed
        self._generator = np.random.default_rng(seed)
        self._sheets: list[pd.DataFrame] = []

    @functools.cached_property
    def _questioner(self) -> cll_jax.Questioner:
        split, _, reading = self._rows
        return cll_jax.Questioner(split.x_train, split.classes, random_state=self._seed, **reading)

    def until(self, budget: int) -> Record:
        """Asks up to this many questions, and judges the classifier that is fitted to them."""
        case, (split, believed, reading), questioner = self._case, self._rows, self._questioner
        seconds = 0.0
        while (left := budget - sum(map(len, self._sheets))) > 0:
            start = time.process_time()
            sheet = questioner.ask(min(case.per_round, left), self._choose)
            seconds = time.process_time() - start
            is_right = sheet["class"].to_numpy() == believed[sheet.index]
            chance_of_yes = np.where(is_right, 1 - case.miss, case.false_yes)
            answers = np.where(self._generator.random(len(sheet)) < chance_of_yes, "yes", "no")
            self._sheets.append(sheet.assign(answer=answers, annotator="simulated"))
            questioner.tell(self._sheets[-1])
        labels = cll_jax.read_labels(split.x_train, answers=self._sheets, classes=split.classes)
        classifier = cll_jax.ComplementaryClassifier(random_state=self._seed, **reading)
        predictions = classifier.fit(split.x_train, labels).predict(split.x_test)
        asked, audited = pd.concat(self._sheets), questioner.progress.accuracy
        return {
            "accuracy": np.mean(predictions == split.y_test),
            "audited": audited and audited.value,
            "yes": np.mean(asked["answer"] == "yes"),
            "repeats": int(asked.duplicated(["id", "class"]).sum()),
            "round_seconds": seconds,
        }


def _true_labels(rows: Unlabelled, budget: int) -> Record:
    """A support vector machine on the same inputs, given the true classes of random rows."""
    split, _, reading = rows
    kinds = ColumnKinds(text_column=reading.get("text_column"))
    preprocessor, inputs = fit_preprocessor(split.x_train, kinds, encoder=reading.get("encoder"))
    test = preprocessor.transform(split.x_test)[np.arange(len(split.y_test))]
    machine = SVC(C=10).fit(inputs[np.arange(budget)], split.y_train[:budget])
    return {"accuracy": machine.score(test, split.y_test)}


def table(results: Results) -> str:
    """Test accuracy for each data set and number of questions, with a column for each kind."""
    rows = []
    for name in (name for name in CASES if name in results):
        for budget, runs in results[name].groupby("questions"):
            cells = (spread(runs["accuracy"][runs["kind"] == kind]) for kind in KINDS)
            rows.append([CASES[name].title, f"{budget:,}", *cells])
    return markdown(["data", "questions", "chosen", "random", "as many true labels"], rows)


def main(arguments: Sequence[str]) -> None:
    flags = part_flags("questions", __doc__, CASES, "cases")
    flags.add("kinds", "Which labels to compare.", ",".join(KINDS))
    values = flags.parse(arguments)
    kinds = [checks.choice(KINDS)("kind", kind) for kind in values["kinds"].split(",")]
    parts = {name: Part(functools.partial(c.trials, kinds=kinds)) for name, c in CASES.items()}
    print(table(run_parts(parts, values, "cases")))


if __name__ == "__main__":
    sys.exit(guarded(main, None))
