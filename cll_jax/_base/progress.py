"""The one shape of progress callback."""

from collections.abc import Callable

# It is called with the share of the work that is done, and a few words on where the work stands.
Progress = Callable[[float, str], None]


def quietly(share: float, text: str) -> None:
    """The callback of a caller that wants no progress."""


def between(on_progress: Progress, start: float, stop: float) -> Progress:
    """The callback for one stage, which takes the whole work from the share `start` to `stop`."""
    return lambda share, text: on_progress(start + share * (stop - start), text)
