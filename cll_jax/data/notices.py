"""Warnings about input that can be used but may not be what the user meant."""

import warnings
from collections.abc import Iterable

_SHOWN = 12


class InputWarning(UserWarning):
    """The input was used, in a way that is worth checking."""


def warn(text: str) -> None:
    warnings.warn(text, InputWarning, stacklevel=2)


def listed(values: Iterable[object]) -> str:
    """The first few values, quoted, for a message."""
    items = [repr(str(value)[:60]) for value in values]
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
