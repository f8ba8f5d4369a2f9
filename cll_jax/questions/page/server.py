"""Running the page: a web server in one thread, and the model's refits in another."""

import contextlib
import dataclasses
import ipaddress
import json
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, Self

import flask
import psutil
import waitress
from waitress import wasyncore

from cll_jax._base import checks
from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.files import cache_dir, write_text
from cll_jax.inputs.column_kinds import Names
from cll_jax.questions.page.app import Display, create_app
from cll_jax.questions.page.dealer import Dealer
from cll_jax.questions.page.sheet import AnswerSheet
from cll_jax.questions.questioner import Questioner
from cll_jax.questions.rounds import AUDIT, CHOICES, INFORMATIVE

LOOPBACK = "127.0.0.1"
_EVERY_NETWORK = "0.0.0.0"
_PORTS = range(2**16)
_log = logging.getLogger(__name__)

_THREADS = 8
# A browser opens up to six connections, and `select` watches 512 on Windows.
_MOST_CONNECTIONS = 480
_MOST_REQUEST_BYTES = 2**16


@dataclasses.dataclass(frozen=True)
class Address:
    """A listening socket, and the token that every request to it must carry."""

    listener: socket.socket
    token: str

    @classmethod
    def for_sheet(cls, sheet: Path, host: str, port: int | None) -> "Address":
        """Listens where this sheet's page last did, so that open pages survive a restart."""
        if port is not None and port not in _PORTS:
            raise InputError(f"port must be from 0 to {_PORTS[-1]}, got {port}.")
        record = cache_dir() / "pages" / f"{digest(str(sheet.resolve()))}.json"
        token, listener = secrets.token_urlsafe(18), None
        # Without the record, or if its port is now taken, the page just gets a new address.
        with contextlib.suppress(OSError, ValueError, KeyError):
            last = json.loads(record.read_text("utf-8"))
            token = last["token"]
            try:
                listener = _listen(host, last["port"]) if port is None else None
            except InputError:
                _log.warning(
                    "Port %s is taken now, so open pages need the new address.", last["port"]
                )
        address = cls(listener or _listen(host, port or 0), token)
        with contextlib.suppress(OSError, InputError):
            record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_text(record, json.dumps({"token": token, "port": address.port}))
        return address

    @property
    def port(self) -> int:
        return self.listener.getsockname()[1]

    def url(self, name: str) -> str:
        """The address to open, on the machine of that name."""
        return f"http://{name}:{self.port}/?token={self.token}"


def host_names(host: str) -> list[str]:
    """The names by which browsers reach a server on `host`. The first works on this machine."""
    if host != _EVERY_NETWORK:
        return [host]
    own = (each for addresses in psutil.net_if_addrs().values() for each in addresses)
    numbers = (each.address for each in own if each.family == socket.AF_INET)
    outward = [number for number in numbers if not ipaddress.ip_address(number).is_loopback]
    return [LOOPBACK, *outward, socket.gethostname().lower()]


def _listen(host: str, port: int) -> socket.socket:
    if not host or ":" in host:
        raise InputError(f"host must be a name or an IPv4 address, without a port; got {host!r}.")
    try:
        return socket.create_server((host, port))
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Give another --port or --host."
        ) from error


