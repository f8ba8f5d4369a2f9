"""Measures the default learner, and prints the manual's tables."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path

from cll_jax._base.files import atomic_path
from cll_jax.cli.main import guarded
from experiments.auto import ablation, accuracy, summary
from experiments.trials import Part, part_flags, run_parts

PARTS = {
    **{name: Part(functools.partial(accuracy.scratch, name=name)) for name in summary.SCRATCH},
    "ablation": Part(accuracy.causes),
    "parts": Part(ablation.ablation, 1),
    "eleven": Part(accuracy.eleven),
    "spoiled": Part(accuracy.spoiled),
    "tables": Part(lambda data: accuracy.small_tables(data, ("auto",)), 10),
    "baselines": Part(lambda data: accuracy.small_tables(data, accuracy.BASELINES), 10),
    "pretrained": Part(accuracy.pretrained),
    "text": Part(accuracy.text),
    "cost": Part(accuracy.cost, 1),
    "deep": Part(accuracy.deep, 1),
}


def main(arguments: Sequence[str]) -> None:
    flags = part_flags("auto", __doc__, PARTS, "parts")
    flags.add("figure", "The picture of accuracy against noise.", "docs/figures/noise.png")
    values = flags.parse(arguments)
    results = run_parts(PARTS, values, "parts")
    print("\n\n".join(summary.tables(results)))
    if all(name in results for name in summary.PAPER_SETS):
        with atomic_path(Path(values["figure"])) as temporary:
            summary.plot(results).savefig(temporary, dpi=130)


if __name__ == "__main__":
    sys.exit(guarded(main, None))
