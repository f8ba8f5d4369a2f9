"""The result cells of the two papers."""

import csv
import dataclasses
import functools
import importlib.resources

from cll_jax.sweeps.records import Record

CELL_SETTINGS = ("dataset", "method", "loss", "transition", "noise", "noise_rate")
# A run that sets one of these in any other way has no published counterpart.
_FIXED = {
    "encoder": None,
    "labels_per_example": 1,
    "noise_pairs": None,
    "label_shares": "implied",
    "class_shares": None,
    "augment": None,
    "beta": 0,
    "gamma": 1,
    "gce_q": 0.7,
    "sl_a": -4,
}


@dataclasses.dataclass(frozen=True)
class Published:
    """One cell. `paper` is the name of its protocol, and the figures are in percent."""

    paper: str
    table: str
    settings: Record
    mean: float
    deviation: float


@functools.cache
def published_cells() -> list[Published]:
    """Every cell of both papers' tables."""
    text = importlib.resources.files("cll_jax.sweeps.report").joinpath("published.csv").read_text()
    return [
        Published(
            row["paper"].removesuffix("2022"),
            row["table"],
            {name: row[name] for name in CELL_SETTINGS} | {"noise_rate": float(row["noise_rate"])},
            float(row["accuracy_percent"]),
            float(row["std_percent"]),
        )
        for row in csv.DictReader(text.splitlines())
    ]


def find_published(run: Record, paper: str | None) -> Published | None:
    """The paper's cell for this run's data, method, loss and labels."""
    if any(run.get(name) not in (None, value) for name, value in _held_fixed(run).items()):
        return None
    settings = {name: run[name] for name in CELL_SETTINGS}
    cells = (cell for cell in published_cells() if cell.paper == paper)
    return next((cell for cell in cells if cell.settings == settings), None)


def _held_fixed(run: Record) -> Record:
    """The settings that the papers hold fixed for this run's data and labels."""
    on_cifar = run["dataset"] == "cifar10"
    ishiguro_model = "cnn" if on_cifar else "mlp"
    return _FIXED | {
        # The exclusion paper's method takes no matrix.
        "assume": run["assume"] if run["method"] == "exclusion" else run["transition"],
        "sl_alpha": 0.1 if on_cifar else 0.01,
        "model": "exclusion_net" if run["protocol"] == "exclusion" else ishiguro_model,
    }
