"""Finding a data set's files by their sha256, and downloading the missing ones once."""

import gzip
import hashlib
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cll_jax._base.errors import InputError
from cll_jax._base.files import cache_dir

_log = logging.getLogger("cll_jax")
# Seconds to connect, and to wait for the next bytes.
TIMEOUT = (4, 20)


class File(NamedTuple):
    """An official file. The sha256 of its unpacked contents, where known, also identifies it."""

    name: str
    sha256: str
    unpacked_sha256: str | None = None


def find_or_download(
    name: str, address: str, files: Sequence[File], data_dir: Path | None
) -> list[Path]:
    """The verified paths of the files, from `data_dir`, its folder `name`, the cache or the web."""
    import pooch

    cache = cache_dir() / "datasets" / name
    folders = [data_dir / name, data_dir, cache] if data_dir else [cache]
    found, impostors = {}, []
    for file in files:
        stems = (file.name, file.name.removesuffix(".gz"))
        for path in filter(Path.is_file, (folder / stem for folder in folders for stem in stems)):
            if _is_genuine(path, file):
                found[file] = path
                break
            impostors.append(path)
    pooch.get_logger().setLevel(logging.ERROR)
    for file in files:
        if file in found:
            continue
        url = address + file.name
        _log.info("Downloading %s into %s.", url, cache)
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=2**16)
        try:
            pooch.retrieve(url, f"sha256:{file.sha256}", file.name, cache, downloader=downloader)
        except (OSError, ValueError) as error:
            missing = ", ".join(other.name for other in files if other not in found)
            note = f" {impostors[0]} is not {name}'s file: its sha256 differs." if impostors else ""
            raise InputError(
                f"Could not download {url}: {_reason(error)}. Put {missing} from {address} in "
                f"{cache}, or in a folder given as --data_dir.{note}"
            ) from error
        found[file] = cache / file.name
    return [found[file] for file in files]


def unpacked(path: Path) -> bytes:
    """A file's contents, whether or not it is gzipped."""
    raw = path.read_bytes()
    return gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw


def _is_genuine(path: Path, file: File) -> bool:
    try:
        if hashlib.sha256(path.read_bytes()).hexdigest() == file.sha256:
            return True
        # Distributions compress the same contents anew, and other tools leave them unpacked.
        known = file.unpacked_sha256
        return known is not None and hashlib.sha256(unpacked(path)).hexdigest() == known
    except (OSError, EOFError, zlib.error):
        return False


def _reason(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut off"
    if isinstance(error, requests.RequestException):
        return "the server cannot be reached or stopped answering"
    return "the file arrived with the wrong sha256" if isinstance(error, ValueError) else str(error)
