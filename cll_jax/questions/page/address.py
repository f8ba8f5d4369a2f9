"""Where the page listens, by which names it may be called, and the token that it asks for."""

import contextlib
import dataclasses
import ipaddress
import json
import logging
import secrets
import socket
from pathlib import Path

import psutil

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.files import cache_dir, write_text

LOOPBACK = "127.0.0.1"
_EVERY_NETWORK = "0.0.0.0"
_PORTS = range(2**16)
_log = logging.getLogger(__name__)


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
