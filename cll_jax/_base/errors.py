"""The one exception for bad input, and helpers that word it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause."""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """An error that lists the valid names and suggests the nearest one."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
