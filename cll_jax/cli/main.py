"""`cll-jax COMMAND`: finds the command, and turns a failure into one message and an exit status.

Ctrl-C gives a traceback until `guarded` has started, so this module imports as little as it can.
"""

import gc
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.version import __version__
from cll_jax.cli.shared import signals

# Each has its flags in usage.py, and its work in NAME.py.
COMMANDS = {
    "fit": "Train a classifier on a table whose labels say what a row is not.",
    "predict": "Add a predicted class and probabilities to each row of a table.",
    "evaluate": "Judge a classifier on rows that it was not trained on.",
    "export": "Write a folder that predicts without the training stack.",
    "ask": "Write a sheet of yes/no questions, random or chosen.",
    "label": "Answer such questions in a web page, one key each.",
    "simulate": "Swap a table's true labels for simulated complementary ones.",
    "run": "Train one run or a sweep on a data set with simulated labels.",
    "report": "Make tables and plots from the results of a sweep.",
    "check": "Say which of the papers' theorems hold for two matrices and a loss.",
}

_BAD_INPUT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs `cll-jax` and gives its exit status."""
    return guarded(_dispatch, arguments)


def guarded(command: Callable[[Sequence[str]], None], arguments: Sequence[str] | None) -> int:
    """Runs a command and gives its exit status.

    With None for `arguments`, the command is the whole process: it reads `sys.argv`, and a signal
    ends the process. Otherwise it is a function of another program, whose signals are left alone.
    """
    if arguments is None:
        signals.exit_on_signals()
        arguments = sys.argv[1:]
    from cll_jax.cli.shared import console

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name that the terminal's encoding lacks must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with console.showing_notes():
            try:
                command(arguments)
            finally:
                _flush_output()
    except InputError as error:
        console.note(f"error: {error}")
        return _BAD_INPUT
    except MemoryError:
        console.note("error: The data does not fit in this machine's memory. Use fewer rows.")
        return _BAD_INPUT
    except BrokenPipeError:
        # The reader has gone, as after `| head`.
        return _BROKEN_PIPE
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        console.note(f"error: {error.strerror or error}{place}.")
        return _BAD_INPUT
    except KeyboardInterrupt:
        console.note("Interrupted.")
        return _INTERRUPTED
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    return 0


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python would try again when it exits, and complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _dispatch(arguments: Sequence[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h", "help"):
        print("Usage: cll-jax COMMAND [flags]. Each command has --help.\n")
        for command, summary in COMMANDS.items():
            print(f"  {command:9} {summary}")
    elif name == "--version":
        print(__version__)
    elif name in COMMANDS:
        from cll_jax.cli.usage import flags_of

        values = flags_of(name).parse(arguments[1:])
        _load(f"cll_jax.cli.{name}").main(values)
    else:
        raise unknown_name("command", name, COMMANDS)


def _load(module: str) -> ModuleType:
    """Imports a command's module, and keeps the garbage collector off the libraries' objects.

    They live as long as the process, and scanning them would take a third of the start-up.
    """
    if module in sys.modules:
        return sys.modules[module]
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
