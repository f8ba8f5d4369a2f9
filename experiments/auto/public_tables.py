"""`auto` on eleven public tables, and on a twelfth whose columns are spoiled in several ways."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cll_jax
from experiments.auto import sources
from experiments.auto.accuracy import Records, judged

ELEVEN = (
    *("ann_thyroid", "cardiotocography", "covertype_15k", "dry_bean", "krkopt", "satimage"),
    *("segment", "shuttle", "steel_plates", "texture", "wine_quality_white"),
)
RATES = {"sym 0": 0.0, "sym 0.2": 0.2}
_MOST_ROWS, _SPOILED_TRAINING_ROWS = 6_000, 4_000

Spoil = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def _coded(code: int) -> Spoil:
    return lambda x, generator: x.mask(generator.random(x.shape) < 0.02, code)


SPOILED: dict[str, Spoil] = {
    "as it is": lambda x, _: x,
    "log-normal": lambda x, _: np.exp(2 * (x - x.mean()) / x.std()),
    "2% of cells 999999": _coded(999_999),
    "2% of cells −999": _coded(-999),
    "50 columns of noise": lambda x, generator: x.assign(
        **{f"noise{index}": generator.normal(size=len(x)) for index in range(50)}
    ),
}


def eleven(folder: Path, seeds: Sequence[int]) -> Records:
    """The seeds share a split, and differ in their labels."""
    for name in ELEVEN:
        data = fixed_split(*sources.table(folder, name))
        for labels, rate in RATES.items():
            for seed in seeds:
                yield {"data": name, "labels": labels} | _fit(data, rate, seed)


def spoiled(folder: Path, seeds: Sequence[int]) -> Records:
    for how in SPOILED:
        for seed in seeds:
            record = {"data": how, "labels": "sym 0"}
            yield record | _fit(spoiled_pendigits(folder, how, seed), 0.0, seed)


def spoiled_pendigits(folder: Path, how: str, seed: int) -> dict[str, Any]:
    frame, classes = sources.table(folder, "pendigits")
    data = fixed_split(SPOILED[how](frame, np.random.default_rng([seed, 1])), classes)
    return data | {part: data[part][:_SPOILED_TRAINING_ROWS] for part in ("x_train", "y_train")}


def fixed_split(frame: pd.DataFrame, classes: np.ndarray) -> dict[str, Any]:
    """At most 6,000 shuffled rows, of which the first quarter is for testing."""
    order = frame.sample(frac=1, random_state=0).index.to_numpy()[:_MOST_ROWS]
    test, train = np.split(order, [len(order) // 4])
    data = {"x_train": frame.iloc[train], "x_test": frame.iloc[test], "classes": classes.max() + 1}
    return data | {"y_train": classes[train], "y_test": classes[test]}


def not_labels(data: dict[str, Any], rate: float, seed: int) -> np.ndarray:
    """One uniform label a row. A share `rate` of them is then changed to any other label."""
    generator, size, y = np.random.default_rng(seed), data["classes"], data["y_train"]
    clean, change = generator.integers(1, size, (2, len(y)))
    return (y + clean + change * (generator.random(len(y)) < rate)) % size


def _fit(data: dict[str, Any], rate: float, seed: int) -> dict[str, Any]:
    learner = cll_jax.ComplementaryClassifier(range(data["classes"]), random_state=seed)
    # The codes that were planted are reported, as they should be.
    with warnings.catch_warnings(action="ignore"):
        figures = judged(learner.fit(data["x_train"], not_labels(data, rate, seed)), data)
    commonest = np.mean(data["y_test"] == np.bincount(data["y_train"]).argmax())
    return {"seed": seed, "commonest": commonest} | figures
