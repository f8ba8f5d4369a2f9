"""Peak memory of `fit` at the limits on size, on made-up data with simulated labels.

Run it as `python -m experiments.memory`.
"""

import contextlib
import functools
import io
import os
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

import cll_jax
from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax._base.limits import LIMITS
from cll_jax.auto import recipe
from cll_jax.cli import main as commands
from cll_jax.cli.shared.flags import Flags
from cll_jax.inputs import scaling
from cll_jax.inputs.scaling import COMPONENTS
from cll_jax.sweeps.records import Record
from cll_jax.training import crossfit
from experiments.tables import markdown
from experiments.trials import Trial, complete, in_new_process, peak_bytes, read_records

STORED = Path(__file__).parent / "results" / "memory.json"
_ROWS, _COLUMNS, _FEATURES = LIMITS["rows"], LIMITS["columns"], LIMITS["features"]
_CELLS, _PAIRS = LIMITS["cells (rows × columns)"], LIMITS["rows × classes"]
_CLASSES, _FEW_CLASSES = LIMITS["classes"], 4
_CATEGORIES = 200
_WORDS_IN_A_ROW, _WORDS_OF_TEXTS = 20, 20_000
_CELLS_WRITTEN_AT_ONCE, _ROWS_WRITTEN_AT_ONCE = 20_000_000, 200_000
# Past these sizes the code works on a sample or in turns, so that memory stops growing. A share of
# the rows gets that share of them, or its memory would grow faster than the whole's does.
_BOUNDS_ON_ROWS = (
    (recipe, "_MOST_VALUES"),
    (recipe, "_MOST_ROWS"),
    (crossfit, "_STACK_VALUES"),
    (scaling, "_MOST_SVD_ROWS"),
)


class Corner(NamedTuple):
    """Data that reaches one limit or several.

    Attributes:
        columns: a table's, the labels included, or a matrix's.
        cells: "numbers" with four decimals, "categories", "texts" for TF-IDF, or "words" of a
            sparse matrix.
        labels: "not" for one such label a row, or "candidates" for two classes that are left open.
        shrinks: the sizes that are cut to measure a share of it.
    """

    rows: int
    columns: int
    classes: int
    cells: str = "numbers"
    labels: str = "not"
    shrinks: tuple[str, ...] = ("rows",)

    def scaled(self, share: float) -> "Corner":
        return self._replace(**{name: round(share * getattr(self, name)) for name in self.shrinks})


