"""Where files go, and how they are written so that a crash never leaves half of one."""

import contextlib
import errno
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
import platformdirs

from cll_jax._base import cleanup
from cll_jax._base.errors import InputError

# A partial file keeps this much of the end of its name, so that it is never too long to create.
_NAME_CHARACTERS = 50
# On Windows, a virus scanner or an indexer holds a file for a moment. These are seconds.
_PAUSES = (0.05, 0.2, 0.5)
IF_OPEN = "If it is open in another program, close it."


def cache_dir() -> Path:
    """The per-user folder for downloads and compiled programs; CLL_JAX_CACHE overrides it."""
    if chosen := os.environ.get("CLL_JAX_CACHE"):
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path("cll_jax")


def compiled_dir() -> Path:
    """The folder in which the commands keep compiled programs, unless JAX is given another."""
    return cache_dir() / "compiled"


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
            with contextlib.suppress(OSError):  # The target is new, or its disk has no modes.
                shutil.copymode(target, partial)
            _replace(partial, target)
        # The new name survives a power cut only once its folder is flushed, which Windows refuses.
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            folder = os.open(target.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            os.fsync(folder)
    except OSError as error:
        advice = f" {IF_OPEN}" if isinstance(error, PermissionError) and target.exists() else ""
        raise InputError(f"Cannot write {target}: {error.strerror or error}.{advice}") from error


def _replace(source: Path, target: Path) -> None:
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    return os.replace(source, target)


def take_lock(path: Path, if_taken: str) -> filelock.BaseFileLock:
    """Takes the lock at `path`, or refuses with the message `if_taken`. The caller releases it."""

    def take(kind: type[filelock.BaseFileLock]) -> filelock.BaseFileLock:
        lock = kind(path, thread_local=False)
        lock.acquire(blocking=False)
        return lock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        is_new = not path.exists()
        try:
            return take(filelock.FileLock)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            # The disk has no locks, so a marker file stands in, and not the one just made.
            if is_new:
                path.unlink(missing_ok=True)
            return take(filelock.SoftFileLock)
    except filelock.Timeout:
        raise InputError(f"{if_taken} If it is no longer running, delete {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot use {path.parent} as a folder: {error.strerror}.") from error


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
