"""Several processes, joined through `jax.distributed`. The first one reads and writes files."""

import io
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from cll_jax._base.errors import InputError

Value = TypeVar("Value")

# Each launcher's variables for the number of processes and this one's rank. Slurm's count is that
# of the step, so a lone process inside a larger allocation does not wait for others.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_LOOPBACK = ("127.", "localhost:", "[::1]:")


def join(
    coordinator: str | None, num_processes: int | None, process_id: int | None, timeout: int
) -> None:
    """Joins the other processes, if the arguments or a launcher say that there are any."""
    explicit = num_processes is not None or process_id is not None
    if not explicit:
        for size, rank in _LAUNCHERS:
            if int(os.environ.get(size, 1)) > 1:
                num_processes, process_id = int(os.environ[size]), int(os.environ[rank])
                break
    if num_processes is None and process_id is None and coordinator is None:
        return
    if num_processes is None or process_id is None or (explicit and coordinator is None):
        raise InputError("Give --coordinator, --num_processes and --process_id together.")
    if not 0 <= process_id < num_processes:
        raise InputError(f"--process_id must be from 0 to {num_processes - 1}, got {process_id}.")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdigit():
        raise InputError(f"--coordinator must be HOST:PORT, got {coordinator!r}.")
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        cluster_detection_method="deactivate" if explicit else None,
        coordinator_bind_address=coordinator if (coordinator or "").startswith(_LOOPBACK) else None,
        initialization_timeout=timeout,
        heartbeat_timeout_seconds=timeout,
        shutdown_timeout_seconds=timeout,
    )
    # The first exchange has a short deadline, so it happens before anyone starts to load data.
    multihost_utils.sync_global_devices("joined")


def is_leader() -> bool:
    return jax.process_index() == 0


def from_leader(value: Value) -> Value:
    """The first process's value, on every process. It must be plain JSON data."""
    if jax.process_count() == 1:
        return value
    return json.loads(_broadcast(json.dumps(value).encode()))


def on_leader(action: Callable[[], Value]) -> Value:
    """Runs `action` on the first process; all get its JSON result, or raise its InputError."""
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


def arrays_from_leader(load: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Loads arrays on the first process for all, so that they need no shared file system."""
    if jax.process_count() == 1:
        return load()
    packed = io.BytesIO()
    if is_leader():
        np.savez(packed, allow_pickle=False, **load())
    return dict(np.load(io.BytesIO(_broadcast(packed.getvalue()))))


def check_agreement(digest: str) -> None:
    """Refuses to go on if the processes were given different settings or data."""
    if jax.process_count() > 1:
        digests = multihost_utils.process_allgather(np.frombuffer(digest.encode(), np.uint8))
        if (digests != digests[0]).any():
            raise InputError("The processes were started with different settings or data.")


def _broadcast(payload: bytes) -> bytes:
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(payload))))
    data = np.frombuffer(payload, np.uint8) if is_leader() else np.zeros(size, np.uint8)
    return np.asarray(multihost_utils.broadcast_one_to_all(data), np.uint8).tobytes()
