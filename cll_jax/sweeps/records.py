"""results.json: writing it, reading it, and grouping its runs."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax._base.files import check_format, write_text

RESULTS_FORMAT = 1
Record = dict[str, Any]

# Everything else in a record is a setting.
_FIGURES = re.compile(
    r"id|seconds|history|diverged.*|test_accuracy.*|best_validation_epoch"
    r"|validation_(loss|hit_rate)|ascent_share|per_class_accuracy|chosen"
)
_NAMED_FIRST = ("dataset", "encoder", "method", "loss")


class DamagedResults(InputError):
    """A results file that cannot be parsed, as against one that is missing or too new."""


def write_results(folder: Path, records: Sequence[Record], environment: dict[str, Any]) -> None:
    """Writes results.json, one run a line."""
    head = json.dumps({"format": RESULTS_FORMAT, "environment": environment})[:-1]
    runs = ",\n".join(json.dumps(record, allow_nan=False) for record in records)
    write_text(folder / "results.json", f'{head}, "runs": [\n{runs}\n]}}\n')


def read_runs(path: Path) -> list[Record]:
    """The runs of one results file. Those from before a setting existed get None for it."""
    try:
        stored = json.loads(path.read_bytes())
        if "format" not in stored:
            raise KeyError("format")
        check_format(stored, RESULTS_FORMAT, path)
        return [{"id": run["id"], **run, "encoder": run.get("encoder")} for run in stored["runs"]]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError) as error:
        raise DamagedResults(f"{path} is damaged or is not a results file.") from error


def read_results(source: Path) -> list[Record]:
    """The runs of a results file, of a folder's own, or else of all those below the folder."""
    if not source.is_dir():
        paths = [source]
    elif (source / "results.json").exists():
        paths = [source / "results.json"]
    else:
        paths = sorted(source.rglob("results.json"))
    records = {run["id"]: run for path in paths for run in read_runs(path)}
    if not records:
        raise InputError(f"There are no finished runs in {source}.")
    return list(records.values())


def varying_settings(
    records: Sequence[Record], ignore: Iterable[str] = (), given: Sequence[str] = ()
) -> list[str]:
    """The settings that tell these runs apart, beyond those `given`.

    One that merely follows from others, as `gce_q` does from the loss, is left out.
    """
    skipped = {*ignore, *given}
    found: list[str] = []
    groups = len(group_by(records, given))
    for name in dict.fromkeys([*_NAMED_FIRST, *(name for run in records for name in run)]):
        if name in skipped or _FIGURES.fullmatch(name):
            continue
        finer = len(group_by(records, [*given, *found, name]))
        if finer > groups:
            found.append(name)
            groups = finer
    return found


def encoder_setting(records: Iterable[Record]) -> list[str]:
    """["encoder"] if any run used a pretrained one, which is then shown even if it never varies."""
    return ["encoder"] if any(run.get("encoder") for run in records) else []


def shown(record: Record, name: str) -> str:
    """A setting as a table's cell."""
    value = record.get(name)
    return "–" if value is None else f"pretrained {value}" if name == "encoder" else str(value)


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
        elif name in ("dataset", "encoder", "method", "model", "transition", "noise"):
            parts.append(shown(record, name))
        else:
            parts.append(f"{'η' if name == 'noise_rate' else name} = {text}")
    return ", ".join(parts)


def selection_criterion(protocol: str | None) -> str:
    """The validation figure whose lowest value picks an epoch or a learning rate."""
    return "validation_hit_rate" if protocol == "exclusion" else "validation_loss"


def choose_rates(records: Sequence[Record]) -> list[Record]:
    """Of runs that differ only in their learning rate, the best by validation at the last epoch.

    Test figures play no part. A diverged run is kept only if all its rivals diverged too.
    """
    chosen = []
    for rivals in group_by(records, varying_settings(records, ignore=("learning_rate",))):
        sound = [run for run in rivals if not run["diverged"]] or rivals[:1]
        criterion = selection_criterion(sound[0]["protocol"])
        if len(sound) > 1 and sound[0][criterion] is None:
            raise InputError(
                "These runs held out no rows, so no learning rate can be chosen. Give --all_rates."
            )
        chosen.append(min(sound, key=lambda run: run[criterion]))
    return chosen
