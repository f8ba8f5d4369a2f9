"""Running a step in a process of its own, which gives a GPU's memory back and can be stopped."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

_CHECKOUT = Path(__file__).parents[2]
_BAD_INPUT = 2


class Unfinished(Exception):
    """The step crashed or ran out of time."""


class Refused(Unfinished):
    """The step said that it cannot run on this machine."""


def run_module(
    arguments: list[str], log: Path, deadline: float, variables: dict[str, str] | None = None
) -> None:
    """Runs `python -m` with its output in `log`, until the `deadline` of `time.monotonic`."""
    command, environment = [sys.executable, "-m", *arguments], os.environ | (variables or {})
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=_CHECKOUT, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        status = process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
        raise Unfinished("It ran out of time; give more --minutes.") from None
    last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
    if status == _BAD_INPUT:
        raise Refused(last_line.removeprefix("error: "))
    if status:
        raise Unfinished(f"It ended with status {status}; see {log}. {last_line}")
