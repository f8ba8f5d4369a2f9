"""A sweep's folder: which runs it holds, their checkpoints and results.json.

A checkpoint is one .npz file for the runs that train together. Its `meta` is JSON, and its other
arrays are the leaves of their stacked state, named by path; for method auto, its predictor.
"""

import contextlib
import dataclasses
import json
import logging
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import filelock
import jax
import numpy as np

from cll_jax._base.arrays import Arrays, read_arrays, write_arrays
from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path, check_format, write_text
from cll_jax.sweeps.grid import RunSpec
from cll_jax.sweeps.records import DamagedResults, Record, read_runs
from cll_jax.training.step import State

_log = logging.getLogger("cll_jax")
CHECKPOINT_FORMAT = 1
MANIFEST_FORMAT = 1
_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, TokenError)


@dataclasses.dataclass
class Chunk:
    """Runs that train together, and how far they have come."""

    ids: list[str]
    epochs_done: int = 0
    finished: bool = False
    seconds: float = 0.0
    outcomes: list[dict[str, Any]] = dataclasses.field(default_factory=list)


class Store:
    """The folder given as `out`. Only the first process uses it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second command out of the folder; the lock dies with the process."""
        lock = filelock.FileLock(self.folder / ".lock")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another command is writing to {self.folder}.") from None
        except OSError as error:
            raise InputError(f"Cannot use {self.folder} as a folder: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def claim(self, specs: Sequence[RunSpec]) -> None:
        """Records these runs as the folder's. It may hold some of them already, but no others."""
        wanted = {spec.id: spec.described for spec in specs}
        for identity, settings in self._held_runs().items():
            if identity not in wanted:
                raise InputError(
                    f"{self.folder} holds a run that this sweep lacks "
                    f"({_difference(settings, list(wanted.values()))}). Choose another folder; "
                    "a sweep may add runs to a folder, but never drops or changes one."
                )
        manifest = {"format": MANIFEST_FORMAT, "runs": wanted}
        write_text(self.folder / "sweep.json", json.dumps(manifest, indent=1))
        for leftover in (self.folder / "checkpoints").glob(".partial-*"):
            leftover.unlink()

    def chunks(self) -> list[Chunk]:
        """The sound checkpoints. A damaged one is set aside, and its unfinished runs restart."""
        found = []
        for path in sorted((self.folder / "checkpoints").glob("[!.]*.npz")):
            try:
                # Reading every array verifies its checksum.
                meta = json.loads(str(_read_arrays(path)["meta"]))
            except _DAMAGE:
                _set_aside(path)
                continue
            check_format(meta, CHECKPOINT_FORMAT, path)
            found.append(Chunk(**meta["chunk"]))
        return found

    def records(self) -> list[Record]:
        """The finished runs in results.json; if that is damaged, the checkpoints restore it."""
        path = self.folder / "results.json"
        try:
            return read_runs(path) if path.exists() else []
        except DamagedResults:
            _set_aside(path)
            return []

    def save(self, chunk: Chunk, arrays: Arrays) -> None:
        meta = json.dumps({"format": CHECKPOINT_FORMAT, "chunk": vars(chunk)})
        with atomic_path(self._path(chunk)) as temporary, zipfile.ZipFile(temporary, "w") as file:
            write_arrays(file, {"meta": meta, **arrays})

    def arrays(self, chunk: Chunk) -> dict[str, np.ndarray]:
        return _read_arrays(self._path(chunk))

    def _path(self, chunk: Chunk) -> Path:
        return self.folder / "checkpoints" / f"{digest(chunk.ids)}.npz"

    def _held_runs(self) -> dict[str, dict[str, Any]]:
        manifest, results = self.folder / "sweep.json", self.folder / "results.json"
        try:
            if not manifest.exists():
                return {run["id"]: run for run in read_runs(results)} if results.exists() else {}
            stored = json.loads(manifest.read_bytes())
            held = dict(stored["runs"])
        except (*_DAMAGE, TypeError) as error:
            if type(error) is InputError:
                raise
            raise InputError(
                f"{manifest if manifest.exists() else results} is damaged or belongs to another "
                "program. Move it away, or choose another folder."
            ) from None
        check_format(stored, MANIFEST_FORMAT, manifest)
        return held


def state_arrays(state: State) -> Arrays:
    leaves = jax.tree_util.tree_leaves_with_path(state)
    return {jax.tree_util.keystr(path): leaf for path, leaf in leaves}


def restore(template: State, arrays: dict[str, np.ndarray]) -> State:
    """Puts a checkpoint's arrays into the shape of one run's state."""

    def leaf(path: Any, like: Any) -> np.ndarray:
        name = jax.tree_util.keystr(path)
        if name not in arrays or arrays[name].shape[1:] != like.shape:
            raise InputError(f"The checkpoint does not fit the model at {name}.")
        return arrays[name].astype(like.dtype, copy=False)

    return jax.tree_util.tree_map_with_path(leaf, template)


def _set_aside(path: Path) -> None:
    path.replace(path.with_suffix(".damaged"))
    _log.warning("%s is damaged and was set aside; unfinished work in it starts again.", path)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as file:
        return read_arrays(file)


def _difference(held: dict[str, Any], wanted: list[dict[str, Any]]) -> str:
    differing = min(([n for n in run if run[n] != held.get(n)] for run in wanted), key=len)
    if not differing:
        return "same settings, but the data, a file or your own code has changed"
    return ", ".join(f"{name}={held.get(name)}" for name in differing)
