"""Notes and progress go to standard error, and tables to standard output."""

import contextlib
import logging
import math
import os
import sys
import time
import warnings
from collections.abc import Iterator, Sequence

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cll_jax._base.files import compiled_dir
from cll_jax._base.notices import InputWarning, OnProgress, duration, quietly

_SECONDS_BETWEEN_LINES = 10
# The time left is judged by the pace over this long, which must span several slow epochs.
_PACE_SECONDS = 3600
_MOST_WARNINGS = 30
# A table that goes to a file or a pipe is folded only beyond this width.
_FILE_WIDTH = 240


def note(text: str) -> None:
    """Writes a line to standard error."""
    print(text, file=sys.stderr, flush=True)


def printable(text: object) -> str:
    """The text without the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


class _Notes(logging.Handler):
    """Shows log records and warnings as plain lines, each once."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[object] = set()
        self._warnings = 0

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        self._show(message, key=message, is_warning=record.levelno >= logging.WARNING)

    def show_warning(
        self, message: Warning | str, category: type[Warning], filename: str, *_: object
    ) -> None:
        """Stands in for `warnings.showwarning`."""
        # Other libraries repeat one complaint in different words, as JAX does for each program
        # that it cannot cache. So only the first of a kind from each of their files is shown.
        key = str(message) if issubclass(category, InputWarning) else (category, filename)
        text = str(message)
        if "compilation cache" in text:
            folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or compiled_dir()
            text += f" It is safe to delete {folder}."
        self._show(text, key, is_warning=True)

    def _show(self, message: str, key: object, is_warning: bool) -> None:
        if key in self._seen or (is_warning and self._warnings > _MOST_WARNINGS):
            return
        self._seen.add(key)
        if is_warning:
            self._warnings += 1
            too_many = self._warnings > _MOST_WARNINGS
            message = f"warning: {'More are not shown.' if too_many else message}"
        note(printable(message))


@contextlib.contextmanager
def showing_notes() -> Iterator[None]:
    """Shows the library's log and all Python warnings on standard error."""
    log, handler = logging.getLogger("cll_jax"), _Notes()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings(action="always", category=InputWarning):
            # `logging.captureWarnings` would put a file name and a line of source in each message.
            warnings.showwarning = handler.show_warning  # type: ignore[assignment]
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """Prints a table whose first `text_columns` are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        is_text = index < text_columns
        table.add_column(Text(name), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else _FILE_WIDTH).print(table)


@contextlib.contextmanager
def progress(quiet: bool = False) -> Iterator[OnProgress]:
    """Yields a progress callback that draws a bar on a terminal, and plain lines elsewhere."""
    errors = Console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        console=errors,
        transient=True,
        speed_estimate_period=_PACE_SECONDS,
        get_time=time.monotonic,
    )
    bar.add_task("", total=1)
    (task,) = bar.tasks
    next_line = -math.inf

    def update(share: float, text: str) -> None:
        nonlocal next_line
        if share < task.completed:
            # A new stage has begun, at a pace of its own.
            bar.reset(task.id)
        bar.update(task.id, completed=share, description=text)
        if errors.is_terminal and not bar.live.is_started:
            bar.start()
            # The bar hides the cursor, and Ctrl-C would leave it hidden.
            errors.show_cursor()
        if not errors.is_terminal and time.monotonic() >= next_line:
            left = f", {duration(task.time_remaining)} left" if task.time_remaining else ""
            note(f"{share:4.0%}  {text}{left}")
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    try:
        yield quietly if quiet else update
    finally:
        if bar.live.is_started:
            bar.stop()
