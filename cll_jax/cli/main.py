"""`cll-jax COMMAND`: finds the command, and turns bad input into one message and status 2."""

import importlib.util
import io
import os
import sys
from collections.abc import Callable, Sequence

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.version import __version__
from cll_jax.cli.shared import console

# Each is a module of this package with a `main(arguments)`.
COMMANDS = {
    "fit": "Train a classifier on a table whose labels say what a row is not.",
    "predict": "Add a predicted class and probabilities to each row of a table.",
    "evaluate": "Judge a classifier on rows that it was not trained on.",
    "ask": "Write a sheet of yes/no questions about random classes.",
    "simulate": "Swap a table's true labels for simulated complementary ones.",
    "run": "Train one run or a sweep on a data set with simulated labels.",
    "report": "Make tables and plots from the results of a sweep.",
    "check": "Say which of the papers' theorems hold for two matrices and a loss.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name that the terminal's encoding lacks must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    return guarded(_dispatch, arguments)


def guarded(command: Callable[[Sequence[str]], None], arguments: Sequence[str] | None) -> int:
    """Runs a command and gives its exit status."""
    try:
        with console.showing_notes():
            command(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except InputError as error:
        console.note(f"error: {error}")
        return 2
    except MemoryError:
        console.note("error: The data does not fit in this machine's memory. Use fewer rows.")
        return 2
    except KeyboardInterrupt as interrupt:
        console.note(f"Interrupted. {interrupt}".strip())
        return 130
    except BrokenPipeError:
        # The reader has gone, as after `| head`; Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    return 0


def _dispatch(arguments: Sequence[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h", "help"):
        print("Usage: cll-jax COMMAND [flags]. Each command has --help.\n")
        for command, summary in COMMANDS.items():
            print(f"  {command:9} {summary}")
    elif name == "--version":
        print(__version__)
    elif name in COMMANDS and importlib.util.find_spec(f"cll_jax.cli.usage.{name}"):
        values = importlib.import_module(f"cll_jax.cli.usage.{name}").flags().parse(arguments[1:])
        importlib.import_module(f"cll_jax.cli.{name}").main(values)
    elif name in COMMANDS:
        importlib.import_module(f"cll_jax.cli.{name}").main(arguments[1:])
    else:
        raise unknown_name("command", name, COMMANDS)
