"""`cll-jax run`, which is also `python -m experiments.run`."""

import re
from collections.abc import Sequence
from pathlib import Path

import jax

from cll_jax._base.notices import counted
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.shared.setting_flags import add_setting_flags
from cll_jax.sweeps.auto_runs import AutoRuns
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.records import Record, describe, group_by
from cll_jax.sweeps.report.plots import accuracy_plot, save_figure
from cll_jax.sweeps.report.summary import summary_table
from cll_jax.sweeps.runner import Sweep, open_sweep
from cll_jax.sweeps.settings import OPTIONS
from cll_jax.sweeps.store import Chunk
from cll_jax.training import cluster

# About ten seconds on two cores. Below it, timing the work would be a good part of the work.
_LONG_RUN_FLOPS = 1e12
# Small steps are bound by overheads, which cost about as much as this.
_LEAST_FLOPS_PER_EPOCH = 1e9


def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax run [flags]",
        "Trains from complementary labels. A flag marked * takes a comma list, and lists multiply\n"
        "into a sweep. Training defaults are Ishiguro's on that paper's data sets.",
    )
    add_setting_flags(flags, OPTIONS)
    flags.add("out", "The folder for results; the same command resumes there. Default: in runs/.")
    runtime.add_execution_flags(flags)
    values = flags.parse(arguments)
    with runtime.running(values) as execution:
        settings = {name: values[name] for name in OPTIONS}
        with console.progress(quiet=not cluster.is_leader()) as update:
            plan = Plan([settings], values["data_dir"], execution, update)
        stem = re.sub(r"\W+", "_", Path(plan.dataset.name).stem)
        out = Path(values["out"] or f"runs/{stem}-{plan.id[:8]}").expanduser()
        with open_sweep(plan, out, AutoRuns(plan.simulation)) as sweep:
            announce(sweep)
            timed = [chunk for chunk in sweep.pending if not plan.first(chunk).settings.is_auto]
            if jax.default_backend() == "cpu" and _is_long(plan, timed):
                seconds = console.duration(plan.estimate_seconds(timed))
                beside = ", and auto's time on top" if len(timed) < len(sweep.pending) else ""
                say(f"This will take about {seconds}{beside}; a lower --epochs shortens it.")
            with console.progress(quiet=not cluster.is_leader()) as update:
                results = sweep.run(update)
    if cluster.is_leader():
        _conclude([run.record for run in results], out)


def say(text: str) -> None:
    """A note that appears once, however many processes there are."""
    if cluster.is_leader():
        console.note(text)


def announce(sweep: Sweep) -> None:
    """Says what will run, on what, and what is resumed."""
    runs = [spec.described for spec in sweep.plan.specs.values()]
    names = ("dataset", "encoder", "method", "loss", "model", "epochs")
    common = describe(runs[0], [name for name in names if len(group_by(runs, [name])) == 1])
    devices = counted(jax.device_count(), f"{jax.default_backend().upper()} device")
    say(f"{counted(len(runs), 'run')} on {devices}: {common}.")
    finished = len(runs) - sum(len(chunk.ids) for chunk in sweep.pending)
    resumed = [chunk for chunk in sweep.pending if chunk.epochs_done]
    if finished or resumed:
        going_on = "".join(f", {len(c.ids)} stopped after epoch {c.epochs_done}" for c in resumed)
        say(f"Resuming: {counted(finished, 'run')} already finished{going_on}.")


def _is_long(plan: Plan, chunks: list[Chunk]) -> bool:
    epochs = sum(len(chunk.ids) * plan.first(chunk).settings.epochs for chunk in chunks)
    return sum(map(plan.flops, chunks)) + epochs * _LEAST_FLOPS_PER_EPOCH > _LONG_RUN_FLOPS


def _conclude(records: list[Record], out: Path) -> None:
    save_figure(accuracy_plot(records), out / "accuracy")
    console.print_table(*summary_table(records))
    if diverged := sum(record["diverged"] for record in records):
        console.note(f"warning: {counted(diverged, 'run')} diverged. Try a lower --learning_rate.")
    print(f"Results are in {out / 'results.json'}, and the curve in {out / 'accuracy.png'}.")
