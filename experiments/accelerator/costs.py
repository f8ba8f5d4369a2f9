"""The time of each full table, estimated as `experiments.reproduce` does, but with no download.

`python -m experiments.accelerator.costs FILE.json TABLE…` rewrites the file after each table.
"""

import functools
import json
import sys

import numpy as np

from cll_jax._base.files import write_text
from cll_jax.cli.shared import runtime
from cll_jax.sweeps.environment import describe_environment
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.report.grouping import group_by
from experiments.papers import Experiment, experiments

# The training images of each of the papers' sets.
SHAPES = dict.fromkeys(("mnist", "fashion_mnist", "kmnist"), (60_000, 28, 28, 1))
SHAPES["cifar10"] = (50_000, 32, 32, 3)
TEST_ROWS = 10_000


def cost(experiment: Experiment) -> dict[str, dict[str, float]]:
    """For each of the table's data sets, its `runs` and their `seconds`."""
    costs = {}
    for cells in group_by(experiment.cells, ["dataset"]):
        grids = [cell | {"dataset": None, "seed": list(range(experiment.trials))} for cell in cells]
        name = cells[0]["dataset"]
        costs[name] = _cost(SHAPES[name], json.dumps(grids))
    return costs


@functools.cache
def _cost(shape: tuple[int, ...], grids: str) -> dict[str, float]:
    """Sets of one shape take the same time, so the grids are text, by which they are cached."""
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    y = np.arange(len(x)) % 10
    data = {"x_train": x, "y_train": y, "x_test": x[:TEST_ROWS], "y_test": y[:TEST_ROWS]}
    plan = Plan([grid | {"dataset": data} for grid in json.loads(grids)])
    return {"runs": len(plan.specs), "seconds": plan.estimate_seconds(plan.chunks())}


if __name__ == "__main__":
    path, *names = sys.argv[1:]
    runtime.start_jax()
    tables = {}
    for table in names:
        tables[table] = cost(experiments()[table])
        stored = {"format": 1, "environment": describe_environment(), "tables": tables}
        write_text(path, json.dumps(stored, indent=1) + "\n")
