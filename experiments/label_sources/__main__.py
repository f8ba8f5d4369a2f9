"""`python -m experiments.label_sources`: measures each kind of labels, and prints the table."""

import sys
from collections.abc import Sequence
from pathlib import Path

from cll_jax._base import checks
from cll_jax._base.errors import InputError, unknown_name
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags
from experiments.label_sources import summary
from experiments.label_sources.cases import CASES
from experiments.label_sources.data import PAGE, SPLITS, Data
from experiments.label_sources.measuring import measure
from experiments.shared import read_folder


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.label_sources [flags]", __doc__)
    flags.add("data_dir", f"The folder with the data; {PAGE} lists its files.")
    flags.add("rows", "What to measure; with none, the stored results are shown.", ",".join(CASES))
    flags.add("seeds", "How many seeds.", 3, int)
    flags.add("split", "test, or dev to judge by a quarter of the training rows.", "test")
    flags.add(
        "out", "The results go in its folder for the split.", "experiments/results/label_sources"
    )
    flags.add(
        "overwrite", "Discards the stored runs of these rows, in place of resuming.", kind=bool
    )
    values = flags.parse(arguments)
    names = [name for name in values["rows"].split(",") if name not in ("", "none")]
    if unknown := [name for name in names if name not in CASES]:
        raise unknown_name("row", unknown[0], [*CASES, "none"])
    if values["split"] not in SPLITS:
        raise unknown_name("split", values["split"], SPLITS)
    if names and values["data_dir"] is None:
        raise InputError(f"Give --data_dir. {PAGE} lists the files that it must hold.")
    seeds = range(checks.COUNT("seeds", values["seeds"]))
    runtime.start_jax()
    out = Path(values["out"]).expanduser() / values["split"]
    with console.progress() as update:
        for index, name in enumerate(names):
            runs = [Data(Path(values["data_dir"]).expanduser(), values["split"], s) for s in seeds]
            for record in measure(name, runs, out, values["overwrite"]):
                update(index / len(names), f"{name}, seed {record['seed']}")
    print(summary.table(read_folder(out)))


if __name__ == "__main__":
    sys.exit(guarded(main, None))
