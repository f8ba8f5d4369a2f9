"""`cll-jax run`, which is also `python -m experiments.run`."""

import re
from collections.abc import Sequence
from pathlib import Path

import jax

from cll_jax.cli import console, runtime
from cll_jax.cli.flags import Flags
from cll_jax.report.plots import accuracy_plot, save_figure
from cll_jax.report.records import Record, describe
from cll_jax.report.summary import summary_table
from cll_jax.training import cluster
from cll_jax.training.settings import OPTIONS
from cll_jax.training.store import Chunk
from cll_jax.training.sweep import Sweep

# About ten seconds on two cores. Below it, timing the run would be a good part of the run.
_LONG_RUN_FLOPS = 1e12


def add_setting_flags(flags: Flags, names: Sequence[str]) -> None:
    for name in names:
        option = OPTIONS[name]
        star = "* " if option.metadata["sweeps"] else ""
        default = "" if option.default is None else f" Default: {option.default}."
        flags.add(name, f"{star}{option.metadata['help']}{default}")


def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax run [flags]",
        "Trains from complementary labels. A flag marked * takes a comma list, and lists multiply\n"
        "into a sweep. Training defaults are Ishiguro's on that paper's data sets.",
    )
    add_setting_flags(flags, list(OPTIONS))
    flags.add("out", "The folder for results; the same command resumes there. Default: in runs/.")
    runtime.add_hardware_flags(flags)
    values = flags.parse(arguments)
    with runtime.running(values) as hardware:
        plan = Sweep({name: values[name] for name in OPTIONS}, values["data_dir"], hardware)
        stem = re.sub(r"\W+", "_", Path(plan.dataset.name).stem)
        out = Path(values["out"] or f"runs/{stem}-{plan.id[:8]}").expanduser()
        with console.progress(quiet=not cluster.is_leader()) as update:
            results = plan.run(
                out, update, values["checkpoint_seconds"], lambda work: _announce(plan, work)
            )
    if cluster.is_leader():
        _conclude([run.record for run in results], out)


def _announce(plan: Sweep, pending: list[Chunk]) -> None:
    say = console.note if cluster.is_leader() else str
    first, total = next(iter(plan.specs.values())).described, len(plan.specs)
    names = ("dataset", "method", "loss", "model", "epochs")
    same = [n for n in names if all(s.described[n] == first[n] for s in plan.specs.values())]
    devices = f"{jax.device_count()} {jax.default_backend().upper()} device(s)"
    say(f"{total} run(s) on {devices}: {describe(first, same)}.")
    finished = total - sum(len(chunk.ids) for chunk in pending)
    resumed = [chunk for chunk in pending if chunk.epochs_done]
    if finished or resumed:
        going_on = "".join(f", {len(c.ids)} after epoch {c.epochs_done}" for c in resumed)
        say(f"Resuming: {finished} run(s) already finished{going_on}.")
    if jax.default_backend() == "cpu" and sum(map(plan.flops, pending)) > _LONG_RUN_FLOPS:
        seconds = plan.estimate_seconds(pending)
        say(f"This will take about {console.duration(seconds)}; a lower --epochs shortens it.")


def _conclude(records: list[Record], out: Path) -> None:
    save_figure(accuracy_plot(records), out / "accuracy")
    console.print_table(*summary_table(records))
    if diverged := sum(record["diverged"] for record in records):
        console.note(f"warning: {diverged} run(s) diverged. Try a lower --learning_rate.")
    print(f"Results are in {out / 'results.json'}, and the curve in {out / 'accuracy.png'}.")
