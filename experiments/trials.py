"""Running an experiment's trials, keeping each as soon as it is done, and reading them back."""

import concurrent.futures
import json
import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from cll_jax import auto
from cll_jax._base import checks
from cll_jax._base.files import check_format
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags, Values
from cll_jax.sweeps.records import FORMAT, Record, write_runs
from cll_jax.sweeps.store import describe_environment
from experiments.data import PAGE, SPLITS, Data

# The system counts peak memory in bytes on macOS, and in kibibytes elsewhere.
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

# The runs of each file in a folder of results, by the file's name.
Results = dict[str, pd.DataFrame]
Result = TypeVar("Result")


class Trial(NamedTuple):
    """One run: what tells it from the others in its file, and the work that gives its figures."""

    key: Record
    measure: Callable[[], Record]


class Part(NamedTuple):
    """One file of results: the trials of a seed, and the usual number of seeds."""

    trials: Callable[[Data], Iterable[Trial]]
    seeds: int = 3


def new_flags(name: str, summary: str | None) -> Flags:
    """The flags of `python -m experiments.NAME`, for an experiment that reads data."""
    flags = Flags(f"python -m experiments.{name} [flags]", summary or "")
    flags.add("data_dir", f"The folder with the data; {PAGE} lists its files.")
    return flags


def part_flags(name: str, summary: str | None, parts: Iterable[str], noun: str) -> Flags:
    """The flags that `run_parts` reads. The flag `noun` picks among the parts."""
    flags = new_flags(name, summary)
    flags.add(noun, "What to measure; with none, the stored results are shown.", ",".join(parts))
    flags.add("seeds", "How many seeds, in place of each part's own number.", kind=int)
    flags.add("split", "test, or dev to judge by a quarter of the training rows.", "test")
    flags.add("out", "Runs in this folder are not repeated.", f"experiments/results/{name}")
    flags.add("overwrite", "Discards the stored runs of what is measured.", kind=bool)
    return flags


def run_parts(parts: Mapping[str, Part], values: Values, noun: str) -> Results:
    """Measures what the flags ask for and the folder lacks, and gives all that it then holds."""
    named = [name for name in values[noun].split(",") if name not in ("", "none")]
    names = [checks.choice(parts)(noun.removesuffix("s"), name) for name in named]
    split = checks.choice(SPLITS)("split", values["split"])
    seeds = None if values["seeds"] is None else checks.COUNT("seeds", values["seeds"])
    out = Path(values["out"]).expanduser() / ("" if split == "test" else split)

    runtime.start_jax()
    with console.progress() as update:
        for index, name in enumerate(names):
            trials = (
                Trial({"seed": seed} | trial.key, trial.measure)
                for seed in range(seeds or parts[name].seeds)
                for trial in parts[name].trials(Data(values["data_dir"], split, seed))
            )
            update(index / len(names), name)
            complete(out / f"{name}.json", trials, values["overwrite"])
    return read_folder(out)


def complete(path: Path, trials: Iterable[Trial], overwrite: bool = False) -> None:
    """Adds to the file the trials that it lacks, each as soon as it is done.

    A run of an older learner counts as lacking, and stays until its trial replaces it.
    """
    records = read_records(path) if path.exists() and not overwrite else []
    for key, measure in trials:
        at = next((i for i, run in enumerate(records) if key.items() <= run.items()), len(records))
        if at == len(records) or records[at].get("auto_version") != auto.VERSION:
            records[at : at + 1] = [key | _rounded(measure()) | {"auto_version": auto.VERSION}]
            write_runs(path, records, describe_environment())


def read_records(path: Path) -> list[Record]:
    stored = json.loads(path.read_text())
    check_format(stored, FORMAT, path)
    return stored["runs"]


def read_folder(folder: Path) -> Results:
    return {path.stem: pd.DataFrame(read_records(path)) for path in sorted(folder.glob("*.json"))}


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Calls a module's function in a new Python process, apart from whatever ran before it."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes() -> int:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT


def _rounded(record: Mapping[str, Any]) -> Record:
    return {k: round(float(v), 4) if isinstance(v, float) else v for k, v in record.items()}
