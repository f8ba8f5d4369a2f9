"""What the library tells its caller on the way: warnings about the input, and progress."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterable

_SHOWN = 12
_CHARACTERS_SHOWN = 60

# It is called with the share of the work that is done, and a few words on where the work stands.
OnProgress = Callable[[float, str], None]


class InputWarning(UserWarning):
    """The input was used, in a way that is worth checking.

    A command prints each such warning once. In Python, filter them like any other.

    Examples:
        >>> import warnings, cll_jax
        >>> with warnings.catch_warnings(action="error", category=cll_jax.InputWarning):
        ...     warnings.warn("A column was left out.", cll_jax.InputWarning)
        Traceback (most recent call last):
        cll_jax._base.notices.InputWarning: A column was left out.
    """


def warn(text: str, category: type[InputWarning] = InputWarning) -> None:
    """Warns at the line that called the library."""
    stack = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in stack)
    outside = (level for level, name in enumerate(modules, 1) if not name.startswith("cll_jax"))
    warnings.warn(text, category, stacklevel=next(outside, 2))


def listed(values: Iterable[object]) -> str:
    """The first few values, quoted, for a message."""
    items = [repr(str(value)[:_CHARACTERS_SHOWN]) for value in values]
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """A length of time as a person would say it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


def quietly(share: float, text: str) -> None:
    """The callback of a caller that wants no progress."""


def between(on_progress: OnProgress, start: float, stop: float) -> OnProgress:
    """The callback for one stage, which takes the whole work from the share `start` to `stop`."""
    return lambda share, text: on_progress(start + share * (stop - start), text)
