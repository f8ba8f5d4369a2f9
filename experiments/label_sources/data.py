"""The data sets, each parted into rows to train on and rows to judge by."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from experiments.shared import existing

PAGE = "docs/results/label-sources.md"
SPLITS = ("test", "dev")
_NEWS_TRAINING_ROWS = 5700
_FOLDS = 5


class Parts(NamedTuple):
    """Two tables with the true class in `label`. Each row keeps its position in its file."""

    train: pd.DataFrame
    held_out: pd.DataFrame

    @property
    def classes(self) -> list[str]:
        return sorted(self.train.label.unique())


@dataclasses.dataclass(frozen=True)
class Data:
    """Reads the data sets of one run.

    Attributes:
        folder: holds the files that the manual's page lists.
        split: "test" judges by the test rows, and "dev" by a quarter of the training rows.
        seed: decides that quarter, the folds, and whatever is simulated.
    """

    folder: Path
    split: str = "test"
    seed: int = 0

    def news(self) -> Parts:
        table = self.table("rules/ag_news.csv")
        return self._parts(table[:_NEWS_TRAINING_ROWS], table[_NEWS_TRAINING_ROWS:])

    def published(self, stem: str) -> Parts:
        """A data set that comes as a file of training rows and a file of test rows."""
        return self._parts(self.table(f"{stem}_train.csv"), self.table(f"{stem}_test.csv"))

    def folds(self, table: pd.DataFrame) -> list[Parts]:
        """The five ways to part a data set that has no test rows of its own."""
        folds = KFold(_FOLDS, shuffle=True, random_state=self.seed).split(table)
        return [self._parts(table.iloc[train], table.iloc[test]) for train, test in folds]

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(existing(self.folder / name, PAGE))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(existing(self.folder / name, PAGE)) as arrays:
            return dict(arrays)

    def _parts(self, train: pd.DataFrame, test: pd.DataFrame) -> Parts:
        if self.split == "test":
            return Parts(train, test)
        quarter = train.sample(frac=0.25, random_state=self.seed)
        return Parts(train.drop(quarter.index), quarter)
