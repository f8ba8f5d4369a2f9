"""Where a sweep keeps its work: in a folder, from which it can resume, or in memory.

A checkpoint is one .npz file for the runs that train together. Its `meta` is JSON, and the kind of
run decides its other arrays.
"""

import collections
import contextlib
import dataclasses
import importlib.metadata
import json
import logging
import platform
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import jax

from cll_jax._base.arrays import Arrays, read_arrays, write_arrays
from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path, check_format, take_lock
from cll_jax._base.version import __version__
from cll_jax.inputs.encoders.checkpoints import FOLDER_REVISION
from cll_jax.models.products import device_has_bfloat16
from cll_jax.sweeps import records
from cll_jax.sweeps.records import Record
from cll_jax.training import cluster
from cll_jax.training.devices import available_cores

_log = logging.getLogger("cll_jax")
CHECKPOINT_FORMAT = 1
# A damaged archive raises any of these, depending on where the damage lies.
_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, TokenError)


@dataclasses.dataclass
class Chunk:
    """Runs that train together, and how far they have come. Checkpoints store these fields."""

    ids: list[str]
    epochs_done: int = 0
    finished: bool = False
    seconds: float = 0.0
    outcomes: list[Record] = dataclasses.field(default_factory=list)


class MemoryStore:
    """The store of a sweep without `out`, which writes nothing. It has `FolderStore`'s methods."""

    resumes = False

    def __init__(self) -> None:
        self._arrays: dict[str, Arrays] = {}

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def encoder_precision(self) -> str | None:
        return None

    def claim(
        self, runs: Mapping[str, Record], auto_version: int
    ) -> tuple[list[Chunk], list[Record]]:
        return [], []

    def save(self, chunk: Chunk, arrays: Arrays) -> None:
        self._arrays[digest(chunk.ids)] = arrays

    def arrays(self, chunk: Chunk) -> Arrays:
        return self._arrays[digest(chunk.ids)]

    def publish(self, finished: Sequence[Record]) -> None:
        pass


