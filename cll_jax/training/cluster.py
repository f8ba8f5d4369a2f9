"""Several processes, joined through `jax.distributed`. The first one reads and writes files."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from cll_jax._base.arrays import Arrays, read_arrays, write_arrays
from cll_jax._base.errors import InputError
from cll_jax.training import gpu_binding

Value = TypeVar("Value")

# Each launcher has variables for the number of processes and this one's rank. Slurm's count is
# that of the step, so a lone process inside a larger allocation does not wait for others.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_LOOPBACK = ("127.", "localhost:", "[::1]:")
# Bytes are sent in pieces, which stay well below the 2 GiB that a 32-bit size allows.
_PIECE_BYTES = 2**28


def join(
    coordinator: str | None, num_processes: int | None, process_id: int | None, timeout: int
) -> None:
    """Joins the other processes, if the arguments or a launcher say that there are any."""
    explicit = num_processes is not None or process_id is not None
    if not explicit:
        num_processes, process_id = _from_launcher()
    if num_processes is None and process_id is None and coordinator is None:
        return
    if num_processes is None or process_id is None or (explicit and coordinator is None):
        raise InputError("Give --coordinator, --num_processes and --process_id together.")
    if not 0 <= process_id < num_processes:
        raise InputError(f"--process_id must be from 0 to {num_processes - 1}, got {process_id}.")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdigit():
        raise InputError(f"--coordinator must be HOST:PORT, got {coordinator!r}.")
    # This service would catch SIGTERM and wait to be polled, so `kill` would stop nothing.
    jax.config.update("jax_enable_preemption_service", False)
    on_loopback = coordinator is not None and coordinator.startswith(_LOOPBACK)
    place = gpu_binding.launched_place(os.environ)
    if on_loopback:  # Only the processes of this machine can reach such a coordinator.
        place = gpu_binding.Place(process_id, num_processes)
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        local_device_ids=gpu_binding.local_gpus(os.environ, place),
        cluster_detection_method="deactivate" if explicit else None,
        coordinator_bind_address=coordinator if on_loopback else None,
        initialization_timeout=timeout,
        heartbeat_timeout_seconds=timeout,
        shutdown_timeout_seconds=timeout,
    )
    # The first exchange has a short deadline, so it happens before anyone starts to load data.
    multihost_utils.sync_global_devices("joined")


def is_leader() -> bool:
    """Whether this is the first process, or the only one."""
    return jax.process_index() == 0


def from_leader(value: Value) -> Value:
    """The first process's value, on every process. It must be plain JSON data."""
    if jax.process_count() == 1:
        return value
    return json.loads(_broadcast(json.dumps(value).encode()))


def on_leader(action: Callable[[], Value]) -> Value:
    """Runs `action` on the first process. All get its JSON result, or raise its InputError."""
    if jax.process_count() == 1:
        return action()
    outcome: dict[str, Any] = {}
    try:
        outcome["value"] = action() if is_leader() else None
    except InputError as error:
        outcome["error"] = str(error)
    outcome = from_leader(outcome)
    if "error" in outcome:
        raise InputError(outcome["error"])
    return outcome["value"]


def arrays_from_leader(load: Callable[[], Arrays]) -> Arrays:
    """Loads arrays on the first process for all, so that they need no shared file system."""
    if jax.process_count() == 1:
        return load()
    packed = io.BytesIO()
    if is_leader():
        with zipfile.ZipFile(packed, "w") as archive:
            write_arrays(archive, load())
    with zipfile.ZipFile(io.BytesIO(_broadcast(packed.getvalue()))) as archive:
        return read_arrays(archive)


def check_agreement(digest: str) -> None:
    """Refuses to go on if the processes were given different settings or data."""
    if jax.process_count() > 1:
        digests = multihost_utils.process_allgather(np.frombuffer(digest.encode(), np.uint8))
        if (digests != digests[0]).any():
            raise InputError("The processes were started with different settings or data.")


def _from_launcher() -> tuple[int, int] | tuple[None, None]:
    """The number of processes and this one's rank, if a launcher started several."""
    for size, rank in _LAUNCHERS:
        if int(os.environ.get(size, 1)) > 1:
            return int(os.environ[size]), int(os.environ[rank])
    return None, None


def _broadcast(payload: bytes) -> bytes:
    """The first process's bytes, on every process."""
    size = int.from_bytes(_broadcast_piece(len(payload).to_bytes(8)))
    if not is_leader():
        payload = bytes(size)
    starts = range(0, size, _PIECE_BYTES)
    return b"".join(_broadcast_piece(payload[start : start + _PIECE_BYTES]) for start in starts)


def _broadcast_piece(piece: bytes) -> bytes:
    received = multihost_utils.broadcast_one_to_all(np.frombuffer(piece, np.uint8))
    return np.asarray(received, np.uint8).tobytes()
