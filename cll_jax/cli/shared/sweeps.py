"""What the commands say about a sweep. With several processes, only the first speaks."""

from pathlib import Path

import jax

from cll_jax._base import checks
from cll_jax._base.notices import counted
from cll_jax.cli.shared import console
from cll_jax.cli.shared.flags import Values
from cll_jax.models.products import device_has_bfloat16
from cll_jax.sweeps.report.comparison import as_grid
from cll_jax.sweeps.report.grouping import describe, varies
from cll_jax.sweeps.report.sweep_report import SweepReport
from cll_jax.sweeps.runner import Sweep
from cll_jax.training import cluster
from cll_jax.training.protocols import CRITERIA

_ANNOUNCED = (
    "dataset",
    "encoder",
    "encoder_precision",
    "method",
    "effort",
    "loss",
    "model",
    "epochs",
)


def criterion(values: Values) -> str | None:
    """The validation figure that --choose_by names, if it is given."""
    return values["choose_by"] and checks.choice(CRITERIA)("choose_by", values["choose_by"])


def say(text: str) -> None:
    """Writes a note that appears once, however many processes there are."""
    if cluster.is_leader():
        console.note(text)


def announce(sweep: Sweep) -> None:
    """Says what will run, on what, and what is resumed."""
    runs = [spec.described for spec in sweep.plan.specs.values()]
    common = describe(runs[0], [name for name in _ANNOUNCED if not varies(runs, name)])
    devices = counted(jax.device_count(), f"{jax.default_backend().upper()} device")
    say(f"{counted(len(runs), 'run')} on {devices}: {common}.")
    if any(run["precision"] == "bfloat16" for run in runs) and not device_has_bfloat16():
        say("This device has no bfloat16 instructions, so it multiplies in float32.")
    finished = len(runs) - sum(len(chunk.ids) for chunk in sweep.pending)
    stopped = [
        f"{len(chunk.ids)} stopped after epoch {chunk.epochs_done}"
        for chunk in sweep.pending
        if chunk.epochs_done
    ]
    if finished or stopped:
        parts = [f"{counted(finished, 'run')} already finished", *stopped]
        say(f"Resuming: {', '.join(parts)}.")


def show_report(report: SweepReport, folder: Path) -> None:
    """Writes the report's files and prints its table, with a star for bold."""
    files = report.write(folder)
    header, *rows = as_grid(report.comparison, escape=str, embolden="*{}".format)
    console.print_table(header, rows, len(report.comparison.row_settings))
    print(report.caption(marker="A star"))
    print(f"Wrote {', '.join(files)} in {folder}.")
