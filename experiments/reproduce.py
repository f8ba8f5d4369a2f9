"""`python -m experiments.reproduce NAME`: a table or figure of the papers, with its protocol."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError, unknown_name
from cll_jax.cli.main import guarded
from cll_jax.cli.report import show_report
from cll_jax.cli.run import announce, say
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.records import Record, group_by
from cll_jax.sweeps.report.published import CELL_SETTINGS
from cll_jax.sweeps.runner import Sweep, open_sweep, part_of
from cll_jax.sweeps.settings import parse_options
from cll_jax.training import cluster
from experiments.papers import Cell, Experiment, experiments


def main(arguments: Sequence[str]) -> None:
    known = experiments()
    flags = Flags(
        "python -m experiments.reproduce NAME [flags]",
        f"NAME is one of {', '.join(known)}.\n"
        "The default is the paper's full protocol, and the flags narrow it.",
        positional=["name"],
    )
    for name in CELL_SETTINGS:
        flags.add(name, f"Keep the cells whose {name} is in this comma list.")
    flags.add("learning_rate", "The rates to choose from, in place of the paper's.")
    flags.add("trials", "Trials for each cell, with seeds from 0.", kind=int)
    flags.add("epochs", "Epochs, in place of the paper's.")
    flags.add("train_size", "Use only the first so many training rows.")
    flags.add("dry_run", "State the cost and stop.", False, bool)
    flags.add("out", "The folder for results; the same command resumes there. Default: runs/NAME.")
    runtime.add_execution_flags(flags)
    values = flags.parse(arguments)
    name = values["name"].lower().replace("-", "_").removeprefix("ishiguro_").replace("e_", "e")
    if name not in known:
        raise unknown_name("table or figure", values["name"], known)
    experiment, out = known[name], Path(values["out"] or f"runs/{name}").expanduser()
    cells = narrowed(experiment, values)
    with runtime.running(values) as execution, contextlib.ExitStack() as folders:
        plans = [Plan(own, values["data_dir"], execution) for own in group_by(cells, ["dataset"])]
        # A dry run claims no folder, so it counts every run as still to do.
        places = [None if values["dry_run"] else out / plan.dataset.name for plan in plans]
        sweeps = list(map(folders.enter_context, map(open_sweep, plans, places)))
        say(f"{experiment.title}: {len(cells)} of its {len(experiment.cells)} cells.")
        costs = _state_cost(sweeps)
        if values["dry_run"]:
            return
        records: list[Record] = []
        with console.progress(quiet=not cluster.is_leader()) as update:
            for index, sweep in enumerate(sweeps):
                report = part_of(update, costs, index, f"{sweep.plan.dataset.name}: ")
                records += [run.record for run in sweep.run(report)]
    if cluster.is_leader():
        show_report(records, out, experiment.paper)


def narrowed(experiment: Experiment, values: Mapping[str, Any]) -> list[Cell]:
    """The cells that the flags keep, with their trials and any other rates or lengths."""
    cells = experiment.cells
    for name in CELL_SETTINGS:
        if values[name] is None:
            continue
        wanted = [item.strip() for item in values[name].split(",")]
        if name == "noise_rate":
            wanted = parse_options({name: wanted})[name]
        present = list(dict.fromkeys(cell[name] for cell in cells))
        if absent := [item for item in wanted if item not in present]:
            raise InputError(
                f"{experiment.title} has no cell with {name} {absent[0]} among those chosen; "
                f"it has {', '.join(map(str, present))}."
            )
        cells = [cell for cell in cells if cell[name] in wanted]
    trials = experiment.trials if values["trials"] is None else values["trials"]
    if trials < 1:
        raise InputError(f"--trials must be at least 1, got {trials}.")
    replaced = ("learning_rate", "epochs", "train_size")
    changes = {name: values[name] for name in replaced if values[name] is not None}
    return [cell | changes | {"seed": range(trials)} for cell in cells]


def _state_cost(sweeps: list[Sweep]) -> list[float]:
    costs = []
    for sweep in sweeps:
        announce(sweep)
        costs.append(sweep.plan.estimate_seconds(sweep.pending))
    if left := sum(len(chunk.ids) for sweep in sweeps for chunk in sweep.pending):
        say(
            f"The {left} runs left will take about {console.duration(sum(costs))}. --dataset, "
            "--loss, --noise_rate, --learning_rate, --trials and --epochs shorten that."
        )
    return costs


if __name__ == "__main__":
    sys.exit(guarded(main, None))