class FolderStore:
    """The folder given as `out`. Every process calls the methods, but only the first uses files."""

    resumes = True

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._manifest = folder / "sweep.json"
        self._results = folder / records.RESULTS_FILE
        self._checkpoints = folder / "checkpoints"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second command out of the folder."""
        with contextlib.ExitStack() as stack:

            def lock() -> None:
                taken = f"Another command is writing to {self._folder}."
                stack.callback(take_lock(self._folder / ".lock", taken).release)

            cluster.on_leader(lock)
            yield

    def encoder_commit(self, encoder: object) -> str | None:
        """The commit on the Hub at which the runs that it holds used this encoder, if any did."""

        def find() -> str | None:
            runs = (run for run in self._held_runs().values() if run.get("encoder") == encoder)
            revision = next((run["encoder_revision"] for run in runs), FOLDER_REVISION)
            return None if revision.startswith(FOLDER_REVISION) else revision

        return cluster.on_leader(find)

    def encoder_precision(self) -> str | None:
        """The precision of the runs that it holds, if any. Only the first process may ask."""
        return next((run.get("encoder_precision") for run in self._held_runs().values()), None)

    def claim(
        self, runs: Mapping[str, Record], auto_version: int
    ) -> tuple[list[Chunk], list[Record]]:
        """Takes the folder for these runs' settings, by id. It may hold some, but no others.

        The runs of another version of method auto, or of the user's own code, go to a folder of
        their own inside this one.

        Returns:
            The chunks that have a sound checkpoint, and the finished runs of results.json.
        """

        def claim_and_read() -> tuple[list[Record], list[Record]]:
            held = self._held_runs()
            edited = {
                key: run for key, run in held.items() if _has_other_code(run, runs.get(key), runs)
            }
            self._check_holds_only(runs.keys() | edited.keys(), runs)
            for leftover in self._checkpoints.glob(".partial-*"):
                leftover.unlink()

            def earlier(key: str, run: Record) -> str | None:
                if key in edited:
                    return f"code-{edited[key]['code']}"
                version = run.get("auto_version", auto_version)
                return None if version == auto_version else f"auto-version-{version}"

            kept = self._set_apart(self._checkpointed_chunks(), self._finished_runs(), earlier)
            # Only now are the old runs out of the way, which the old manifest tells apart.
            records.write_runs(self._manifest, runs)
            return kept

        chunks, finished = cluster.on_leader(claim_and_read)
        return [Chunk(**fields) for fields in chunks], finished

    def save(self, chunk: Chunk, arrays: Arrays) -> None:
        """Replaces the chunk's checkpoint."""

        def write() -> None:
            meta = json.dumps({"format": CHECKPOINT_FORMAT, "chunk": vars(chunk)})
            with atomic_path(self._path(chunk)) as path, zipfile.ZipFile(path, "w") as archive:
                write_arrays(archive, {"meta": meta, **arrays})

        cluster.on_leader(write)

    def arrays(self, chunk: Chunk) -> Arrays:
        """Reads the arrays of the chunk's checkpoint, in this process alone."""
        return _read_checkpoint(self._path(chunk))

    def publish(self, finished: Sequence[Record]) -> None:
        """Replaces results.json."""
        cluster.on_leader(
            lambda: records.write_runs(self._results, finished, describe_environment())
        )

    def _path(self, chunk: Chunk) -> Path:
        return self._checkpoints / f"{digest(chunk.ids)}.npz"

    def _set_apart(
        self,
        chunks: list[Record],
        finished: list[Record],
        earlier: Callable[[str, Record], str | None],
    ) -> tuple[list[Record], list[Record]]:
        """Moves each run for which `earlier` names a folder there, and gives the rest."""
        by_folder = collections.defaultdict(list)
        for run in finished:
            by_folder[earlier(run["id"], run)].append(run)
        current = by_folder.pop(None, [])
        for name, runs in by_folder.items():
            path = self._folder / str(name) / records.RESULTS_FILE
            there = records.read_runs(path) if path.exists() else []
            records.write_runs(path, list({run["id"]: run for run in [*there, *runs]}.values()))
            kind, _, version = str(name).rpartition("-")
            by = (
                "code that has since changed"
                if kind == "code"
                else f"version {version} of method auto"
            )
            _log.info("The runs by %s are now in %s, and are trained again.", by, path.parent)
        held, kept = self._held_runs(), []
        for fields in chunks:
            # This fills in the number of auto's first version, which did not record it.
            runs = [
                records.up_to_date(held.get(key, {}) | fields["outcomes"][0])
                if fields["finished"]
                else {}
                for key in fields["ids"]
            ]
            if (name := next(filter(None, map(earlier, fields["ids"], runs)), None)) is None:
                kept.append(fields)
                continue
            path = self._path(Chunk(**fields))
            (self._folder / name / path.parent.name).mkdir(parents=True, exist_ok=True)
            path.replace(self._folder / name / path.parent.name / path.name)
        if len(current) < len(finished):
            records.write_runs(self._results, current, describe_environment())
        return kept, current

    def _check_holds_only(self, allowed: Collection[str], runs: Mapping[str, Record]) -> None:
        for identity, settings in self._held_runs().items():
            if identity not in allowed:
                raise InputError(
                    f"{self._folder} holds a run that this sweep lacks "
                    f"({_difference(settings, list(runs.values()))}). Choose another folder; "
                    "a sweep may add runs to a folder, but never drops or changes one."
                )

    def _held_runs(self) -> dict[str, Record]:
        """The runs that the folder is for, from its manifest or else from its results."""
        if not self._manifest.exists():
            try:
                finished = records.read_runs(self._results) if self._results.exists() else []
            except records.DamagedResults:
                raise _foreign_file(self._results) from None
            return {run["id"]: run for run in finished}
        try:
            stored = json.loads(self._manifest.read_bytes())
            held = {key: records.up_to_date(run) for key, run in dict(stored["runs"]).items()}
        except (OSError, AttributeError, ValueError, KeyError, TypeError):
            raise _foreign_file(self._manifest) from None
        check_format(stored, records.FORMAT, self._manifest)
        return held

    def _checkpointed_chunks(self) -> list[Record]:
        """The fields of each chunk. A damaged checkpoint is set aside, and its runs restart."""
        chunks = []
        for path in sorted(self._checkpoints.glob("[!.]*.npz")):
            try:
                # Reading every array verifies its checksum.
                meta = json.loads(str(_read_checkpoint(path)["meta"]))
            except _DAMAGE:
                _set_aside(path)
                continue
            check_format(meta, CHECKPOINT_FORMAT, path)
            chunks.append(meta["chunk"])
        return chunks

    def _finished_runs(self) -> list[Record]:
        """The runs of results.json. If that is damaged, the checkpoints restore it."""
        try:
            return records.read_runs(self._results) if self._results.exists() else []
        except records.DamagedResults:
            _set_aside(self._results)
            return []


Store = MemoryStore | FolderStore


def _read_checkpoint(path: Path) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        return read_arrays(archive)


def _set_aside(path: Path) -> None:
    path.replace(path.with_suffix(".damaged"))
    _log.warning("%s is damaged and was set aside; unfinished work in it starts again.", path)


def _foreign_file(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged or belongs to another program. Move it away, or choose another folder."
    )


def _has_other_code(held: Record, same_id: Record | None, wanted: Mapping[str, Record]) -> bool:
    """Whether a held run is wanted again, but the user's code now computes something else.

    An edit of the source also changes the id. A run from a release without `code` cannot tell.
    """
    if held["code"] is None:
        return False
    if same_id is not None:
        return same_id["code"] != held["code"]
    return any([n for n in run if run[n] != held.get(n)] == ["code"] for run in wanted.values())


def _difference(held: Record, wanted: Sequence[Record]) -> str:
    """How a held run differs from the nearest of the wanted ones."""
    differences = [
        [name for name in run if name != "code" and run[name] != held.get(name)] for run in wanted
    ]
    fewest = min(differences, key=len)
    if not fewest:
        return "same settings, but the data, a file or your own code has changed"
    return ", ".join(f"{name}={held.get(name)}" for name in fewest)


def describe_environment() -> dict[str, str | int]:
    """The versions, the devices and the processor, as results.json records them."""
    libraries = ("jax", "flax", "optax", "numpy")
    return {
        "cll_jax": __version__,
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in libraries},
        "backend": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
        "processor": _processor(),
        "cores": available_cores(),
        "bfloat16": device_has_bfloat16(),
    }


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
