"""Embeddings on disk, by the hash of what was embedded."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence

import numpy as np

from cll_jax._base.files import cache_dir
from cll_jax._base.notices import warn


class Cache:
    """One SQLite file for each `recipe`. Every `add` is a transaction, so a kill loses no more
    than a batch, and several processes can share the file. A cache that fails is done without.
    """

    def __init__(self, recipe: str) -> None:
        self._path = cache_dir() / "embeddings" / f"{recipe}.sqlite"
        self._works = True

    def find(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        found = {}
        with self._database() as database:
            for key in keys:
                for (vector,) in database.execute("SELECT vector FROM vectors WHERE key=?", [key]):
                    found[key] = np.frombuffer(vector, "<f4")
        return found

    def add(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        rows = zip(keys, (vector.astype("<f4").tobytes() for vector in vectors), strict=True)
        with self._database() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._connect()
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
            database = self._connect()
        try:
            with contextlib.closing(database), database:
                yield database
        except sqlite3.Error as error:
            self._give_up(error)

    def _connect(self) -> sqlite3.Connection:
        if self._works:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path if self._works else ":memory:", timeout=60)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector)")
        except sqlite3.Error:
            database.close()
            raise
        return database

    def _give_up(self, error: Exception) -> None:
        self._works = False
        warn(
            f"Cannot use the cache {self._path} ({error}), so these embeddings are not kept. "
            "Delete that file, or set CLL_JAX_CACHE to another folder."
        )
