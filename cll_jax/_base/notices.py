"""Warnings about input that can be used but may not be what the user meant."""

import sys
import traceback
import warnings
from collections.abc import Iterable

_SHOWN = 12


class InputWarning(UserWarning):
    """The input was used, in a way that is worth checking."""


def warn(text: str) -> None:
    """Warns at the line that called the library."""
    frames = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    level = next((n for n, name in enumerate(frames, 1) if not name.startswith("cll_jax")), 2)
    warnings.warn(text, InputWarning, stacklevel=level)


def listed(values: Iterable[object]) -> str:
    """The first few values, quoted, for a message."""
    items = [repr(str(value)[:60]) for value in values]
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
