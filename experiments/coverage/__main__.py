"""How often the report's interval holds the true accuracy. Every label is simulated."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import cll_jax
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Flags
from experiments.coverage.fits import fits, small_fits
from experiments.coverage.worlds import CASES, Case, World, own_audit
from experiments.tables import markdown, percent

# Each trial draws one value of each setting.
SETTINGS = {
    "classes": (2, 4, 10, 77, 300),
    "rows": (30, 300, 3000),
    "accuracy": (0.1, 0.6, 0.8, 0.95),
    "copies": (1, 3),
}


def trial(case: Case, seed: int, settings: dict[str, tuple] = SETTINGS) -> dict[str, object]:
    generator = np.random.default_rng([seed, CASES.index(case)])
    drawn = {name: generator.choice(values).item() for name, values in settings.items()}
    world = World(
        drawn["classes"], drawn["rows"], drawn["accuracy"], int(generator.integers(2**32))
    )
    report = world.report(case.draw(world), drawn["copies"])
    return {"labels": case.title, "is_fair": case.is_fair} | drawn | outcome(report, world.accuracy)


def outcome(report: cll_jax.Report | None, accuracy: float) -> dict[str, Any]:
    """A report without a figure misses on neither side."""
    _, low, high = (report and report.accuracy) or (np.nan,) * 3
    return {
        "measured": not np.isnan(low),
        "low too high": low > accuracy,
        "high too low": high < accuracy,
        "doubted": bool(report is None or report.bias or report.doubts),
        "true": accuracy,
        "low": low,
    }


def usefulness(trials: int = 200) -> float:
    """The median low end of 200 careful audits of a model that is 90% right, among ten classes."""
    worlds = (World(10, 200, 0.9, seed) for seed in range(trials))
    return float(np.median([outcome(each.report(own_audit(each)), 0.9)["low"] for each in worlds]))


def table(trials: pd.DataFrame, by: str, columns: Sequence[str] = ()) -> str:
    """The shares of the trials with each outcome, and the means of some more columns, in %."""
    columns = ["measured", "low too high", "high too low", "doubted", *columns]
    means = trials.groupby(by, sort=by != "labels")[columns].mean()
    rows = ([str(name), *map(percent, row)] for name, row in means.iterrows())
    return markdown([by, *columns], rows)


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.coverage [flags]", __doc__)
    flags.add("trials", "How many made-up models for each source of labels.", 200, int)
    flags.add("seeds", "How many real fits of each kind.", 3, int)
    flags.add("small_seeds", "How many fits of each kind on a small table.", 20, int)
    values = flags.parse(arguments)
    runtime.start_jax()
    made_up, real = [], []
    with console.progress() as update:
        for seed in range(values["trials"]):
            update(seed / values["trials"], "made-up models")
            made_up += [trial(case, seed) for case in CASES]
        for seed in range(values["seeds"]):
            update(seed / values["seeds"], "real fits")
            real += [
                {"labels": title} | outcome(report, true) for title, report, true in fits(seed)
            ]
        for seed in range(values["small_seeds"]):
            update(seed / values["small_seeds"], "small fits")
            real += [{"labels": title} | outcome(r, true) for title, r, true in small_fits(seed)]
    if made_up:
        print(
            f"200 careful audits of a model that is 90% right: median low end {usefulness():.1%}.\n"
        )
        trials = pd.DataFrame(made_up)
        fair, unfair = trials[trials.is_fair], trials[~trials.is_fair]
        unfair = unfair.assign(labels=unfair.labels + ", " + unfair.rows.astype(str) + " rows")
        print(table(fair, "labels"), end="\n\n")
        print(table(unfair.sort_values(["rows", "labels"]), "labels"), end="\n\n")
    if real:
        print(table(pd.DataFrame(real), "labels", ["low", "true"]))


if __name__ == "__main__":
    sys.exit(guarded(main, None))
