"""The time of each full table, from a few steps on random images, so with no download.

`python -m experiments.accelerator.costs FILE.json TABLE…` rewrites the file after each table.
"""

import functools
import json
import sys

import numpy as np

from cll_jax._base.files import write_text
from cll_jax.cli.shared import runtime
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.report.grouping import group_by
from cll_jax.sweeps.store import Chunk, describe_environment
from experiments.papers import Experiment, experiments

# The training images of each of the papers' sets.
SHAPES = dict.fromkeys(("mnist", "fashion_mnist", "kmnist"), (60_000, 28, 28, 1))
SHAPES["cifar10"] = (50_000, 32, 32, 3)
TEST_ROWS = 10_000


class Costs:
    """Times each network once, in its largest stack, and scales that by the runs' arithmetic."""

    def __init__(self) -> None:
        self._seconds_per_flop: dict[tuple[object, ...], float] = {}

    def of(self, experiment: Experiment) -> dict[str, dict[str, float]]:
        """For each of the table's data sets, its `runs` and their `seconds`."""
        costs = {}
        for cells in group_by(experiment.cells, ["dataset"]):
            name, seeds = cells[0]["dataset"], range(experiment.trials)
            plan = Plan(
                [cell | {"dataset": _images(SHAPES[name]), "seed": seeds} for cell in cells]
            )
            chunks = sorted(plan.chunks(), key=lambda chunk: -len(chunk.ids))
            seconds = sum(self._seconds(plan, chunk) for chunk in chunks)
            costs[name] = {"runs": len(plan.specs), "seconds": seconds}
        return costs

    def _seconds(self, plan: Plan, chunk: Chunk) -> float:
        first = plan.settings(chunk)[0]
        work = (plan.dataset.x_train.shape, first.model, first.batch_size)
        if work not in self._seconds_per_flop:
            self._seconds_per_flop[work] = plan.estimate_seconds([chunk]) / plan.flops(chunk)
        return self._seconds_per_flop[work] * plan.flops(chunk)


@functools.cache
def _images(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    y = np.arange(len(x)) % 10
    return {"x_train": x, "y_train": y, "x_test": x[:TEST_ROWS], "y_test": y[:TEST_ROWS]}


if __name__ == "__main__":
    path, *names = sys.argv[1:]
    runtime.start_jax()
    costs, tables = Costs(), {}
    for table in names:
        tables[table] = costs.of(experiments()[table])
        stored = {"format": 1, "environment": describe_environment(), "tables": tables}
        write_text(path, json.dumps(stored, indent=1) + "\n")
