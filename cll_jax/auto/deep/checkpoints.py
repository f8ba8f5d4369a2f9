"""Where unfinished training waits, so that a killed fit goes on from there."""

import contextlib
import logging
import zipfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cll_jax._base.arrays import Arrays, read_arrays, write_arrays
from cll_jax._base.files import atomic_path, cache_dir

_log = logging.getLogger("cll_jax")
# Every checkpoint has an array of this name.
EPOCHS_DONE = "epochs_done"


class Checkpoint(NamedTuple):
    """What an earlier attempt saved, if anything, and the function that replaces that."""

    stored: Arrays | None
    save: Callable[[Arrays], None]

    def only_for(self, key: str) -> "Checkpoint":
        """Marks what is saved with the key, and ignores what was saved under another."""
        stored = self.stored
        if stored is not None and str(stored.get("key")) != key:
            _log.warning("The checkpoint is of another release or device, so it is not used.")
            stored = None
        return Checkpoint(stored, lambda arrays: self.save(arrays | {"key": np.array(key)}))


@contextlib.contextmanager
def in_cache(key: str) -> Iterator[Checkpoint]:
    """The checkpoint of this name in the user's cache, which is removed if the block succeeds."""
    path = cache_dir() / "checkpoints" / f"{key}.npz"

    def save(arrays: Arrays) -> None:
        with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            write_arrays(archive, arrays)

    stored = None
    if path.exists():
        try:
            with zipfile.ZipFile(path) as archive:
                stored = read_arrays(archive)
        except Exception:  # Damage can show as nearly any error of zipfile or NumPy.
            _log.warning("The checkpoint %s is damaged, so the training starts again.", path)
    yield Checkpoint(stored, save)
    path.unlink(missing_ok=True)
