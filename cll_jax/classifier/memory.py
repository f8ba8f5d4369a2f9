"""Wording a device's lack of memory, which XLA reports in a page of its own terms."""

import contextlib
from collections.abc import Iterator

import jax

from cll_jax._base.errors import InputError

IN_TRAINING = "Give a lower batch_size, fewer folds or a smaller model, or set JAX_PLATFORMS=cpu."
IN_PREDICTING = "Stop the other programs that use it, or set JAX_PLATFORMS=cpu."


@contextlib.contextmanager
def advising(advice: str) -> Iterator[None]:
    """Turns that failure into an `InputError` with this advice."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error).partition("\n")[0]:
            raise
        raise InputError(f"The device ran out of memory. {advice}") from error
