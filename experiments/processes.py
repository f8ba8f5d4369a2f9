"""Measuring a piece of work apart from whatever ran before it."""

import concurrent.futures
import multiprocessing
import resource
import sys
from collections.abc import Callable
from typing import TypeVar

# The system counts peak memory in bytes on macOS, and in kibibytes elsewhere.
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

Result = TypeVar("Result")


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Calls a module's function in a new Python process, and returns its result."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes() -> int:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT
