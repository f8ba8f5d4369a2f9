"""Where files go, and how they are written so that a crash never leaves half of one."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs

from cll_jax._base import cleanup
from cll_jax._base.errors import InputError

# A partial file keeps this much of the end of its name, so that it is never too long to create.
_NAME_CHARACTERS = 50


def cache_dir() -> Path:
    """The per-user folder for downloads and compiled programs; CLL_JAX_CACHE overrides it."""
    if chosen := os.environ.get("CLL_JAX_CACHE"):
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path("cll_jax")


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` only if the block ends without an error."""
    target = Path(path)
    partial = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name[-_NAME_CHARACTERS:]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with cleanup.afterwards(partial.unlink):
            yield partial
            with open(partial, "rb+") as file:
                os.fsync(file.fileno())
            os.replace(partial, target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yields a folder for a library's temporary files, which not even a signal leaves behind."""
    folder = tempfile.TemporaryDirectory(prefix=".partial-", dir=parent)
    with cleanup.afterwards(folder.cleanup):
        yield Path(folder.name)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Writes UTF-8 text atomically."""
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def check_format(
    stored: Mapping[str, object], supported: int, path: str | os.PathLike[str]
) -> None:
    """Refuses a file that a later release wrote."""
    version = stored.get("format")
    if not isinstance(version, int):
        raise InputError(f"{path} has no format version, so cll_jax did not write it.")
    if version > supported:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {supported}. "
            "Upgrade cll_jax."
        )
