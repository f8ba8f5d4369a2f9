"""Files of runs, such as results.json: writing them and reading them back."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax._base.files import check_format, write_text

FORMAT = 1
RESULTS_FILE = "results.json"
# One run as JSON data: its id, its settings and its figures.
Record = dict[str, Any]

# Every run has these figures, in this order.
FIGURES = (
    "diverged",
    "diverged_at_epoch",
    "test_accuracy",
    "test_accuracy_last_tenth",
    "test_accuracy_at_best_validation",
    "best_validation_epoch",
    "validation_loss",
    "validation_hit_rate",
    "validation_brier",
    "ascent_share",
    "per_class_accuracy",
    "estimated_shares",
    "history",
)
# Any other entry of a record tells runs apart, as a setting does.
NOT_SETTINGS = frozenset({"id", "seconds", "chosen", "saw_true_labels", *FIGURES})
# The first release did not write these.
_LATER_ENTRIES = (
    "encoder",
    "effort",
    "candidate_rate",
    "human_labels",
    "validation_brier",
    "augment",
    "code",
    "estimated_shares",
)


class DamagedResults(InputError):
    """A results file that cannot be parsed, as against one that is missing or too new."""


def write_runs(
    path: str | os.PathLike[str],
    runs: Sequence[Record] | Mapping[str, Record],
    environment: Mapping[str, object] | None = None,
) -> None:
    """Writes {"format": 1, "environment": …, "runs": …} with one run a line."""
    if isinstance(runs, Mapping):
        lines = [f"{_json(identity)}: {_json(run)}" for identity, run in runs.items()]
        opening, closing = "{", "}"
    else:
        lines = [_json(run) for run in runs]
        opening, closing = "[", "]"
    fields = [f'"format": {FORMAT}']
    if environment is not None:
        fields.append(f'"environment": {_json(environment)}')
    fields.append(f'"runs": {opening}\n' + ",\n".join(lines) + f"\n{closing}")
    write_text(path, "{" + ", ".join(fields) + "}\n")


def read_runs(path: Path) -> list[Record]:
    """The runs of one results file."""
    try:
        stored = json.loads(path.read_bytes())
        if "format" not in stored:
            raise KeyError("format")
        check_format(stored, FORMAT, path)
        return [up_to_date({"id": run["id"], **run}) for run in stored["runs"]]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError) as error:
        raise DamagedResults(f"{path} is damaged or is not a results file.") from error


def read_results(source: Path) -> list[Record]:
    """The runs of a results file, of a folder's own, or else of all those below the folder."""
    if not source.is_dir():
        paths = [source]
    elif (source / RESULTS_FILE).exists():
        paths = [source / RESULTS_FILE]
    else:
        paths = sorted(source.rglob(RESULTS_FILE))
    # A run that two folders hold counts once, unless it differs in what its id leaves out.
    records = {
        (run["id"], run.get("auto_version"), run.get("encoder_precision"), run["code"]): run
        for path in paths
        for run in read_runs(path)
    }
    if not records:
        raise InputError(f"There are no finished runs in {source}.")
    return list(records.values())


def up_to_date(record: Record) -> Record:
    """The record with the entries that an earlier release did not write."""
    record = record | {name: record.get(name) for name in _LATER_ENTRIES}
    record["saw_true_labels"] = (
        record.get("assume") == "measured" or record.get("method") == "supervised"
    )
    if record["encoder"]:
        record.setdefault("encoder_precision", "float32")
    is_auto = record.get("method") == "auto"
    record.setdefault("precision", None if is_auto else "float32")
    if is_auto:
        record.setdefault("auto_version", 1)
    return record


def _json(value: object) -> str:
    return json.dumps(value, allow_nan=False)
