"""What each table and figure of the two papers consists of."""

import dataclasses
import itertools
from typing import Any

from cll_jax.sweeps.report.published import published_cells
from cll_jax.training.protocols import PAPER_DATASETS, PROTOCOLS

Cell = dict[str, Any]

_ISHIGURO_RATES = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6]
_EXCLUSION_RATES = [1.0, 0.5, 0.1]
# The paper's rates for CCE fit a loss that is summed over the batch; ours is the mean.
_EXCLUSION_CCE_RATES = [rate * PROTOCOLS["exclusion"]["batch_size"] for rate in (1e-3, 5e-4, 1e-4)]


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Each cell is a grid of `cll_jax.sweep`'s settings, with its candidate learning rates."""

    title: str
    paper: str
    trials: int
    cells: list[Cell]


def _ishiguro_table(table: str) -> Experiment:
    cells = [
        cell.settings | {"protocol": "ishiguro", "learning_rate": _ISHIGURO_RATES}
        for cell in published_cells()
        if (cell.paper, cell.table) == ("ishiguro", table)
    ]
    return Experiment(f"Ishiguro et al., Table {table}", "ishiguro", 4, cells)


def _ishiguro_figure() -> Experiment:
    fixed = {"method": "backward_ga", "transition": "uniform", "noise": "symmetric"}
    fixed |= {"protocol": "ishiguro"}
    cells = [
        {**fixed, "dataset": dataset, "loss": loss, "noise_rate": rate, "learning_rate": [1e-4]}
        for dataset, rate, loss in itertools.product(
            PAPER_DATASETS, (0, 0.2, 0.4, 0.6), ("cce", "mae")
        )
    ]
    return Experiment("Ishiguro et al., Figure 2", "ishiguro", 4, cells)


def _exclusion_cell(settings: Cell) -> Cell:
    # The paper copied its baselines' figures from work with other networks, trained by Adam.
    if settings["method"] != "exclusion":
        return settings | {"protocol": "ishiguro", "learning_rate": _ISHIGURO_RATES}
    rates = _EXCLUSION_CCE_RATES if settings["loss"] == "cce" else _EXCLUSION_RATES
    return settings | {"protocol": "exclusion", "learning_rate": rates}


def experiments() -> dict[str, Experiment]:
    """Every table and figure, by the name that `experiments.reproduce` takes."""
    published = [cell for cell in published_cells() if cell.paper == "exclusion"]
    table = [_exclusion_cell(cell.settings) for cell in published]
    figure = [
        cell for cell in table if (cell["dataset"], cell["method"]) == ("cifar10", "exclusion")
    ]
    return {
        "figure2": _ishiguro_figure(),
        **{f"table{name.lower()}": _ishiguro_table(name) for name in ("2", "3", "A1", "A2")},
        "exclusion_figure1": Experiment("The exclusion paper, Figure 1", "exclusion", 5, figure),
        "exclusion_table1": Experiment("The exclusion paper, Table 1", "exclusion", 5, table),
    }
