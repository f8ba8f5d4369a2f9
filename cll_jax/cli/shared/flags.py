"""absl flags, with a separate set for each command so that none is global."""

import difflib
import textwrap
from collections.abc import Sequence
from typing import Any

from absl import flags

from cll_jax._base.errors import InputError


class Flags:
    """A command's flags. `usage` is its first line, and `positional` names its other arguments."""

    def __init__(self, usage: str, summary: str, positional: Sequence[str] = ()) -> None:
        self._heading = f"Usage: {usage}\n\n{summary}\n"
        self._positional = positional
        self._values = flags.FlagValues()
        self._names: list[str] = []

    def add(self, name: str, text: str, default: Any = None, kind: type = str) -> None:
        """Defines a flag of kind str, int, float or bool."""
        define: Any = {
            str: flags.DEFINE_string,
            int: flags.DEFINE_integer,
            float: flags.DEFINE_float,
            bool: flags.DEFINE_boolean,
        }[kind]
        define(name, default, text, flag_values=self._values)
        self._names.append(name)

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        """The value of every flag and positional argument, by name; or shows the help and exits."""
        if {"--help", "-h"} & set(arguments):
            print(self._help())
            raise SystemExit(0)
        try:
            _, *rest = self._values(["", *map(_with_underscores, arguments)])
        except flags.UnrecognizedFlagError as error:
            nearest = difflib.get_close_matches(error.flagname, self._names, n=1)
            hint = f"Did you mean --{nearest[0]}?" if nearest else "See --help."
            raise InputError(f"Unknown flag --{error.flagname}. {hint}") from None
        except flags.Error as error:
            raise InputError(str(error)) from None
        if len(rest) > len(self._positional):
            extra = rest[len(self._positional)]
            raise InputError(f"Unexpected argument {extra!r}. Flags are written --name=value.")
        if len(rest) < len(self._positional):
            raise InputError(f"{self._positional[len(rest)].upper()} is missing. See --help.")
        return self._values.flag_values_dict() | dict(zip(self._positional, rest, strict=True))

    def _help(self) -> str:
        lines = [self._heading]
        for name in self._names:
            flag = self._values[name]
            default = "" if flag.default is None else f" Default: {flag.default}."
            lead = f"  --{name}".ljust(23) + " "
            lines.append(
                textwrap.fill(
                    f"{flag.help}{default}", 100, initial_indent=lead, subsequent_indent=" " * 24
                )
            )
        return "\n".join(lines)


def _with_underscores(argument: str) -> str:
    if not argument.startswith("--"):
        return argument
    name, equals, value = argument[2:].partition("=")
    return f"--{name.replace('-', '_')}{equals}{value}"
