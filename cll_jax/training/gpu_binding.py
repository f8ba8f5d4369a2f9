"""Which of its machine's GPUs a process takes, when several processes share the machine.

JAX by itself takes the GPU whose number is the process's rank on the machine. That GPU is missing
where Slurm shows each task only its own, and a lone task would leave all the others idle.
"""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

_log = logging.getLogger("cll_jax")
_VISIBLE = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


class Place(NamedTuple):
    """A process's rank among those of its machine, and how many those are."""

    rank: int
    size: int


def launched_place(environment: Mapping[str, str]) -> Place | None:
    """The place that Open MPI or Slurm gave this process, if it says."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in environment:
        return Place(*(int(environment[f"OMPI_COMM_WORLD_LOCAL_{n}"]) for n in ("RANK", "SIZE")))
    if not {"SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID", "SLURM_LOCALID"} <= environment.keys():
        return None
    # "2(x3),1" means three nodes with two tasks each, and then one node with one.
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment["SLURM_STEP_TASKS_PER_NODE"])
    by_node = [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
    return Place(int(environment["SLURM_LOCALID"]), by_node[int(environment["SLURM_NODEID"])])


def local_gpus(environment: Mapping[str, str], place: Place | None) -> list[int] | None:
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
