"""Notes and progress go to standard error, and tables to standard output."""

import contextlib
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

from cll_jax._base.notices import InputWarning

_SECONDS_BETWEEN_LINES = 10
_MOST_WARNINGS = 30


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def printable(text: object) -> str:
    """The text without the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


class _Notes(logging.Handler):
    """Shows each distinct message once, and only so many warnings for a long file."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._warnings = 0

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if message in self._seen:
            return
        if record.levelno < logging.WARNING:
            self._seen.add(message)
            note(message)
        elif self._warnings <= _MOST_WARNINGS:
            self._seen.add(message)
            self._warnings += 1
            too_many = self._warnings > _MOST_WARNINGS
            note(f"warning: {'More are not shown.' if too_many else message}")


@contextlib.contextmanager
def showing_notes() -> Iterator[None]:
    """Shows the library's log and all Python warnings as plain lines."""
    log, handler = logging.getLogger("cll_jax"), _Notes()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings(action="always", category=InputWarning):
            # `logging.captureWarnings` would put a file name and a line of source in each message.
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """Prints a table whose first `text_columns` are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        justify = "left" if index < text_columns else "right"
        table.add_column(Text(name), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 240).print(table)


def duration(seconds: float) -> str:
    """A length of time as a person would say it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


@contextlib.contextmanager
def progress(quiet: bool = False) -> Iterator[Callable[[float, str], None]]:
    """Yields `update(share_done, text)`: a bar on a terminal, and plain lines elsewhere."""
    errors = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        console=errors,
        transient=True,
    )
    task = bar.add_task("")
    # The clock starts at the first update, so that compiling does not count as the pace.
    origin: list[tuple[float, float]] = []
    last_line = -float("inf")

    def update(share: float, text: str) -> None:
        nonlocal last_line
        now = time.monotonic()
        if not origin or share < origin[-1][1]:  # a new stage starts the clock again
            origin[:] = [(now, share)]
        origin[1:] = [(now, share)]
        elapsed, advanced = now - origin[0][0], share - origin[0][1]
        if elapsed > 1 and advanced > 0:
            text += f", {duration(elapsed * max(0, 1 - share) / advanced)} left"
        if quiet:
            return
        if errors.is_terminal:
            bar.start()
            bar.update(task, completed=100 * share, description=text)
        elif now - last_line >= _SECONDS_BETWEEN_LINES:
            note(f"{share:4.0%}  {text}")
            last_line = now

    try:
        yield update
    finally:
        if errors.is_terminal:
            bar.stop()
