"""Independent pieces of NumPy work, shared out among the processor's cores."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
import threadpoolctl

Item = TypeVar("Item")
Result = TypeVar("Result")

# Finding the loaded libraries takes milliseconds, so it is done once.
_libraries = functools.cache(threadpoolctl.ThreadpoolController)


def across_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The function's result for each item, in their order.

    Meanwhile BLAS gets one thread. NumPy and SciPy each have a pool of them, and on small arrays
    the two pools spend longer in each other's way than at work.
    """
    with (
        _libraries().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(joblib.cpu_count()) as pool,
    ):
        return list(pool.map(function, items))
