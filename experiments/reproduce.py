"""`python -m experiments.reproduce NAME`: a table or figure of the papers, with its protocol."""

import contextlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.notices import duration
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags, Values
from cll_jax.cli.shared.sweeps import announce, criterion, say, show_report
from cll_jax.cli.usage import add_criterion_flag, add_execution_flags
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.report.grouping import group_by
from cll_jax.sweeps.report.published import CELL_SETTINGS
from cll_jax.sweeps.report.sweep_report import SweepReport
from cll_jax.sweeps.runner import Sweep, open_sweep, stage_of
from cll_jax.sweeps.settings import parse_grid
from cll_jax.training import cluster
from experiments.papers import Cell, Experiment, experiments

# The paper's settings that a flag of the same name replaces.
REPLACED = ("learning_rate", "epochs", "train_size", "precision")


def main(arguments: Sequence[str]) -> None:
    values = _flags().parse(arguments)
    name = _experiment_name(values["name"])
    experiment, out = experiments()[name], Path(values["out"] or f"runs/{name}").expanduser()
    cells, choose_by = narrowed(experiment, values), criterion(values)
    with runtime.running(values) as execution, contextlib.ExitStack() as folders:
        by_dataset = group_by(cells, ["dataset"])
        plans = [Plan(grids, values["data_dir"], execution) for grids in by_dataset]
        sweeps = []
        for plan in plans:
            # A dry run claims no folder, so it counts every run as still to do.
            folder = None if values["dry_run"] else out / plan.dataset.name
            sweeps.append(folders.enter_context(open_sweep(plan, folder)))
        say(f"{experiment.title}: {len(cells)} of its {len(experiment.cells)} cells.")
        seconds = _state_cost(sweeps)
        if values["dry_run"]:
            return
        records: list[Record] = []
        with console.progress(quiet=not cluster.is_leader()) as on_progress:
            for index, sweep in enumerate(sweeps):
                stage = stage_of(on_progress, seconds, index, f"{sweep.plan.dataset.name}: ")
                records += [run.record for run in sweep.run(stage)]
    if cluster.is_leader():
        show_report(SweepReport(records, experiment.paper, choose_by=choose_by), out)


def narrowed(experiment: Experiment, values: Values) -> list[Cell]:
    """The cells that the flags keep, with their trials and the settings that the flags replace."""
    cells = experiment.cells
    for name in CELL_SETTINGS:
        if values[name] is None:
            continue
        wanted = values[name]
        if name == "noise_rate":
            wanted = parse_grid({name: wanted})[name]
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
    changes = {name: values[name] for name in REPLACED if values[name] is not None}
    return [cell | changes | {"seed": range(trials)} for cell in cells]


def _flags() -> Flags:
    flags = Flags(
        "python -m experiments.reproduce NAME [flags]",
        f"NAME is one of {', '.join(experiments())}.\n"
        "The default is the paper's full protocol, and the flags narrow it.",
        positional=["name"],
    )
    for name in CELL_SETTINGS:
        flags.add_list(name, f"Keep the cells whose {name} is in this comma list.")
    flags.add_list("learning_rate", "The rates to choose from, in place of the paper's.")
    add_criterion_flag(flags)
    flags.add("trials", "Trials for each cell, with seeds from 0.", kind=int)
    flags.add("epochs", "Epochs, in place of the paper's.")
    flags.add("train_size", "Use only the first so many training rows.")
    flags.add("precision", "Of the matrix products: float32, as in the papers, or bfloat16.")
    flags.add("dry_run", "State the cost and stop.", False, bool)
    flags.add("out", "The folder for results; the same command resumes there. Default: runs/NAME.")
    add_execution_flags(flags)
    return flags


def _experiment_name(given: str) -> str:
    """The experiment's own name, also for a spelling such as Ishiguro-Table-2."""

    def letters_and_digits(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower()).removeprefix("ishiguro")

    for name in experiments():
        if letters_and_digits(name) == letters_and_digits(given):
            return name
    raise unknown_name("table or figure", given, experiments())


def _state_cost(sweeps: list[Sweep]) -> list[float]:
    """Announces the sweeps, and returns the seconds that each is expected to take."""
    costs = []
    for sweep in sweeps:
        announce(sweep)
        costs.append(sweep.plan.estimate_seconds(sweep.pending))
    if left := sum(len(chunk.ids) for sweep in sweeps for chunk in sweep.pending):
        say(
            f"The {left} runs left will take about {duration(sum(costs))}. --dataset, "
            "--loss, --noise_rate, --learning_rate, --trials and --epochs shorten that."
        )
    return costs


if __name__ == "__main__":
    sys.exit(guarded(main, None))
