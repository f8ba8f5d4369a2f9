"""The command that a user runs next, written so that it can be pasted into a shell."""

import csv
import io
import shlex
from collections.abc import Mapping


def command_line(command: str, data: object, flags: Mapping[str, object]) -> str:
    """The call of `cll-jax` on a file or a list of files, with those flags that have a value."""
    texts = {name: _as_flag(value) for name, value in flags.items() if value}
    written = (f"--{name}={shlex.quote(text)}" for name, text in texts.items())
    files = map(str, data if isinstance(data, list) else [data])
    return " ".join(["cll-jax", command, shlex.join(files), *written])


def _as_flag(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()
