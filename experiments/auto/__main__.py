"""`python -m experiments.auto`: measures the default learner, and prints the manual's tables."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.files import atomic_path
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.environment import describe_environment
from cll_jax.sweeps.records import write_runs
from experiments.auto import accuracy, cost, deep, parts, public_tables, summary
from experiments.shared import read_folder, rounded

# Each part has the function that measures it, and its number of seeds.
PARTS: dict[str, tuple[Callable[[Path, Sequence[int]], accuracy.Records], int]] = {
    **{name: (functools.partial(accuracy.scratch, name=name), 3) for name in summary.SCRATCH},
    "ablation": (accuracy.ablation, 3),
    "parts": (parts.parts, 1),
    "eleven": (public_tables.eleven, 3),
    "spoiled": (public_tables.spoiled, 3),
    "tables": (accuracy.tables, 10),
    "baselines": (accuracy.baselines, 10),
    "pretrained": (accuracy.pretrained, 3),
    "text": (accuracy.text, 3),
    "cost": (cost.cost, 1),
    "deep": (deep.deep, 1),
}


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.auto [flags]", __doc__)
    flags.add("data_dir", "The folder with the data; docs/results/auto.md lists its files.")
    flags.add("parts", "What to measure; with none, the stored results are shown.", ",".join(PARTS))
    flags.add("seeds", "How many seeds, in place of each part's own number.", kind=int)
    flags.add("out", "The folder of results, with a file a part.", "experiments/results/auto")
    flags.add("figure", "The picture of accuracy against noise.", "docs/figures/noise.png")
    values = flags.parse(arguments)
    names = [name for name in values["parts"].split(",") if name not in ("", "none")]
    if unknown := [name for name in names if name not in PARTS]:
        raise unknown_name("part", unknown[0], [*PARTS, "none"])
    if names and values["data_dir"] is None:
        raise InputError("Give --data_dir. docs/results/auto.md lists the files that it must hold.")
    runtime.start_jax()
    out = Path(values["out"]).expanduser()
    with console.progress() as update:
        for index, name in enumerate(names):
            measure, seeds = PARTS[name]
            records, partial = [], out / f"{name}.partial"
            for record in measure(Path(values["data_dir"]), range(values["seeds"] or seeds)):
                records.append(rounded(record))
                write_runs(partial, records, describe_environment())
                update(index / len(names), f"{name}: {len(records)} runs")
            partial.replace(partial.with_suffix(".json"))
    results = read_folder(out)
    print("\n\n".join(summary.tables(results)))
    if all(name in results for name in summary.PAPER_SETS):
        with atomic_path(Path(values["figure"])) as temporary:
            summary.plot(results).savefig(temporary, dpi=130)


if __name__ == "__main__":
    sys.exit(guarded(main, None))
