"""Ctrl-C and `kill` end a command at once, and leave no partial file.

Python's own way, raising KeyboardInterrupt, is not reliable here. The exception is discarded if it
is raised in JAX's garbage-collection callback, which is where an import spends much of its time.
An extension that is being imported turns it into an ImportError, and it waits for a compilation to
finish. So a thread ends the process instead. That is safe because every file is written atomically.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

from cll_jax._base import cleanup

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_STDERR = 2
_advice: list[str] = []


def exit_on_signals() -> None:
    """From now on, a signal ends the process with the shell's status for it: 130 for Ctrl-C."""
    # A signal that is ignored, as under nohup, stays ignored.
    handled = [
        number
        for number in signal.Signals
        if number.name in _NAMES and signal.getsignal(number) is not signal.SIG_IGN
    ]
    # Python writes each signal's number here at once, even while the main thread is in C code.
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while (number := receiver.recv(1)[0]) not in handled:
            pass
        _exit(number)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    for number in handled:
        # The main thread halts, so that it writes nothing while the watcher tidies up.
        signal.signal(number, lambda *_: watcher.join())


@contextlib.contextmanager
def advising(advice: str) -> Iterator[None]:
    """Adds a sentence to the message that a signal gives during the block."""
    _advice.append(advice)
    try:
        yield
    finally:
        _advice.pop()


def _exit(number: int) -> None:
    try:
        cleanup.run_pending()
        # On a terminal, the cursor stands after "^C" or a progress bar.
        start = "\n" if os.isatty(_STDERR) else ""
        # The halted thread may hold the lock of sys.stderr.
        os.write(_STDERR, f"{start}{' '.join(['Interrupted.', *_advice])}\n".encode())
    finally:
        os._exit(128 + number)
