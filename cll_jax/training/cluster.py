"""Several processes, joined through `jax.distributed`. The first one reads and writes files.

Processes that share a machine also share out its GPUs. JAX by itself takes the one whose number is
the process's rank. That GPU is missing where Slurm shows each task only its own, and a lone task
would leave all the others idle.
"""

import io
import json
import logging
import os
import re
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from cll_jax._base.arrays import Arrays, read_arrays, write_arrays
from cll_jax._base.errors import InputError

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

_log = logging.getLogger("cll_jax")
_VISIBLE = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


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
    place = launched_place(os.environ)
    if on_loopback:  # Only the processes of this machine can reach such a coordinator.
        place = LocalRank(process_id, num_processes)
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        local_device_ids=local_gpus(os.environ, place),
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


class LocalRank(NamedTuple):
    """A process's rank among those of its machine, and how many those are."""

    rank: int
    size: int


def launched_place(environment: Mapping[str, str]) -> LocalRank | None:
    """The place that Open MPI or Slurm gave this process, if it says."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in environment:
        return LocalRank(
            *(int(environment[f"OMPI_COMM_WORLD_LOCAL_{n}"]) for n in ("RANK", "SIZE"))
        )
    if not {"SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID", "SLURM_LOCALID"} <= environment.keys():
        return None
    # "2(x3),1" means three nodes with two tasks each, and then one node with one.
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment["SLURM_STEP_TASKS_PER_NODE"])
    by_node = [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
    return LocalRank(int(environment["SLURM_LOCALID"]), by_node[int(environment["SLURM_NODEID"])])


def local_gpus(environment: Mapping[str, str], place: LocalRank | None) -> list[int] | None:
    """JAX's `local_device_ids`: numbers among the visible GPUs, [] for all, None for its choice."""
    if environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    listed = next((environment[name] for name in _VISIBLE if name in environment), None)
    visible = None if listed is None else len(listed.split(","))
    if visible is not None and _sees_only_its_own(environment, visible):
        return []
    if place is None:
        return None
    if visible is None:
        return [] if place.size == 1 else [place.rank]
    each, idle = divmod(visible, place.size)
    if not each:
        return []
    if idle and place.rank == 0:
        _log.warning("%d processes share %d GPUs, which leaves %d idle.", place.size, visible, idle)
    return list(range(place.rank * each, (place.rank + 1) * each))


def _sees_only_its_own(environment: Mapping[str, str], visible: int) -> bool:
    """Whether Slurm has already dealt the GPUs out, as `--gpus-per-task` and `--gpu-bind` do."""
    # Either variable may name a type, as "a100:2" and "cpu=8,gres/gpu:a100=2" do.
    per_task = re.findall(r"(\d+)$", environment.get("SLURM_GPUS_PER_TASK", ""))
    per_task += re.findall(r"gpu[^,]*[:=](\d+)(?:,|$)", environment.get("SLURM_TRES_PER_TASK", ""))
    on_node = int(environment.get("SLURM_GPUS_ON_NODE", 0))
    return visible == 1 or visible in map(int, per_task) or visible < on_node
