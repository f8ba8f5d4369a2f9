"""The data of the experiments: where its files are, and how each set is split."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from cll_jax._base.errors import InputError
from cll_jax.datasets import load_dataset
from cll_jax.inputs.column_kinds import LeftOutWarning

PAGE = "docs/results/data.md"
SPLITS = ("test", "dev")
TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_ENCODER = "facebook/dinov2-small"

# The true class is in the column `label`, except in these tables.
_CLASS_COLUMNS = {"penguins": "species", "penguins-raw": "Species"}
_NEWS_TRAINING_ROWS, _MOST_TABLE_ROWS = 5_700, 6_000
_FOLDS = 5


class Split(NamedTuple):
    """Rows to train on and rows to judge by. A table's rows keep their positions as its index."""

    x_train: Any
    y_train: np.ndarray
    x_test: Any
    y_test: np.ndarray
    classes: Sequence[Any]

    def training_on(self, rows: np.ndarray | slice) -> Self:
        """The split with only the training rows at these positions."""
        return self._replace(x_train=_take(self.x_train, rows), y_train=self.y_train[rows])

    def as_dataset(self) -> dict[str, Any]:
        """The split as `sweep` takes it."""
        return dict(zip(self._fields[:4], self[:4], strict=True))


@dataclasses.dataclass(frozen=True)
class Data:
    """Reads the data sets of one seed.

    Attributes:
        folder: holds the files that the manual lists.
        split: "test" judges by the test rows, and "dev" by a quarter of the training rows.
        seed: decides that quarter, the random splits, and whatever is simulated.
    """

    folder: Path | None
    split: str = "test"
    seed: int = 0

    def path(self, name: str) -> Path:
        if self.folder is None:
            raise InputError(f"Give --data_dir. {PAGE} lists the files that it must hold.")
        if not (path := Path(self.folder).expanduser() / name).is_file():
            raise InputError(f"{path} is missing. {PAGE} lists the files that are needed.")
        return path

    def csv(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.path(f"{name}.csv"))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self.path(f"{name}.npz")) as arrays:
            return dict(arrays)

    def table(self, name: str, folder: str = "tables") -> tuple[pd.DataFrame, np.ndarray]:
        """A table's inputs, and its classes as numbers from 0."""
        frame = made_up_rules() if name == "rules" else self.csv(f"{folder}/{name}")
        # Every split of a table would repeat which of its columns are left out.
        warnings.filterwarnings("ignore", category=LeftOutWarning)
        return frame, pd.factorize(frame.pop(_CLASS_COLUMNS.get(name, "label")), sort=True)[0]

    def images(self, name: str) -> Split:
        whole = load_dataset(name, self.folder)
        return self._judged(
            Split(
                whole.x_train, whole.y_train, whole.x_test, whole.y_test, range(whole.num_classes)
            )
        )

    def benchmark(self, name: str) -> str | dict[str, Any]:
        """A set of images as `sweep` takes it."""
        return name if self.split == "test" else self.images(name).as_dataset()

    def news(self) -> Split:
        """AG News, with the votes of its rules."""
        table = self.csv("rules/ag_news")
        return self._labelled(table[:_NEWS_TRAINING_ROWS], table[_NEWS_TRAINING_ROWS:])

    def published(self, stem: str) -> Split:
        """A data set that comes as a file of training rows and a file of test rows."""
        return self._labelled(self.csv(f"{stem}_train"), self.csv(f"{stem}_test"))

    def at_random(self, x: Any, y: np.ndarray) -> Split:
        """Three quarters to train on, which differ from seed to seed."""
        order = np.random.default_rng(self.seed).permutation(len(y))
        return self.at(x, y, *np.split(order, [len(y) * 3 // 4]))

    def fixed(self, x: pd.DataFrame, y: np.ndarray) -> Split:
        """At most 6,000 rows, the same for every seed, of which a quarter is for testing."""
        order = x.sample(frac=1, random_state=0).index.to_numpy()[:_MOST_TABLE_ROWS]
        test, train = np.split(order, [len(order) // 4])
        return self.at(x, y, train, test)

    def folds(self, x: Any, y: np.ndarray) -> list[Split]:
        folds = KFold(_FOLDS, shuffle=True, random_state=self.seed).split(y)
        return [self.at(x, y, train, test) for train, test in folds]

    def at(self, x: Any, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Split:
        """The split with the rows at these positions."""
        parts = _take(x, train), y[train], _take(x, test), y[test]
        return self._judged(Split(*parts, np.unique(y).tolist()))

    def _labelled(self, train: pd.DataFrame, test: pd.DataFrame) -> Split:
        x, x_test = (part.drop(columns="label") for part in (train, test))
        y, y_test = (part["label"].to_numpy() for part in (train, test))
        return self._judged(Split(x, y, x_test, y_test, sorted(set(y))))

    def _judged(self, split: Split) -> Split:
        if self.split == "test":
            return split
        rows = pd.Series(range(len(split.y_train)))
        quarter = rows.sample(frac=0.25, random_state=self.seed).to_numpy()
        held_out = split.training_on(quarter)
        rest = split.training_on(np.setdiff1d(rows, quarter))
        return rest._replace(x_test=held_out.x_train, y_test=held_out.y_train)


def made_up_rules(rows: int = 4000) -> pd.DataFrame:
    """Five classes that follow rules over five of ten categories; similar rows say little."""
    values = np.random.default_rng(0).integers(4, size=(10, rows))
    a, b, c, d, e = values[:5]
    frame = pd.DataFrame({f"c{i}": np.array(list("pqrs"))[codes] for i, codes in enumerate(values)})
    return frame.assign(label=np.select([(a == 0) & (b < 2), a == 0, c == d, e < 2], range(4), 4))


def not_labels(split: Split, rate: float, seed: int) -> np.ndarray:
    """One uniform label a row. A share `rate` of them is then changed to any other label."""
    generator, size, y = np.random.default_rng(seed), len(split.classes), split.y_train
    clean, change = generator.integers(1, size, (2, len(y)))
    return (y + clean + change * (generator.random(len(y)) < rate)) % size


def _take(x: Any, rows: np.ndarray | slice) -> Any:
    return getattr(x, "iloc", x)[rows]
