"""The chance of each kind of statement about one class: if the row is of it, and if it is not.

These are plain arithmetic, so they take NumPy's arrays and JAX's alike.
"""

from typing import TypeVar

from cll_jax.maths.arguments import Array, Scalar

Chances = tuple[Array, Array]
Rate = TypeVar("Rate", float, Array)


def of_answer(yes: Array, miss: Scalar, false_yes: Scalar) -> Chances:
    """An answer to "is it this class?". `yes` is 1 or 0."""
    no = 1 - yes
    return yes * (1 - miss) + no * miss, yes * false_yes + no * (1 - false_yes)


def of_name(noise: Rate, classes: int) -> tuple[Rate, Rate]:
    """That this class is named by a source which, with chance `noise`, names one at random."""
    return 1 - noise + noise / classes, noise / classes


def of_exclusion(noise: Array, excluded: Array, classes: int) -> Chances:
    """That a set of `excluded` classes, this one among them, is ruled out.

    The chances are relative to that of a random set of this size, which is what the source gives
    with chance `noise`. A set of all the classes can only be such a one.
    """
    left = (classes - excluded).clip(1)
    return noise, (1 - noise) * classes / left + noise


def of_reaction(
    accepted: Array,
    rejected: Array,
    miss: Scalar,
    false_yes: Scalar,
    silent_if_right: Scalar,
    silent_if_wrong: Scalar,
) -> Chances:
    """A reaction to the suggestion of this class. With both flags at 0 there was none."""
    silent = 1 - accepted - rejected
    if_right, if_wrong = of_answer(accepted, miss, false_yes)
    return (
        silent * silent_if_right + (1 - silent) * (1 - silent_if_right) * if_right,
        silent * silent_if_wrong + (1 - silent) * (1 - silent_if_wrong) * if_wrong,
    )
