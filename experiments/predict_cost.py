"""Processor time and peak memory of `cll-jax predict` on long CSV files.

Run it as `python -m experiments.predict_cost`. The tables are made up, and their labels simulated.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.cli.main import guarded
from cll_jax.cli.shared.flags import Flags
from experiments.tables import markdown
from experiments.trials import MAXRSS_UNIT

CHECKOUT = Path(__file__).parent.parent
KINDS = ("numbers", "mixed")
_CLASSES = np.array(["north", "east", "south", "west"])
_NUM_INPUTS = 20
_TRAINING_ROWS = 1_000


def made_up_table(kind: str, num_rows: int, seed: int) -> pd.DataFrame:
    """Gives 20 inputs and a label. In a mixed table, four are categories and one is a date."""
    rng = np.random.default_rng(seed)
    y = rng.integers(len(_CLASSES), size=num_rows)
    x = rng.normal(size=(num_rows, _NUM_INPUTS)) + 3 * np.eye(len(_CLASSES), _NUM_INPUTS)[y]
    table = pd.DataFrame(x.round(4)).add_prefix("x")
    if kind == "mixed":
        for name in table.columns[-5:-1]:
            table[name] = rng.choice(["red", "green", "blue", "grey, dark"], num_rows)
        table[table.columns[-1]] = np.datetime64("2020-01-01") + rng.integers(1500, size=num_rows)
    table["not"] = _CLASSES[(y + rng.integers(1, len(_CLASSES), num_rows)) % len(_CLASSES)]
    return table


def write_copies(path: Path, table: pd.DataFrame, copies: int) -> None:
    """Repeats the rows, which keeps this process small. A child's peak starts at its parent's."""
    header, rows = table.to_csv(index=False, lineterminator="\n").split("\n", 1)
    with path.open("w") as file:
        file.writelines([header, "\n", *[rows] * copies])


def measure(checkout: Path, folder: Path, *arguments: str) -> tuple[float, float]:
    """Runs that checkout's `cll-jax` in `folder`, and gives its processor seconds and peak MB."""
    search_path = [str(checkout.absolute()), *filter(None, [os.environ.get("PYTHONPATH")])]
    process = subprocess.Popen(
        [sys.executable, "-m", "cll_jax", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise InputError(f"`cll-jax {arguments[0]}` of {checkout} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * MAXRSS_UNIT / 1e6


def checkouts_with(baseline: str | None) -> dict[str, Path]:
    """The baseline's folder, if one is given, and this checkout's."""
    if not baseline:
        return {"this checkout": CHECKOUT}
    if not (Path(baseline).expanduser() / "cll_jax").is_dir():
        raise InputError(f"{baseline} is not a checkout of cll_jax.")
    return {"baseline": Path(baseline).expanduser(), "this checkout": CHECKOUT}


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.predict_cost [flags]", __doc__.splitlines()[0])
    flags.add("baseline", "The folder of another checkout, to measure in turn with this one.")
    flags.add("rows", "The rows of the short file. The long one has ten times more.", 100_000, int)
    flags.add("rounds", "How often the short file is timed.", 3, int)
    values = flags.parse(arguments)
    checkouts = checkouts_with(values["baseline"])
    rows: list[list[str]] = []
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            rows += _compare(kind, checkouts, Path(folder), values["rows"], values["rounds"])
    print(markdown(["table", "rows", "code", "processor seconds", "range", "peak MB"], rows))


def _compare(
    kind: str, checkouts: dict[str, Path], folder: Path, rows: int, rounds: int
) -> Iterator[list[str]]:
    def predict(name: str) -> tuple[float, float]:
        (folder / "out.csv").unlink(missing_ok=True)
        return measure(checkouts[name], folder, "predict", "model.cll", "data.csv", "--out=out.csv")

    def row(name: str, num_rows: int, runs: Sequence[tuple[float, float]]) -> list[str]:
        seconds, megabytes = zip(*runs, strict=True)
        times = f"{statistics.median(seconds):.1f}", f"{min(seconds):.1f}–{max(seconds):.1f}"
        return [kind, f"{num_rows:,}", name, *times, f"{max(megabytes):,.0f}"]

    # The baseline fits the one model that both sides use, since it may not read a newer file.
    write_copies(folder / "data.csv", made_up_table(kind, _TRAINING_ROWS, seed=0), 1)
    oldest = next(iter(checkouts.values()))
    measure(oldest, folder, "fit", "data.csv", "--not_column=not", "--out=model.cll")
    for name in checkouts:
        predict(name)  # This fills the cache of compiled programs.

    table = made_up_table(kind, rows, seed=1)
    write_copies(folder / "data.csv", table, 1)
    in_turn = [{name: predict(name) for name in checkouts} for _ in range(rounds)]
    for name in checkouts:
        yield row(name, rows, [runs[name] for runs in in_turn])
    write_copies(folder / "data.csv", table, 10)
    yield row("this checkout", 10 * rows, [predict("this checkout")])


if __name__ == "__main__":
    sys.exit(guarded(main, None))
