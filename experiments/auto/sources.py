"""The files that the comparison reads from the data folder, and one table that it makes up."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cll_jax.inputs.column_kinds import LeftOutWarning
from experiments.shared import existing

# Each table's column of true classes.
TABLES = {
    "penguins": "species",
    "penguins-raw": "Species",
    "yeast": "label",
    "soybean": "label",
    "rules": "label",
    "pendigits": "label",
}


def table(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    frame = (
        rules() if name == "rules" else pd.read_csv(_existing(folder / "tables" / f"{name}.csv"))
    )
    # Every split of a table would repeat which of its columns are left out.
    warnings.filterwarnings("ignore", category=LeftOutWarning)
    classes = pd.factorize(frame.pop(TABLES.get(name, "label")), sort=True)[0]
    return frame, classes


def rules(rows: int = 4000) -> pd.DataFrame:
    """Five classes that follow rules over five of ten categories; similar rows say little."""
    values = np.random.default_rng(0).integers(4, size=(10, rows))
    a, b, c, d, e = values[:5]
    frame = pd.DataFrame({f"c{i}": np.array(list("pqrs"))[codes] for i, codes in enumerate(values)})
    return frame.assign(label=np.select([(a == 0) & (b < 2), a == 0, c == d, e < 2], range(4), 4))


def news(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(_existing(folder / "text" / "ag_news.csv"))
    return frame[["text"]], pd.factorize(frame["label"], sort=True)[0]


def human_matrix(folder: Path) -> str:
    return str(_existing(folder / "cl_labels" / "clcifar10_human_transition.csv"))


def model_labels(folder: Path) -> str:
    return str(_existing(folder / "cl_labels" / "aclcifar10_vlm.npz"))


def split(frame: pd.DataFrame, classes: np.ndarray, seed: int) -> dict[str, Any]:
    """Three quarters to train on, and one to test."""
    order = np.random.default_rng(seed).permutation(len(classes))
    parts = zip(("train", "test"), np.split(order, [len(order) * 3 // 4]), strict=True)
    data: dict[str, Any] = {}
    for part, rows in parts:
        data |= {f"x_{part}": frame.iloc[rows], f"y_{part}": classes[rows]}
    return data


def _existing(path: Path) -> Path:
    return existing(path, "docs/results/auto.md")
