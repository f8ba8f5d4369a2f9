"""`python -m experiments.accelerator`. This process never starts JAX, so it holds no device."""

import json
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cll_jax._base import checks
from cll_jax._base.files import write_text
from cll_jax._base.notices import duration
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console
from cll_jax.cli.shared.flags import Flags, Values
from experiments.accelerator.agreement import CASES, difference
from experiments.accelerator.steps import Refused, Unfinished, run_module
from experiments.papers import experiments

_ONE_CPU_DEVICE = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
Outcome = dict[str, Any]


def main(arguments: Sequence[str]) -> None:
    values, started = _parse(arguments), time.monotonic()
    out = Path(values["out"]).expanduser().absolute()
    out.mkdir(parents=True, exist_ok=True)
    outcomes: dict[str, Outcome] = {}
    for name, (step, share) in _STEPS.items():
        if name not in values["steps"]:
            continue
        print(f"== {name}", flush=True)
        is_last = all(other in (name, *outcomes) for other in values["steps"])
        deadline = started + 60 * values["minutes"] * (1 if is_last else share)
        try:
            outcomes[name] = step(values, out, deadline)
        except Unfinished as error:
            is_skipped = name == "benchmark" and isinstance(error, Refused)
            outcomes[name] = {"status": "skipped" if is_skipped else "failed", "why": str(error)}
            print(f"{outcomes[name]['status'].capitalize()}: {error}")
        write_text(out / "summary.json", json.dumps({"format": 1, **outcomes}, indent=1) + "\n")
    verdicts = ", ".join(f"{name} {outcome['status']}" for name, outcome in outcomes.items())
    print(f"After {duration(time.monotonic() - started)}: {verdicts}. The files are in {out}.")
    if any(outcome["status"] == "failed" for outcome in outcomes.values()):
        raise SystemExit(1)


def _agreement(values: Values, out: Path, deadline: float) -> Outcome:
    measured = []
    for side, variables in (("device", {}), ("cpu", _ONE_CPU_DEVICE)):
        path = out / f"agreement-{side}.npz"
        arguments = ["experiments.accelerator.agreement", str(path), *values["cases"]]
        run_module(arguments, path.with_suffix(".log"), deadline, variables)
        with np.load(path) as arrays:
            measured.append(dict(arrays))
    found, expected = measured
    if found["backend"] == "cpu":
        console.note("warning: JAX found no accelerator, so this checks only the CPU's cores.")
    print(f"{found['devices']}, against one CPU device:")
    differences = {name: difference(found[name], expected[name]) for name in values["cases"]}
    agrees = {name: gap <= CASES[name].tolerance for name, gap in differences.items()}
    rows = [
        [CASES[name].title, f"{gap:.1e}", f"{CASES[name].tolerance:g}", _yes_or_no(agrees[name])]
        for name, gap in differences.items()
    ]
    console.print_table(["work", "relative difference", "allowed", "agrees"], rows, 1)
    return {
        "status": "passed" if all(agrees.values()) else "failed",
        "devices": str(found["devices"]),
        "differences": {
            name: gap if np.isfinite(gap) else None for name, gap in differences.items()
        },
    }


def _benchmark(values: Values, out: Path, deadline: float) -> Outcome:
    path, log = out / "benchmark.json", out / "benchmark.log"
    path.unlink(missing_ok=True)
    # PyTorch's compiler alone would take most of the time that the whole check has.
    briefly = ["--rounds=3", "--noscaling", "--rivals=vmap,graph,graph+vmap", "--turn_seconds=0.4"]
    run_module(["experiments.benchmark", f"--out={path}", *briefly], log, deadline)
    print(log.read_text("utf-8", "replace"), end="")
    return {"status": "done", "speedup": json.loads(path.read_text())["speedup"]}


def _costs(values: Values, out: Path, deadline: float) -> Outcome:
    path = out / "costs.json"
    path.unlink(missing_ok=True)
    arguments = ["experiments.accelerator.costs", str(path), *values["tables"]]
    try:
        run_module(arguments, out / "costs.log", deadline)
    finally:
        # The tables that were timed are shown even if the rest were not.
        tables = json.loads(path.read_text())["tables"] if path.exists() else {}
        rows = [_cost_row(name, by_dataset) for name, by_dataset in tables.items()]
        console.print_table(["table", "runs", "would take", "without CIFAR-10"], rows, 1)
    return {"status": "done", "tables": tables}


def _cost_row(name: str, by_dataset: dict[str, dict[str, float]]) -> list[str]:
    runs = sum(cost["runs"] for cost in by_dataset.values())
    seconds = sum(cost["seconds"] for cost in by_dataset.values())
    grey = sum(cost["seconds"] for dataset, cost in by_dataset.items() if dataset != "cifar10")
    return [name, f"{runs:,}", duration(seconds), duration(grey) if grey else "–"]


def _yes_or_no(agrees: bool) -> str:
    return "yes" if agrees else "NO"


# Each step, and the share of the time by which it must have ended.
_STEPS = {"agreement": (_agreement, 0.5), "benchmark": (_benchmark, 0.7), "costs": (_costs, 1.0)}


def _parse(arguments: Sequence[str]) -> Values:
    flags = Flags(
        "python -m experiments.accelerator [flags]",
        "Checks that this machine's devices compute what its CPU does, races PyTorch if that is\n"
        "installed, and estimates the time of the papers' full tables. It downloads nothing.",
    )
    lists: dict[str, Collection[str]] = {"steps": _STEPS, "cases": CASES, "tables": experiments()}
    for name, choices in lists.items():
        flags.add_list(name, f"Only these of {', '.join(choices)}.")
    flags.add("minutes", "The most time to take; a step that needs more is stopped.", 9.5, float)
    flags.add("out", "The folder for the figures and the logs.", "runs/accelerator")
    values = flags.parse(arguments)
    checks.POSITIVE("minutes", values["minutes"])
    for name, choices in lists.items():
        values[name] = [checks.choice(choices)(name[:-1], each) for each in values[name] or choices]
    return values


if __name__ == "__main__":
    sys.exit(guarded(main, None))
