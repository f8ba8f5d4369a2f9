"""The stored runs as the manual's table."""

import pandas as pd

from experiments.label_sources.cases import CASES
from experiments.shared import Results, markdown, spread

_HEADER = ["labels", "fits", "accuracy", "confidence", "the report says", "spammer named"]


def table(results: Results) -> str:
    """In Markdown, for the cases that have been measured."""
    measured = (name for name in CASES if name in results)
    return markdown(_HEADER, ([CASES[name].title, *_cells(results[name])] for name in measured))


def _cells(runs: pd.DataFrame) -> list[str]:
    seeds = runs.groupby("seed")[["accuracy", "confidence"]].mean()
    named = f"{runs.names_spammer.sum()} of {len(runs)}" if "names_spammer" in runs else "–"
    confidence = f"{100 * seeds.confidence.mean():.1f}"
    return [str(len(runs)), spread(seeds.accuracy), confidence, _claim(runs), named]


def _claim(runs: pd.DataFrame) -> str:
    """The mean of the reports' accuracy lines, over the runs that have one."""
    claims = runs[["reported", "reported_low", "reported_high"]].dropna()
    if claims.empty:
        return "not measured"
    value, low, high = 100 * claims.mean()
    text = f"{value:.1f} ({low:.1f} to {high:.1f})"
    return text if len(claims) == len(runs) else f"{text}, in {len(claims)} of {len(runs)}"
