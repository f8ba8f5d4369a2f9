"""`python -m experiments.benchmark --out=FILE.json`."""

import importlib.util
import json
import sys
from collections.abc import Sequence
from typing import Any

import jax

import cll_jax
from cll_jax._base.errors import InputError
from cll_jax._base.files import write_text
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console
from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.environment import describe_environment
from cll_jax.training.devices import available_cores
from experiments.benchmark.scaling import scaling

# Each race gives the model, the number of runs and the steps of one timed turn.
_RACES = {"mlp": ("mlp", 1, 211), "sweep": ("mlp", 16, 80), "cnn": ("cnn", 1, 12)}
_GPU_RACES = {"sweep": ("mlp", 16, 211), "cnn": ("cnn", 1, 176), "sweep_64": ("mlp", 64, 211)}


def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "python -m experiments.benchmark [flags]",
        "Times this library beside Algorithm 1 in eager PyTorch. Keep the machine idle.",
    )
    flags.add("out", "The JSON file to write.", "runs/benchmark.json")
    flags.add("rounds", "Timed turns for each side.", 7, int)
    flags.add("scaling", "Also measure ten times the rows and ten times the runs.", True, bool)
    values = flags.parse(arguments)
    if values["rounds"] < 1:
        raise InputError(f"--rounds must be at least 1, got {values['rounds']}.")
    if importlib.util.find_spec("torch") is None:
        raise InputError("The benchmark needs PyTorch: pip install '.[torch]' in the checkout.")
    results: dict[str, Any] = {"format": 1}
    if values["scaling"]:
        console.note("Measuring growth with the rows and the runs.")
        results["scaling"] = scaling()
    results |= _races(values["rounds"])
    write_text(values["out"], json.dumps(results, indent=1) + "\n")
    _show(results)
    print(f"Wrote {values['out']}.")


def _races(rounds: int) -> dict[str, Any]:
    import torch

    from experiments.benchmark import pytorch, race

    cll_jax.use_all_cores()
    backend = jax.default_backend()
    if backend != "cpu" and not (backend == "gpu" and torch.cuda.is_available()):
        raise InputError(
            f"JAX runs on a {backend.upper()} that PyTorch cannot use, so the race would be "
            "unfair. Install a PyTorch build for it, or set JAX_PLATFORMS=cpu."
        )
    device = pytorch.configure(available_cores(), on_gpu=backend == "gpu")
    console.note("Checking that both sides compute the same steps.")
    agreement = {model: race.agreement(model, device) for model in ("mlp", "cnn")}
    races = {}
    for name, work in (_RACES | (_GPU_RACES if backend == "gpu" else {})).items():
        console.note(f"Timing {name}.")
        races[name] = race.race(*work, rounds, device)
    return {
        "speedup": {name: result["speedup"] for name, result in races.items()},
        "races": races,
        "agreement": agreement,
        "environment": describe_environment() | {"torch": torch.__version__},
    }


def _show(results: dict[str, Any]) -> None:
    rows = []
    for name, result in results["races"].items():
        times = result["ms_per_step"]
        numbers = [times.get(side) for side in ("cll_jax", "pytorch", "floor")]
        numbers += [result["speedup"], result["compile_seconds"]]
        rows.append([name, *("–" if number is None else f"{number:.2f}" for number in numbers)])
    header = ["work", "cll_jax ms", "PyTorch ms", "floor ms", "speed-up", "compile s"]
    console.print_table(header, rows, 1)
    for size in results.get("scaling", {}).values():
        print(
            "{rows:,} rows, {runs} runs: {epoch_seconds:.2f} s an epoch, "
            "{peak_host_mb:.0f} MB at most.".format(**size)
        )


if __name__ == "__main__":
    sys.exit(guarded(main, None))
