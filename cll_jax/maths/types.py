"""The array types that the package's signatures and named tuples share."""

from collections.abc import Sequence
from typing import TypeAlias

import chex
import jax
import numpy as np

# An array that may lie on a device or on the host.
Array: TypeAlias = jax.Array | np.ndarray

# One number, which may be traced, or stacked over the runs of a sweep.
Scalar: TypeAlias = float | np.number | Array

# What a public function takes for an array: also a number, or nested lists of numbers.
ArrayLike: TypeAlias = jax.typing.ArrayLike | Sequence["ArrayLike"]

# Flax's variables, or one collection of them: nested dicts with arrays as their leaves.
Variables: TypeAlias = dict[str, chex.ArrayTree]
