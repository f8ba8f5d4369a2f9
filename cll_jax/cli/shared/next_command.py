"""The command that a user runs next, written so that it can be pasted into a shell."""

import csv
import io
import shlex
from collections.abc import Mapping

READING_FLAGS = ("sheet", "encoding", "decimal", "date_order")


def command_line(command: str, data: object, flags: Mapping[str, object]) -> str:
    """The call of `cll-jax` on a file or a list of files, with those flags that have a value."""
    files = map(str, data if isinstance(data, list) else [data])
    return " ".join(["cll-jax", command, shlex.join(files), *written(flags)])


def written(flags: Mapping[str, object]) -> list[str]:
    """Each flag that has a value, as it is typed."""
    return [f"--{name}={shlex.quote(_as_flag(value))}" for name, value in flags.items() if value]


def audit_flags(values: Mapping[str, object]) -> dict[str, object]:
    """This call's flags that `ask` and `evaluate` need too, to open the model and to read DATA."""
    flags = {name: values.get(name) for name in ("id_column", *READING_FLAGS)}
    # A model file holds no network of the user's own, and does not know where an encoder has moved.
    if ":" in str(values.get("model")):
        flags["model"] = values["model"]
    return flags | {"encoder": values.get("model_file") and values["encoder"]}


def _as_flag(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()
