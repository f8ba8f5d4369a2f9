"""The result cells of the two papers."""

import csv
import dataclasses
import functools
import importlib.resources

from cll_jax.sweeps.records import Record

CELL_SETTINGS = ("dataset", "method", "loss", "transition", "noise", "noise_rate")
# What the papers hold fixed; a run that changes one of these has no published counterpart.
_FIXED = {"labels_per_example": 1, "label_shares": "implied", "class_shares": None, "encoder": None}


@dataclasses.dataclass(frozen=True)
class Published:
    """One cell; `paper` is the name of its protocol, and the figures are in percent."""

    paper: str
    table: str
    settings: Record
    mean: float
    deviation: float


@functools.cache
def published_cells() -> list[Published]:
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
    usual = "perturbed" if run["transition"] == "perturbed" else "uniform"
    if any(run.get(name) != value for name, value in (_FIXED | {"assume": usual}).items()):
        return None
    settings = {name: run[name] for name in CELL_SETTINGS}
    cells = (cell for cell in published_cells() if cell.paper == paper)
    return next((cell for cell in cells if cell.settings == settings), None)
