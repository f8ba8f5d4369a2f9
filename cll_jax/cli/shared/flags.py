"""absl flags, with a separate set for each command so that none is global."""

import csv
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

from cll_jax._base.errors import InputError, did_you_mean
from cll_jax._base.notices import warn

# The value of every flag and positional argument, by name. Its type depends on the flag.
Values = dict[str, Any]

_DEFINE: dict[type, Callable[..., object]] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
}
_HELP_WIDTH = 100
_HELP_INDENT = 24


class Flags:
    """A command's flags.

    Args:
        usage: How the command is called, in one line.
        summary: What the command does.
        positional: The names of the arguments that are not flags, in order.
    """

    def __init__(self, usage: str, summary: str, positional: Sequence[str] = ()) -> None:
        self.usage = usage
        self.summary = summary
        # What each flag does and its default, in the order of definition.
        self.descriptions: dict[str, str] = {}
        self._positional = positional
        self._flags = flags.FlagValues()
        self._splitters: dict[str, Callable[[str], list[str]]] = {}

    def add(
        self, name: str, text: str, default: str | float | None = None, kind: type = str
    ) -> None:
        """Defines a flag with one str, int, float or bool. If it is repeated, the last counts."""
        _DEFINE[kind](name, default, text, flag_values=self._flags)
        self.descriptions[name] = text if default is None else f"{text} Default: {default}."

    def add_list(self, name: str, text: str, *, files: bool = False) -> None:
        """Defines a flag that takes a,b,c. If it is repeated, the lists add up.

        Its value is a list of texts, or None if the flag is not given. With `files`, the name of
        a file that exists is one item even if it holds a comma.
        """
        flags.DEFINE_multi_string(name, None, text, flag_values=self._flags)
        self.descriptions[name] = text
        self._splitters[name] = _file_list if files else _comma_list

    def parse(self, arguments: Sequence[str]) -> Values:
        """Gives the value of every flag and positional argument, or shows the help and exits."""
        if {"--help", "-h"} & set(arguments):
            print(self._help())
            raise SystemExit(0)
        try:
            _, *positional = self._flags(["", *map(_with_underscores, arguments)])
        except flags.UnrecognizedFlagError as error:
            unknown = f"--{error.flagname}"
            hint = did_you_mean(unknown, [f"--{name}" for name in self._flags], show=str)
            raise InputError(f"Unknown flag {unknown}.{hint or ' See --help.'}") from None
        except flags.Error as error:
            raise InputError(str(error)) from None
        return self._named(positional) | {name: self._value(name) for name in self._flags}

    def _named(self, positional: Sequence[str]) -> Values:
        if len(positional) > len(self._positional):
            extra = positional[len(self._positional)]
            raise InputError(f"Unexpected argument {extra!r}. Flags are written --name=value.")
        if len(positional) < len(self._positional):
            raise InputError(f"{self._positional[len(positional)].upper()} is missing. See --help.")
        return dict(zip(self._positional, positional, strict=True))

    def _value(self, name: str) -> object:
        flag = self._flags[name]
        if name in self._splitters and flag.value is not None:
            return [item for text in flag.value for item in self._splitters[name](text)]
        if flag.present > 1:
            warn(
                f"--{name} takes one value and was given {flag.present} times. "
                f"Only the last is used: {flag.value}."
            )
        return flag.value

    def _help(self) -> str:
        lines = [f"Usage: {self.usage}\n\n{self.summary}\n"]
        for name, text in self.descriptions.items():
            lines += textwrap.wrap(
                text,
                _HELP_WIDTH,
                initial_indent=f"  --{name} ".ljust(_HELP_INDENT),
                subsequent_indent=" " * _HELP_INDENT,
                break_on_hyphens=False,
            )
        return "\n".join(lines)


def _comma_list(text: str) -> list[str]:
    """The items of a,b,"c, d"."""
    line = " ".join(text.splitlines())
    items = next(csv.reader([line], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def _file_list(text: str) -> list[str]:
    return [text] if os.path.isfile(os.path.expanduser(text)) else _comma_list(text)


def _with_underscores(argument: str) -> str:
    """Lets --noise-rate stand for --noise_rate."""
    if not argument.startswith("--"):
        return argument
    name, equals, value = argument[2:].partition("=")
    return f"--{name.replace('-', '_')}{equals}{value}"
