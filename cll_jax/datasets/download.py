"""Finding a data set's files by their sha256, and downloading the missing ones once."""

import gzip
import hashlib
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cll_jax._base.errors import InputError
from cll_jax._base.files import cache_dir, scratch_folder

_log = logging.getLogger("cll_jax")
# The seconds to wait for a connection, and then for the next bytes.
_TIMEOUT = (4, 20)
_GZIP_MAGIC = b"\x1f\x8b"


class File(NamedTuple):
    """An official file.

    Attributes:
        name: its name at the official address.
        sha256: the hash of its bytes there.
        unpacked_sha256: the hash of its contents, if known. Distributions compress the same
            contents anew, and other tools leave them unpacked.
    """

    name: str
    sha256: str
    unpacked_sha256: str | None = None


def download_folder(name: str) -> Path:
    return cache_dir() / "datasets" / name


def copies(file: File, folders: Sequence[Path]) -> list[Path]:
    """Lists the files in the folders that have this one's name, with or without its .gz."""
    names = (file.name, file.name.removesuffix(".gz"))
    return [folder / name for folder in folders for name in names if (folder / name).is_file()]


def is_genuine(path: Path, file: File) -> bool:
    try:
        with path.open("rb") as stored:
            if hashlib.file_digest(stored, "sha256").hexdigest() == file.sha256:
                return True
        return file.unpacked_sha256 is not None and contents_sha256(path) == file.unpacked_sha256
    except (OSError, EOFError, zlib.error):
        return False


def contents_sha256(path: Path) -> str:
    return hashlib.sha256(unpacked(path)).hexdigest()


def unpacked(path: Path) -> bytes:
    """Returns a file's contents, whether or not it is gzipped."""
    raw = path.read_bytes()
    return gzip.decompress(raw) if raw.startswith(_GZIP_MAGIC) else raw


def download(url: str, file: File, folder: Path, advice: str) -> Path:
    """Downloads and verifies a file. If that fails, the error ends with the `advice`."""
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    _log.info("Downloading %s into %s.", url, folder)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT, chunk_size=2**16)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as scratch:
            fetched = pooch.retrieve(url, file.sha256, file.name, scratch, downloader=downloader)
            return Path(fetched).replace(folder / file.name)
    except OSError as error:
        raise InputError(f"Could not download {url}. {advice}\nThe cause: {error}") from error
    except ValueError as error:
        raise InputError(f"{url} arrived with the wrong sha256. {advice}") from error
