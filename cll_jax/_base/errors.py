"""The one exception for bad input, and helpers that word it."""

import difflib
from collections.abc import Callable, Iterable


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause.

    It is a `ValueError`. A command prints the message alone and ends with status 2.

    Examples:
        >>> import cll_jax
        >>> try:
        ...     cll_jax.inverse([[0.5, 0.4], [1.0, 0.0]])
        ... except cll_jax.InputError as error:
        ...     print("row 0 sums to 0.9" in str(error))
        True
    """


def did_you_mean(
    name: str,
    choices: Iterable[str],
    fold: Callable[[str], str] = str.casefold,
    show: Callable[[str], str] = repr,
) -> str:
    """A sentence to append that offers the nearest choice, or "" if none is near.

    Names are compared in the form that `fold` gives them, and `show` writes the nearest.
    """
    by_folded = {fold(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(fold(name), by_folded, n=1)
    return f" Did you mean {show(by_folded[nearest[0]])}?" if nearest else ""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """An error that lists the valid names and suggests the nearest one."""
    choices = list(choices)
    hint = did_you_mean(str(name), choices)
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
