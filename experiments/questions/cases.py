"""The data sets, the simulated annotators and the numbers of questions that are compared."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.shared import TEXT_ENCODER, existing

PAGE = "docs/results/questions.md"
_IMAGE_ENCODER = "facebook/dinov2-small"
_TABLE_ROWS, _TEST_ROWS = 8000, 4000
_PICTURES, _TEST_PICTURES = 10_000, 2000


@dataclasses.dataclass(frozen=True)
class Data:
    """Rows to ask about, and rows to test on.

    Attributes:
        believed: The class that the annotator takes each training row for.
        inputs: The arguments that say how to read the rows.
    """

    x: Any
    y: np.ndarray
    x_test: Any
    y_test: np.ndarray
    believed: np.ndarray
    inputs: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Case:
    """One line of the comparison for each of the `budgets`.

    Attributes:
        load: Gives the data, from their folder and the seed.
        miss: The share of "yes" answers that are flipped.
        false_yes: The share of "no" answers that are flipped.
    """

    title: str
    load: Callable[[Path, int], Data]
    per_round: int
    budgets: tuple[int, ...]
    miss: float = 0.0
    false_yes: float = 0.0


def _texts(name: str, has_names: bool = True) -> Callable[[Path, int], Data]:
    def load(folder: Path, seed: int) -> Data:
        train, test = (
            pd.read_csv(existing(folder / "text" / f"{name}_{part}.csv", PAGE))
            for part in ("train", "test")
        )
        # The files are sorted by class, and the order also decides which rows are audited.
        generator = np.random.default_rng(seed)
        train = train.iloc[generator.permutation(len(train))]
        names = np.unique(train["label"])
        codes = [f"c{number}" for number in generator.permutation(len(names))]
        renamed = dict(zip(names, names if has_names else codes, strict=True))
        y, y_test = (part["label"].map(renamed).to_numpy(str) for part in (train, test))
        inputs = {"text_column": "text", "encoder": TEXT_ENCODER}
        return Data(train[["text"]], y, test[["text"]], y_test, y, inputs)

    return load


def _table(name: str) -> Callable[[Path, int], Data]:
    def load(folder: Path, seed: int) -> Data:
        frame = pd.read_csv(existing(folder / "tables" / f"{name}.csv", PAGE))
        y = frame.pop("label").to_numpy(str)
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = order[:_TABLE_ROWS], order[_TABLE_ROWS:][:_TEST_ROWS]
        return Data(frame.iloc[train], y[train], frame.iloc[test], y[test], y[train])

    return load


def _cifar(folder: Path, seed: int) -> Data:
    """Each picture is answered by the first of the three people who labelled it for CIFAR-10N."""
    data = np.load(existing(folder / "cifar10.npz", PAGE))
    believed = np.load(existing(folder / "crowd" / "cifar10n.npz", PAGE))["labels"][:, 0]
    rows = np.random.default_rng(seed).permutation(_PICTURES)
    test = data["x_test"][:_TEST_PICTURES], data["y_test"][:_TEST_PICTURES]
    inputs = {"encoder": _IMAGE_ENCODER}
    return Data(data["x_train"][rows], data["y_train"][rows], *test, believed[rows], inputs)


CASES = {
    "banking77": Case("Banking77", _texts("banking77"), 250, (1000, 3000)),
    "noisy": Case("Banking77, noisy answers", _texts("banking77"), 250, (3000,), 0.1, 0.025),
    "codes": Case("Banking77, codes for names", _texts("banking77", False), 250, (3000,)),
    "hwu64": Case("HWU64", _texts("hwu64"), 250, (1000, 3000)),
    "pendigits": Case("pendigits", _table("pendigits"), 100, (300, 1000)),
    "letter": Case("letter", _table("letter"), 250, (1000, 3000)),
    "cifar10n": Case("CIFAR-10N", _cifar, 100, (1000,)),
}
