"""`python -m experiments.questions`: measures chosen questions, and prints the manual's table."""

import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.environment import describe_environment
from cll_jax.sweeps.records import write_runs
from experiments.questions.cases import CASES, PAGE
from experiments.questions.measuring import KINDS, measure
from experiments.shared import Results, markdown, read_folder, read_records, rounded, spread


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.questions [flags]", __doc__)
    flags.add("data_dir", f"The folder with the data; {PAGE} lists its files.")
    flags.add("cases", "What to measure; with none, the stored results are shown.", ",".join(CASES))
    flags.add("kinds", "Which labels to compare.", ",".join(KINDS))
    flags.add("seeds", "How many seeds.", 3, int)
    flags.add("out", "Runs in this folder are not repeated.", "experiments/results/questions")
    values = flags.parse(arguments)
    named = [name for name in values["cases"].split(",") if name not in ("", "none")]
    names = [checks.choice(CASES)("case", name) for name in named]
    kinds = [checks.choice(KINDS)("kind", kind) for kind in values["kinds"].split(",")]
    if names and values["data_dir"] is None:
        raise InputError(f"Give --data_dir. {PAGE} lists the files that it must hold.")
    runs = list(itertools.product(kinds, range(checks.COUNT("seeds", values["seeds"])), names))
    runtime.start_jax()
    out = Path(values["out"]).expanduser()
    with console.progress() as update:
        for index, (kind, seed, name) in enumerate(runs):
            update(index / len(runs), f"{name}, {kind}, seed {seed}")
            _complete(out / f"{name}.json", Path(values["data_dir"]).expanduser(), kind, seed)
    print(table(read_folder(out)))


def _complete(path: Path, data_dir: Path, kind: str, seed: int) -> None:
    """Measures whichever of a run's budgets the file lacks, and stores each at once."""
    case, records = CASES[path.stem], read_records(path) if path.exists() else []
    done = [each["questions"] for each in records if (each["kind"], each["seed"]) == (kind, seed)]
    if budgets := [budget for budget in case.budgets if budget not in done]:
        for record in measure(case, case.load(data_dir, seed), kind, budgets, seed):
            records.append(rounded({"kind": kind, "seed": seed, **record}))
            write_runs(path, records, describe_environment())


def table(results: Results) -> str:
    """Test accuracy for each data set and number of questions, with a column for each kind."""
    rows = []
    for name in (name for name in CASES if name in results):
        for budget, runs in results[name].groupby("questions"):
            by_kind = (runs["accuracy"][runs["kind"] == kind] for kind in KINDS)
            cells = [spread(accuracies) if len(accuracies) else "" for accuracies in by_kind]
            rows.append([CASES[name].title, f"{budget:,}", *cells])
    return markdown(["data", "questions", "chosen", "random", "as many true labels"], rows)


if __name__ == "__main__":
    sys.exit(guarded(main, None))
