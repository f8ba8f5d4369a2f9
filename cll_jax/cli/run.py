"""`cll-jax run`, which is also `python -m experiments.run`."""

import contextlib
import re
from pathlib import Path

import jax

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, duration
from cll_jax._base.plugins import import_object
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Values
from cll_jax.cli.shared.sweeps import announce, say
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.records import RESULTS_FILE, Record
from cll_jax.sweeps.report.grouping import summary_table
from cll_jax.sweeps.report.plots import accuracy_plot, save_figure
from cll_jax.sweeps.runner import EpochCallback, Sweep, open_sweep
from cll_jax.sweeps.settings import OPTIONS
from cll_jax.training import cluster

# This is about ten seconds on two cores. Below it, timing the work would be a good part of it.
_LONG_RUN_FLOPS = 1e12
# Small steps are bound by overheads, which cost about as much as this.
_LEAST_FLOPS_PER_EPOCH = 1e9


def main(values: Values) -> None:
    with runtime.running(values) as execution, contextlib.ExitStack() as folder:
        on_epoch = _callback(values["on_epoch"])
        settings = {name: values[name] for name in OPTIONS}
        out = values["out"] and Path(values["out"]).expanduser()
        plan = Plan([settings], values["data_dir"], execution, out or None)
        out = out or Path(_default_folder(plan))
        with console.progress(quiet=not cluster.is_leader()) as on_embedding:
            sweep = folder.enter_context(open_sweep(plan, out, on_embedding))
        announce(sweep)
        _state_time_if_long(sweep)
        with console.progress(quiet=not cluster.is_leader()) as on_progress:
            results = sweep.run(on_progress, on_epoch)
    if cluster.is_leader():
        _conclude([run.record for run in results], out)


def _callback(reference: str | None) -> EpochCallback | None:
    if reference is None:
        return None
    if ":" not in reference or not callable(function := import_object(reference)):
        raise InputError(f"--on_epoch must name a function as module:function, got {reference}.")
    return function


def _default_folder(plan: Plan) -> str:
    name = re.sub(r"\W+", "_", Path(plan.dataset.name).stem)
    return f"runs/{name}-{plan.id[:8]}"


def _state_time_if_long(sweep: Sweep) -> None:
    plan = sweep.plan
    timed = plan.with_steps(sweep.pending)
    epochs = sum(run.epochs or 0 for chunk in timed for run in plan.settings(chunk))
    flops = sum(map(plan.flops, timed)) + epochs * _LEAST_FLOPS_PER_EPOCH
    is_deep = any(run.effort for chunk in timed for run in plan.settings(chunk))
    if is_deep or (jax.default_backend() == "cpu" and flops > _LONG_RUN_FLOPS):
        seconds = plan.estimate_seconds(timed)
        untimed = ", and auto's time on top" if len(timed) < len(sweep.pending) else ""
        say(f"This will take about {duration(seconds)}{untimed}; a lower --epochs shortens it.")


def _conclude(records: list[Record], out: Path) -> None:
    save_figure(accuracy_plot(records), out / "accuracy")
    console.print_table(*summary_table(records))
    if diverged := sum(record["diverged"] for record in records):
        console.note(f"warning: {counted(diverged, 'run')} diverged. Try a lower --learning_rate.")
    print(f"Results are in {out / RESULTS_FILE}, and the curve in {out / 'accuracy.png'}.")
