"""Where files go, and how they are written so that a crash never leaves half of one."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError


def cache_dir() -> Path:
    """The per-user folder for downloads and compiled programs; CLL_JAX_CACHE overrides it."""
    if chosen := os.environ.get("CLL_JAX_CACHE"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("cll_jax"))


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` only if the block ends without an error."""
    target = Path(path)
    temporary = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Writes UTF-8 text atomically."""
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def check_format(stored: dict[str, Any], supported: int, path: str | os.PathLike[str]) -> None:
    """Refuses a file that a later release wrote."""
    version = stored.get("format")
    if not isinstance(version, int):
        raise InputError(f"{path} has no format version, so cll_jax did not write it.")
    if version > supported:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {supported}. "
            "Upgrade cll_jax."
        )
