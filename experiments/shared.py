"""What the comparisons have in common: their data's files, their stored runs and their tables."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import check_format
from cll_jax.sweeps.records import FORMAT, Record

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# The runs of each file in a folder of results, by the file's name.
Results = dict[str, pd.DataFrame]


def existing(path: Path, page: str) -> Path:
    """Refuses a data file that is not there, and names the manual's page that describes it."""
    if not path.is_file():
        raise InputError(f"{path} is missing. {page} lists the files that are needed.")
    return path


def rounded(record: Mapping[str, Any]) -> Record:
    """The record with four decimals in its fractions, as it is stored."""
    return {k: round(float(v), 4) if isinstance(v, float) else v for k, v in record.items()}


def read_records(path: Path) -> list[Record]:
    stored = json.loads(path.read_text())
    check_format(stored, FORMAT, path)
    return stored["runs"]


def read_folder(folder: Path) -> Results:
    return {path.stem: pd.DataFrame(read_records(path)) for path in sorted(folder.glob("*.json"))}


def spread(shares: pd.Series) -> str:
    """The mean in percent, with the standard deviation if there are several."""
    mean = f"{100 * shares.mean():.1f}"
    return f"{mean} ± {100 * shares.std():.1f}" if len(shares) > 1 else mean


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
