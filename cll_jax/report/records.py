"""results.json: writing it, reading it, and grouping its runs."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cll_jax.errors import InputError
from cll_jax.files import check_format, write_text

RESULTS_FORMAT = 1
Record = dict[str, Any]

# Everything else in a record is a setting.
_FIGURES = re.compile(
    r"id|seconds|history|diverged.*|test_accuracy.*|best_validation_epoch"
    r"|validation_(loss|hit_rate)|ascent_share|per_class_accuracy"
)
# These follow from the loss or the method where they do not apply, and are then None.
_DEPENDENT = ("beta", "gamma", "gce_q", "sl_alpha", "sl_a", "noise_pairs")


def write_results(folder: Path, records: Sequence[Record], environment: dict[str, Any]) -> None:
    """Writes results.json, one run a line."""
    head = json.dumps({"format": RESULTS_FORMAT, "environment": environment})[:-1]
    runs = ",\n".join(json.dumps(record, allow_nan=False) for record in records)
    write_text(folder / "results.json", f'{head}, "runs": [\n{runs}\n]}}\n')


def read_results(source: Path) -> list[Record]:
    """The runs of a results file, of a folder's own, or else of all those below the folder."""
    if not source.is_dir():
        paths = [source]
    elif (source / "results.json").exists():
        paths = [source / "results.json"]
    else:
        paths = sorted(source.rglob("results.json"))
    records = {}
    for path in paths:
        try:
            stored = json.loads(path.read_bytes())
            check_format(stored, RESULTS_FORMAT, path)
            records |= {run["id"]: run for run in stored["runs"]}
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged or is not a results file.") from error
    if not records:
        raise InputError(f"There are no finished runs in {source}.")
    return list(records.values())


def varying_settings(records: Sequence[Record], ignore: Iterable[str] = ()) -> list[str]:
    """The names of the settings that tell these runs apart."""

    def values(name: str) -> set[str]:
        found = (record.get(name) for record in records)
        return {repr(value) for value in found if value is not None or name not in _DEPENDENT}

    names = [name for name in records[0] if not _FIGURES.fullmatch(name) and name not in ignore]
    return [name for name in names if len(values(name)) > 1]


def group_by(records: Iterable[Record], names: Sequence[str]) -> list[list[Record]]:
    """The runs that agree on these settings, in order of first appearance."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(repr([record.get(name) for name in names]), []).append(record)
    return list(groups.values())


def describe(record: Record, names: Iterable[str]) -> str:
    """A short label from some of a run's settings."""
    parts = []
    for name in names:
        value = record.get(name)
        text = f"{value:g}" if isinstance(value, float) else str(value)
        if value is None:
            continue
        if name == "loss":
            parts.append(text.upper() if len(text) <= 4 else text)
        elif name in ("dataset", "method", "model", "noise"):
            parts.append(text)
        else:
            parts.append(f"{'η' if name == 'noise_rate' else name} = {text}")
    return ", ".join(parts)
