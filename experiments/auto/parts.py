"""What each of `auto`'s candidates adds: its test accuracy without that one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cll_jax import auto, complementary_matrix
from cll_jax._base.progress import quietly
from cll_jax.auto.candidates import CANDIDATES
from cll_jax.datasets import load_dataset
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.preprocessing import as_inputs, fit_preprocessor
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions
from cll_jax.training.choices import Choices
from experiments.auto import sources
from experiments.auto.accuracy import Records
from experiments.auto.public_tables import ELEVEN, fixed_split, not_labels, spoiled_pendigits
from experiments.label_sources.cases import CASES
from experiments.label_sources.data import Data

_WALKS = ("pooled", "ridge", "vote")
_ON_TABLES = (*_WALKS, "trees", "relevant")
_ON_TRUE_LABELS = (*_ON_TABLES, "linear", "spread")
_REAL_LABELS = {"music": "Music, a crowd", "lost": "Lost, candidate sets"}


def parts(folder: Path, seeds: Sequence[int]) -> Records:
    """Each candidate is left out wherever it applies."""
    for seed in seeds:
        for name in ELEVEN:
            data = fixed_split(*sources.table(folder, name))
            yield from _without("tables, sym 0.2", data, _noisy(data, 0.2, seed), seed, _ON_TABLES)
            few = _few_known(data, seed, share=0.05)
            yield from _without("tables, 5% true", data, few, seed, _ON_TRUE_LABELS)
        data = spoiled_pendigits(folder, "50 columns of noise", seed)
        yield from _without("50 columns of noise", data, _noisy(data, 0, seed), seed, _ON_TABLES)
        data = fixed_split(*sources.table(folder, "pendigits"))
        few = _few_known(data, seed, share=0.01)
        yield from _without("pendigits, 1% true", data, few, seed, _ON_TRUE_LABELS)
        data = fixed_split(*sources.news(folder))
        words = {"kinds": ColumnKinds(text_column="text"), "encoder": "tfidf"}
        yield from _without("AG News, TF-IDF", data, _noisy(data, 0, seed), seed, _WALKS, **words)
        whole = load_dataset("fashion_mnist", folder)
        data = vars(whole) | {"classes": whole.num_classes}
        yield from _without("Fashion-MNIST, sym 0.6", data, _noisy(data, 0.6, seed), seed, _WALKS)
        yield from _on_real_labels(folder, seed)


def _on_real_labels(folder: Path, seed: int) -> Records:
    for name, case in _REAL_LABELS.items():
        for trial in CASES[name].trials(Data(folder, "dev", seed)):
            classes = list(trial.labels.classes)
            data = {"x_train": trial.x, "x_test": trial.x_test, "classes": len(classes)}
            data["y_test"] = np.array([classes.index(each) for each in trial.y_test])
            yield from _without(case, data, trial.labels, seed, _ON_TRUE_LABELS)


def _noisy(data: dict[str, Any], rate: float, seed: int) -> Labels:
    size = data["classes"]
    return Labels.from_counts(np.arange(size), np.eye(size)[not_labels(data, rate, seed)])


def _few_known(data: dict[str, Any], seed: int, share: float) -> Labels:
    y, size = data["y_train"], data["classes"]
    known = np.where(np.random.default_rng(seed).random(len(y)) < share, y, -1)
    return Labels.from_counts(np.arange(size), np.zeros((len(y), size)), known)


def _without(
    case: str, data: dict[str, Any], labels: Labels, seed: int, names: Sequence[str], **reading: Any
) -> Records:
    preprocessor, inputs = fit_preprocessor(as_inputs(data["x_train"]), **reading)
    test = preprocessor.transform(as_inputs(data["x_test"]))
    choices = Choices(Assumptions.of(complementary_matrix(data["classes"])), seed)
    for name in ("nothing", *names):
        learner = auto.Learner(inputs, candidates=[c for c in CANDIDATES if c.name != name])
        student = learner.learn(labels, choices, quietly).predictor
        right = student.log_probabilities(test).argmax(1) == data["y_test"]
        yield {"data": case, "without": name, "seed": seed, "accuracy": right.mean()}
