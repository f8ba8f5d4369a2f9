"""Tidying up that must happen even if a signal ends the process without unwinding its stack."""

import contextlib
from collections.abc import Callable, Iterator

_pending: list[Callable[[], object]] = []


@contextlib.contextmanager
def afterwards(action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` when the block ends in any way, or when a signal ends the command."""
    _pending.append(action)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            action()
        _pending.remove(action)


def run_pending() -> None:
    """Calls the actions of all the blocks that are still open, the innermost first."""
    for action in _pending[::-1]:
        with contextlib.suppress(OSError):
            action()