class LabellingPage:
    """Serves a web page on which people answer a questioner's questions, as `cll-jax label` does.

    The page runs in the background from now until `close`, or the end of a `with` block. Each
    answer is saved in the sheet and in a journal beside it, and told to the questioner, whose model
    is refitted meanwhile.

    Args:
        questioner: Chooses the questions. Its rows are a table, texts or pictures' files.
        answers: The sheet, a CSV or TSV file. If it exists, the work goes on from its answers, and
            its unanswered questions come first.
        choose: "informative", "audit" or "random", as for `Questioner.ask`.
        focus: The class or the classes to spend the questions on, as for `Questioner.ask`.
        show: The columns that people see. The default is all but ids, labels and ignored ones.
        host: The name or IPv4 address to listen on. "0.0.0.0" lets other machines connect.
        port: The default is the one that this sheet had last time, or else any that is free.
        trusted_hosts: Further names by which browsers may call this machine, such as a proxy's.

    Attributes:
        url (str): The address to open, with the token that lets a browser in.
        urls (list[str]): That address, and those for other machines if they can connect.

    Raises:
        InputError: If the sheet cannot be read or written, or it or the port is in use.

    Examples:
        >>> import pandas as pd
        >>> import cll_jax
        >>> birds = pd.DataFrame({"mass": [0.02, 0.03, 3.1, 4.2]})
        >>> questioner = cll_jax.Questioner(birds, ["wren", "goose"])
        >>> with cll_jax.LabellingPage(questioner, "birds-answers.csv") as page:
        ...     print(page.url.startswith("http://127.0.0.1:"))  # Open it, and call page.wait().
        True
    """

    def __init__(
        self,
        questioner: Questioner,
        answers: str | os.PathLike[str],
        *,
        choose: str = INFORMATIVE,
        focus: Names = None,
        show: str | Iterable[Hashable] = (),
        host: str = LOOPBACK,
        port: int | None = None,
        trusted_hosts: str | Iterable[str] = (),
    ) -> None:
        if not isinstance(questioner, Questioner):
            raise InputError(f"questioner must be a Questioner, got {type(questioner).__name__}.")
        choose, pool = checks.choice(CHOICES)("choose", choose), questioner._pool
        display = Display(pool, _as_list(show))
        self._is_closed = threading.Event()
        with contextlib.ExitStack() as stack:
            sheet = stack.enter_context(contextlib.closing(AnswerSheet(answers, pool.id_column)))
            address = Address.for_sheet(sheet.path, host, port)
            stack.enter_context(address.listener)
            dealer = stack.enter_context(
                contextlib.closing(Dealer(questioner, sheet, choose, focus))
            )
            # The sheet has been read, so the focus may be a class that was added there.
            questioner._measure_for(choose, questioner._focused(focus, choose))
            if choose == INFORMATIVE or (choose == AUDIT and pool.classifier is None):
                questioner.refit()
                refits = _start(lambda: self._keep_fitting(questioner, dealer.may_refit))
                stack.callback(refits.join)
                stack.callback(dealer.may_refit.set)
                stack.callback(self._is_closed.set)
            names = host_names(host)
            hosts = [name.lower() for name in (*names, "localhost", *_as_list(trusted_hosts))]
            app = create_app(
                questioner, dealer, display, sheet=sheet.path, token=address.token, hosts=hosts
            )
            stack.callback(self._serve(app, address))
            self._stack = stack.pop_all()
        self.urls = list(map(address.url, names))
        self.url = self.urls[0]

    def wait(self) -> None:
        """Blocks until Ctrl-C, or until another thread closes the page.

        Examples:
            >>> import threading, cll_jax
            >>> questioner = cll_jax.Questioner(["a.jpg", "b.jpg"], ["wren", "goose"])
            >>> page = cll_jax.LabellingPage(questioner, "waited.csv", choose="random")
            >>> threading.Timer(0.1, page.close).start()
            >>> page.wait()
        """
        # Without a timeout, Windows would not deliver Ctrl-C.
        with contextlib.suppress(KeyboardInterrupt):
            while not self._is_closed.wait(1):
                pass

    def close(self) -> None:
        """Stops serving, and frees the port and the sheet. The questioner keeps the answers.

        Examples:
            >>> import cll_jax
            >>> questioner = cll_jax.Questioner(["a.jpg", "b.jpg"], ["wren", "goose"])
            >>> cll_jax.LabellingPage(questioner, "closed.csv", choose="random").close()
        """
        self._is_closed.set()
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LabellingPage {'(closed)' if self._is_closed.is_set() else self.url}>"

    def _serve(self, app: flask.Flask, address: Address) -> Callable[[], None]:
        """Starts the server, and gives the function that stops it."""
        channels: dict[int, Any] = {}
        server = waitress.create_server(
            app,
            map=channels,
            sockets=[address.listener],
            threads=_THREADS,
            connection_limit=_MOST_CONNECTIONS,
            max_request_body_size=_MOST_REQUEST_BYTES,
        )
        # Waitress warns whenever a request has to wait for a thread, which is no news to a user.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        loop = _start(server.run)

        def stop() -> None:
            server.task_dispatcher.shutdown()
            # The sockets are closed by the loop's own thread, which then finds nothing to serve.
            with contextlib.suppress(OSError):
                server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            loop.join()

        return stop

    def _keep_fitting(self, questioner: Questioner, may_refit: threading.Event) -> None:
        while may_refit.wait() and not self._is_closed.is_set():
            may_refit.clear()
            start = time.monotonic()
            try:
                questioner.refit()
            except Exception as error:  # People can go on with the last model, and lose nothing.
                _log.warning("The model could not be refitted: %s", error)
            # Resting as long again leaves the processor to the browser half of the time.
            self._is_closed.wait(time.monotonic() - start)


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _as_list(names: str | Iterable[Any]) -> list[Any]:
    return [names] if isinstance(names, str) else list(names)