CORNERS = {
    "long": Corner(_ROWS, _CELLS // _ROWS, _PAIRS // _ROWS),
    "wide": Corner(_CELLS // _COLUMNS, _COLUMNS, _FEW_CLASSES, shrinks=("columns",)),
    "classes": Corner(_PAIRS // _CLASSES, 20, _CLASSES),
    "candidates": Corner(_ROWS, 20, _PAIRS // _ROWS, labels="candidates"),
    "categories": Corner(
        2_000, _FEATURES // _CATEGORIES, _FEW_CLASSES, "categories", shrinks=("columns",)
    ),
    "texts": Corner(
        LIMITS["embedded numbers (rows × width)"] // COMPONENTS, 2, _FEW_CLASSES, "texts"
    ),
    "sparse": Corner(_ROWS, _FEATURES, _FEW_CLASSES, "words", shrinks=("rows", "columns")),
}


def made_up_table(corner: Corner, rows: int, generator: np.random.Generator) -> pa.Table:
    """Rows whose class shifts one of their cells."""
    y, not_y = _classes(corner, rows, generator)
    x = generator.standard_normal((corner.columns - 1, rows))
    x[y % len(x), np.arange(rows)] += 3
    names = np.array([f"c{number}" for number in range(max(corner.classes, _CATEGORIES))])
    if corner.cells == "categories":
        columns = [pa.array(names).take(codes) for codes in (x * 1000).astype(int) % _CATEGORIES]
    elif corner.cells == "texts":
        words = _words(y, _WORDS_OF_TEXTS, generator).astype(str)
        columns = [pa.array([" ".join(text) for text in words.tolist()])]
    else:
        columns = list(x.round(4))
    labels = names[not_y] if corner.labels == "not" else np.char.add(names[y], "|" + names[not_y])
    return pa.table([*columns, labels], [*(f"x{n}" for n in range(len(x))), corner.labels])


def write_data(corner: Corner, path: Path) -> None:
    rows, generator = corner.rows, np.random.default_rng(0)
    if corner.cells == "words":
        y, not_y = _classes(corner, rows, generator)
        words = _words(y, corner.columns, generator)
        starts = np.arange(0, words.size + 1, _WORDS_IN_A_ROW, dtype=np.int32)
        x = sparse.csr_array((np.ones(words.size), words.ravel(), starts), (rows, corner.columns))
        sparse.save_npz(path, x, compressed=False)
        np.save(path.with_suffix(".npy"), not_y)
        return
    step = min(_CELLS_WRITTEN_AT_ONCE // corner.columns, _ROWS_WRITTEN_AT_ONCE)
    with pyarrow.csv.CSVWriter(path, made_up_table(corner, 1, generator).schema) as file:
        for start in range(0, rows, step):
            file.write(made_up_table(corner, min(step, rows - start), generator))


def fit(corner: Corner, share: float, path: Path, cap_gb: float) -> Record:
    """Fits in this process, which must be a new one, and gives its time and its peak."""
    threading.Thread(target=_exit_above, args=[cap_gb], daemon=True).start()
    for module, name in _BOUNDS_ON_ROWS if "rows" in corner.shrinks else ():
        setattr(module, name, round(share * getattr(module, name)))
    if corner.cells == "words":
        classifier = cll_jax.ComplementaryClassifier(epochs=1)
        classifier.fit(sparse.load_npz(path), np.load(path.with_suffix(".npy")))
        classifier.save(path.with_suffix(".cll"))
    else:
        flags = [f"--{corner.labels}_column={corner.labels}", f"--out={path.with_suffix('.cll')}"]
        flags += ["--text_column=x0", "--encoder=tfidf"] if corner.cells == "texts" else []
        with contextlib.redirect_stdout(io.StringIO()):
            if commands.main(["fit", str(path), "--epochs=1", *flags]):
                raise InputError(f"The fit of {corner} failed.")
    return {"peak_gb": peak_bytes() / 1e9, "processor_seconds": round(time.process_time())}


def measure(name: str, share: float, cap_gb: float) -> Record:
    """A child's peak starts at its parent's, so even the data is written by another process."""
    corner = CORNERS[name].scaled(share)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.npz" if corner.cells == "words" else "data.csv")
        in_new_process(write_data, corner, path)
        try:
            return in_new_process(fit, corner, share, path, cap_gb)
        except BrokenExecutor:
            raise InputError(f"The fit of {name} died, or passed {cap_gb:g} GB.") from None


def peak_at_the_limit(peaks: Mapping[float, float]) -> str:
    """From the peaks by share: the whole's, or else the line through the two largest shares."""
    if 1 in peaks:
        return f"{peaks[1]:.1f}"
    if len(peaks) < 2:
        return "–"
    small, large = sorted(peaks)[-2:]
    slope = max(peaks[large] - peaks[small], 0) / (large - small)
    return f"{peaks[large] + slope * (1 - large):.0f}, extrapolated"


def table(records: Sequence[Record]) -> str:
    rows = []
    for name, corner in CORNERS.items():
        peaks = {run["share"]: run["peak_gb"] for run in records if run["corner"] == name}
        measured = ", ".join(f"{peak:.1f} at {share:.0%}" for share, peak in sorted(peaks.items()))
        sizes = (f"{size:,}" for size in (corner.rows, corner.columns, corner.classes))
        rows.append([name, *sizes, measured or "–", peak_at_the_limit(peaks)])
    return markdown(["corner", "rows", "columns", "classes", "measured", "at the limit"], rows)


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.memory [flags]", __doc__.splitlines()[0])
    flags.add_list("corners", f"Those to measure, of {', '.join(CORNERS)}. None prints the table.")
    flags.add("share", "The share of each corner's size to measure.", 1.0, float)
    flags.add("cap_gb", "A fit is ended once it holds more memory than this.", 16.0, float)
    flags.add("out", "The file of results. Runs that it holds are not repeated.", str(STORED))
    values = flags.parse(arguments)
    names, share, out = values["corners"] or [], values["share"], Path(values["out"]).expanduser()
    names = [checks.choice(CORNERS)("corner", name) for name in names]
    cap_gb = checks.POSITIVE("cap_gb", values["cap_gb"])
    if not 0 < share <= 1:
        raise InputError(f"--share must be above 0 and at most 1, got {share}.")
    trials = [
        Trial({"corner": name, "share": share}, functools.partial(measure, name, share, cap_gb))
        for name in names
    ]
    complete(out, trials)
    print(table(read_records(out) if out.exists() else []))


def _exit_above(cap_gb: float) -> None:
    """The system's own limits would also count the gigabytes that Arrow reserves and never uses."""
    while peak_bytes() < cap_gb * 1e9:
        time.sleep(0.05)
    os._exit(1)


def _words(y: np.ndarray, vocabulary: int, generator: np.random.Generator) -> np.ndarray:
    """The numbers of each row's words, of which the first is its class."""
    words = generator.integers(vocabulary, size=(len(y), _WORDS_IN_A_ROW), dtype=np.int32)
    words[:, 0] = y
    return words


def _classes(corner: Corner, rows: int, generator: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each row's class, and another."""
    y = generator.integers(corner.classes, size=rows)
    return y, (y + generator.integers(1, corner.classes, rows)) % corner.classes


if __name__ == "__main__":
    sys.exit(commands.guarded(main, None))
