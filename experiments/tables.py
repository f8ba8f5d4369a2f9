"""Stored runs as the manual's tables, in Markdown."""

from collections.abc import Callable, Iterable

import pandas as pd


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def percent(share: float) -> str:
    return "–" if pd.isna(share) else f"{100 * share:.1f}"


def spread(shares: pd.Series, error: Callable[[pd.Series], float] = pd.Series.std) -> str:
    """The mean in percent, with its deviation or another `error` if there are several."""
    mean = percent(shares.mean())
    return f"{mean} ± {percent(error(shares))}" if len(shares) > 1 else mean


def crossed(runs: pd.DataFrame, down: str, across: str) -> str:
    """The runs' accuracy, with a row for each value of `down` and a column for each of `across`."""
    cells = runs.groupby([down, across]).accuracy.agg(spread)
    names = list(runs[across].unique())
    rows = ([row, *(cells.get((row, name), "–") for name in names)] for row in runs[down].unique())
    return markdown([down, *names], rows)
