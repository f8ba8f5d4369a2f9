"""absl flags, with a separate set for each command, and commands to paste into a shell."""

import csv
import io
import os
import shlex
import textwrap
from collections.abc import Callable, Mapping, Sequence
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

READING_FLAGS = ("sheet", "encoding", "decimal", "date_order")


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
            typed = [_with_underscores(argument) for argument in arguments]
            _, *positional = self._flags(["", *self._with_files_read(typed)])
        except flags.UnrecognizedFlagError as error:
            unknown = f"--{error.flagname}"
            hint = did_you_mean(unknown, [f"--{name}" for name in self._flags], show=str)
            raise InputError(f"Unknown flag {unknown}.{hint or ' See --help.'}") from None
        except flags.Error as error:
            raise InputError(str(error)) from None
        return self._named(positional) | {name: self._value(name, typed) for name in self._flags}

    def _with_files_read(self, arguments: list[str]) -> list[str]:
        """The arguments, with the lines of each --flagfile in its place."""
        try:
            lines = self._flags.read_flags_from_files(arguments)
        except UnicodeError:
            raise InputError(
                "A --flagfile must be text in the system's encoding, which is usually UTF-8."
            ) from None
        # Some editors begin a file with a byte order mark, which hides a comment from absl.
        lines = [line for line in lines if line != "\ufeff" and not line.startswith("\ufeff#")]
        return [_with_underscores(line.removeprefix("\ufeff")) for line in lines]

    def _named(self, positional: Sequence[str]) -> Values:
        if len(positional) > len(self._positional):
            extra = positional[len(self._positional)]
            raise InputError(f"Unexpected argument {extra!r}. Flags are written --name=value.")
        if len(positional) < len(self._positional):
            raise InputError(f"{self._positional[len(positional)].upper()} is missing. See --help.")
        return dict(zip(self._positional, positional, strict=True))

    def _value(self, name: str, typed: Sequence[str]) -> object:
        flag = self._flags[name]
        if name in self._splitters and flag.value is not None:
            return [item for text in flag.value for item in self._splitters[name](text)]
        # To overrule a flagfile's value is no mistake.
        if sum(text.partition("=")[0] in (f"--{name}", f"--no{name}") for text in typed) > 1:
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
        return "\n".join(
            [*lines, "\nWith --flagfile=FILE, flags are read from a file, one a line."]
        )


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


def command_line(command: str, data: object, flags: Mapping[str, object]) -> str:
    """The call of `cll-jax` on a file or a list of files, with those flags that have a value."""
    files = map(str, data if isinstance(data, list) else [data])
    return " ".join(["cll-jax", command, shlex.join(files), *written(flags)])


def written(flags: Mapping[str, object]) -> list[str]:
    """Each flag that has a value, as it is typed."""
    return [f"--{name}={shlex.quote(_as_flag(value))}" for name, value in flags.items() if value]


def audit_flags(values: Mapping[str, object]) -> dict[str, object]:
    """This call's flags that `ask` and `evaluate` need too, to open the model and to read DATA."""
    flags = {name: values.get(name) for name in ("id_column", *READING_FLAGS)}
    # A model file holds no network of the user's own, and does not know where an encoder has moved.
    if ":" in str(values.get("model")):
        flags["model"] = values["model"]
    return flags | {"encoder": values.get("model_file") and values["encoder"]}


def _as_flag(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()
