"""Parsers of a setting's value, which may be given as text.

A parser takes the setting's name and its value. It gives the checked value, or raises InputError.
"""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from cll_jax._base.errors import InputError, unknown_name

Parser = Callable[[str, Any], Any]
Number = TypeVar("Number", int, float)


def number(
    kind: type[Number], wanted: str, is_valid: Callable[[float], bool]
) -> Callable[[str, object], Number]:
    """A parser of finite numbers of one kind. `wanted` says in words what `is_valid` accepts."""

    def parse(name: str, value: object) -> Number:
        try:
            # The value goes through text, so that a float32 0.2 is 0.2 and not 0.200000003.
            parsed = float(f"{float(str(value)):.12g}")
        except ValueError:
            parsed = math.nan
        if not (math.isfinite(parsed) and is_valid(parsed) and kind(parsed) == parsed):
            raise InputError(f"{name} must be {wanted}, got {value}.")
        return kind(parsed)

    return parse


def choice(choices: Collection[str]) -> Parser:
    """A parser that accepts only these names."""

    def parse(name: str, value: str) -> str:
        if value not in choices:
            raise unknown_name(name, value, choices)
        return value

    return parse


POSITIVE = number(float, "a number above 0", lambda x: x > 0)
NON_NEGATIVE = number(float, "a number of at least 0", lambda x: x >= 0)
SHARE = number(float, "at least 0 and below 1", lambda x: 0 <= x < 1)
CHANCE = number(float, "from 0 to 1", lambda x: 0 <= x <= 1)
COUNT = number(int, "a whole number of at least 1", lambda x: x >= 1)
SEED = number(int, "a whole number from 0 to 2147483647", lambda x: 0 <= x < 2**31)


def shares(name: str, value: str | Iterable[object]) -> tuple[float, ...]:
    """Parses positive numbers, given as a sequence or as the text a,b,c."""
    items = value.split(",") if isinstance(value, str) else value
    return tuple(POSITIVE(name, item) for item in items)
