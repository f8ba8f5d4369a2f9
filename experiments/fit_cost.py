"""Time of `cll-jax fit` with nothing compiled, and memory over many fits in one process.

Run it on an idle machine, as `python -m experiments.fit_cost --data_dir=DIR`.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

import cll_jax
from cll_jax.cli.main import guarded
from experiments.data import Data
from experiments.predict_cost import CHECKOUT, checkouts_with, measure
from experiments.tables import markdown
from experiments.trials import in_new_process, new_flags

_ROWS = 5_000


def main(arguments: Sequence[str]) -> None:
    flags = new_flags("fit_cost", __doc__.splitlines()[0])
    flags.add("baseline", "The folder of another checkout, to measure in turn with this one.")
    flags.add("rounds", "How often each fit is timed.", 3, int)
    values = flags.parse(arguments)
    checkouts, rows = checkouts_with(values["baseline"]), []
    with tempfile.TemporaryDirectory() as folder:
        pendigits = _write_pendigits(Data(values["data_dir"]), Path(folder))
        for table in (CHECKOUT / "examples" / "penguins.csv", pendigits):
            in_turn = [
                [_cold_fit(checkout, table) for checkout in checkouts.values()]
                for _ in range(values["rounds"])
            ]
            seconds = map(statistics.median, zip(*in_turn, strict=True))
            rows.append([table.stem, *(f"{each:.1f} s" for each in seconds)])
    print(markdown(["table", *checkouts], rows))
    megabytes = in_new_process(_many_shapes)
    print("\n" + ", ".join(f"{megabytes[n - 1]:.0f} MB after {n} fits" for n in (10, 50, 100)))


def _write_pendigits(data: Data, folder: Path) -> Path:
    frame, classes = data.table("pendigits")
    frame["not"] = (classes + np.random.default_rng(0).integers(1, 10, len(frame))) % 10
    frame.sample(_ROWS, random_state=0).to_csv(folder / "pendigits.csv", index=False)
    return folder / "pendigits.csv"


def _cold_fit(checkout: Path, table: Path) -> float:
    """Seconds from the start of Python to its end, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CLL_JAX_CACHE"], started = folder, time.perf_counter()
        measure(checkout, Path(folder), "fit", str(table), "--not_column=not", "--out=model.cll")
        return time.perf_counter() - started


def _many_shapes() -> list[float]:
    """The process's memory after each fit, all of which differ in their rows and columns."""
    generator, megabytes = np.random.default_rng(0), []
    for width in generator.permutation(100) + 2:
        rows, size = generator.integers(100, 600), generator.integers(2, 9)
        y = generator.integers(size, size=rows)
        x = generator.normal(size=(rows, width)) + 2 * generator.normal(size=(size, width))[y]
        labels = (y + generator.integers(1, size, rows)) % size
        cll_jax.ComplementaryClassifier().fit(x, labels).predict(x)
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    return megabytes


if __name__ == "__main__":
    sys.exit(guarded(main, None))
