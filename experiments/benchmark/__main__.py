"""`python -m experiments.benchmark --out=FILE.json`."""

import importlib.util
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

import cll_jax
from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax._base.files import write_text
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console
from cll_jax.cli.shared.flags import Flags
from cll_jax.models.products import device_has_bfloat16
from cll_jax.sweeps.store import describe_environment
from cll_jax.training.devices import available_cores
from experiments.benchmark.allocator import keep_freed_memory
from experiments.benchmark.scaling import host_time, scaling
from experiments.benchmark.workloads import Workload
from experiments.trials import in_new_process

_RACES = {
    "mlp": Workload("mlp", 1, 211),
    "sweep": Workload("mlp", 16, 50),
    "cnn": Workload("cnn", 1, 12),
    "sweep_bf16": Workload("mlp", 16, 80, "bfloat16"),
    "cnn_bf16": Workload("cnn", 1, 12, "bfloat16"),
}
_GPU_RACES = {
    "sweep": Workload("mlp", 16, 211),
    "cnn": Workload("cnn", 1, 176),
    "sweep_bf16": Workload("mlp", 16, 211, "bfloat16"),
    "cnn_bf16": Workload("cnn", 1, 176, "bfloat16"),
    "sweep_64": Workload("mlp", 64, 211),
}
_RIVALS: tuple[str, ...] = ("eager", "compile", "vmap", "processes", "compile+processes")
_RIVALS += ("graph", "graph+compile", "graph+vmap", "graph+vmap+compile")
# Each round takes the steps of another of the protocol's epochs.
_MOST_ROUNDS = 300


def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "python -m experiments.benchmark [flags]",
        "Times this library beside PyTorch's fastest Algorithm 1. Keep the machine idle.",
    )
    flags.add("out", "The JSON file to write.", "runs/benchmark.json")
    flags.add("rounds", "Timed turns for each side.", 7, int)
    flags.add("turn_seconds", "Cut our turns to about this long, for rougher figures.", None, float)
    flags.add("scaling", "Also measure growth with rows and runs, and the host's time.", True, bool)
    flags.add_list("rivals", f"The ways to try beside eager, of {', '.join(_RIVALS[1:])}.")
    flags.add_list("races", "Run only these races again, and keep the rest of --out.")
    values = flags.parse(arguments)
    ways = [checks.choice(_RIVALS)("rival", way) for way in values["rivals"] or _RIVALS]
    if not 1 <= values["rounds"] <= _MOST_ROUNDS:
        raise InputError(f"--rounds must be from 1 to {_MOST_ROUNDS}, got {values['rounds']}.")
    if values["turn_seconds"] is not None:
        checks.POSITIVE("turn_seconds", values["turn_seconds"])
    if importlib.util.find_spec("torch") is None:
        raise InputError("The benchmark needs PyTorch: pip install '.[torch]' in the checkout.")
    results: dict[str, Any] = {"format": 1}
    names = [checks.choice([*_RACES, *_GPU_RACES])("race", name) for name in values["races"] or ()]
    if names and Path(values["out"]).exists():
        results = json.loads(Path(values["out"]).read_bytes())
    if values["scaling"] and not names:
        console.note("Measuring growth with the rows and the runs.")
        results |= {"scaling": scaling(), "host": in_new_process(host_time)}
    ways = list(dict.fromkeys(["eager", *ways]))
    measured = _races(values["rounds"], ways, values["turn_seconds"], names)
    if results.get("environment") == measured["environment"]:
        measured |= {part: results[part] | measured[part] for part in ("speedup", "races")}
    results |= measured
    write_text(values["out"], json.dumps(results, indent=1) + "\n")
    _show(results)
    print(f"Wrote {values['out']}.")


def _races(
    rounds: int, ways: Sequence[str], turn_seconds: float | None, names: Sequence[str]
) -> dict[str, Any]:
    import torch

    from experiments.benchmark import pytorch
    from experiments.benchmark.agreement import agreement
    from experiments.benchmark.race import race

    cll_jax.use_all_cores()
    backend = jax.default_backend()
    if backend != "cpu" and not (backend == "gpu" and torch.cuda.is_available()):
        raise InputError(
            f"JAX runs on a {backend.upper()} that PyTorch cannot use, so the race would be "
            "unfair. Install a PyTorch build for it, or set JAX_PLATFORMS=cpu."
        )
    device = "cuda" if backend == "gpu" else "cpu"
    allocator = keep_freed_memory()
    pytorch.configure(available_cores(), device)
    console.note("Checking that both sides compute the same steps.")
    agreed = {model: agreement(model, device) for model in ("mlp", "cnn")}
    races = {}
    for name, workload in (_RACES | (_GPU_RACES if backend == "gpu" else {})).items():
        if names and name not in names:
            continue
        console.note(f"Timing {name}.")
        # Emulated products are so slow in PyTorch that whole turns would take an hour.
        emulated = workload.precision == "bfloat16" and not device_has_bfloat16()
        work = workload._replace(steps=1) if emulated else workload
        races[name] = race(work, ways, rounds, device, turn_seconds) | {"emulated": emulated}
    return {
        "speedup": {name: result["speedup"] for name, result in races.items()},
        "races": races,
        "agreement": agreed,
        "allocator": allocator,
        "environment": describe_environment() | {"torch": torch.__version__},
    }


def _show(results: dict[str, Any]) -> None:
    rows = []
    for name, result in results["races"].items():
        times = result["ms_per_step"]
        numbers = [times.get(side) for side in ("cll_jax", "pytorch", "floor", "pytorch_floor")]
        numbers += [result["speedup"], result["compile_seconds"]]
        cells = ("–" if number is None else f"{number:.2f}" for number in numbers)
        rows.append([name, result["rival"], *cells])
    columns = ["cll_jax ms", "PyTorch ms", "our floor", "its floor", "speed-up", "compile s"]
    console.print_table(["work", "rival", *columns], rows, 2)
    if emulated := [name for name, result in results["races"].items() if result["emulated"]]:
        print(f"This machine has no bfloat16 instructions, so disregard {' and '.join(emulated)}.")
    for size in results.get("scaling", {}).values():
        print(
            "{rows:,} rows, {runs} runs: {epoch_seconds:.2f} s an epoch, "
            "{peak_host_mb:.0f} MB at most.".format(**size)
        )
    if "host" in results:
        print(
            "In a sweep of {runs} runs, the calling thread spends {ms_per_epoch_of_a_run:.2f} ms "
            "on an epoch of a run. One shuffle takes {shuffle_ms:.2f} ms.".format(**results["host"])
        )


if __name__ == "__main__":
    sys.exit(guarded(main, None))
