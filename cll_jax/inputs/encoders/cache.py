"""Embeddings on disk, by the hash of what was embedded."""

import contextlib
import sqlite3
from collections.abc import Sequence

import numpy as np

from cll_jax._base.files import cache_dir
from cll_jax._base.notices import warn


class Cache:
    """The vectors of one encoder, in a SQLite file that several processes can share.

    Every `add` is one transaction, so a killed process loses at most one batch. A cache that cannot
    be used gives one warning, and from then on finds and keeps nothing.
    """

    def __init__(self, name: str) -> None:
        self._path = cache_dir() / "embeddings" / f"{name}.sqlite"
        self._is_usable = True

    def find(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """Returns the float32 vectors of those keys that have one."""
        rows = self._execute("SELECT key, vector FROM vectors WHERE key=?", [[k] for k in keys])
        return {key: np.frombuffer(vector, "<f4") for key, vector in rows}

    def add(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        rows = zip(keys, (vector.astype("<f4").tobytes() for vector in vectors), strict=True)
        self._execute("INSERT OR REPLACE INTO vectors VALUES (?, ?)", list(rows))

    def _execute(self, statement: str, arguments: Sequence[Sequence[bytes]]) -> list[list[bytes]]:
        """Runs the statement once for each of the `arguments`, and returns all that it selects."""
        if not self._is_usable:
            return []
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector)"
                )
                return [row for values in arguments for row in database.execute(statement, values)]
        except (OSError, sqlite3.Error) as error:
            self._is_usable = False
            warn(
                f"Cannot use the cache {self._path} ({error}), so these embeddings are not kept. "
                "Delete that file, or set CLL_JAX_CACHE to another folder."
            )
            return []
