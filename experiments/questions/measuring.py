"""Playing a labelling job, and scoring on test rows the classifier that is fitted to its sheets."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.svm import SVC

import cll_jax
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.sweeps.records import Record
from experiments.questions.cases import Case, Data

TRUE_LABELS = "true"
KINDS = ("informative", "random", TRUE_LABELS)


def measure(
    case: Case, data: Data, kind: str, budgets: Sequence[int], seed: int
) -> Iterator[Record]:
    """A record for each budget."""
    if kind == TRUE_LABELS:
        return _true_labels(data, budgets)
    return _questions(case, data, kind, budgets, seed)


def _questions(
    case: Case, data: Data, choose: str, budgets: Sequence[int], seed: int
) -> Iterator[Record]:
    classes, generator = np.unique(data.y), np.random.default_rng(seed)
    questioner = cll_jax.Questioner(data.x, classes, random_state=seed, **data.inputs)
    sheets: list[pd.DataFrame] = []
    seconds = []
    for budget in budgets:
        while (left := budget - sum(map(len, sheets))) > 0:
            start = time.process_time()
            sheet = questioner.ask(min(case.per_round, left), choose)
            seconds.append(time.process_time() - start)
            is_right = sheet["class"].to_numpy() == data.believed[sheet.index]
            yes = generator.random(len(sheet)) < np.where(is_right, 1 - case.miss, case.false_yes)
            sheets.append(sheet.assign(answer=np.where(yes, "yes", "no"), annotator="simulated"))
            questioner.tell(sheets[-1])
        labels = cll_jax.read_labels(data.x, answers=sheets, classes=classes)
        classifier = cll_jax.ComplementaryClassifier(random_state=seed, **data.inputs)
        predictions = classifier.fit(data.x, labels).predict(data.x_test)
        asked, audited = pd.concat(sheets), questioner.progress.accuracy
        yield {
            "questions": budget,
            "accuracy": np.mean(predictions == data.y_test),
            "audited": audited and audited.value,
            "yes": np.mean(asked["answer"] == "yes"),
            "repeats": int(asked.duplicated(["id", "class"]).sum()),
            "round_seconds": seconds[-1],
        }


def _true_labels(data: Data, budgets: Sequence[int]) -> Iterator[Record]:
    """A support vector machine on the same inputs, given the true classes of random rows."""
    kinds = ColumnKinds(text_column=data.inputs.get("text_column"))
    preprocessor, inputs = fit_preprocessor(data.x, kinds, encoder=data.inputs.get("encoder"))
    test = preprocessor.transform(data.x_test)[np.arange(len(data.y_test))]
    for budget in budgets:
        machine = SVC(C=10).fit(inputs[np.arange(budget)], data.y[:budget])
        yield {"questions": budget, "accuracy": machine.score(test, data.y_test)}
