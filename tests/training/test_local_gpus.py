"""Each task's GPUs, from the variables that the launchers' manuals describe."""

import os

import jax
import pytest

from cll_jax.training import cluster


def slurm(tasks, local_id, visible=None, node=0, **more):
    variables = {"STEP_NUM_TASKS": 8, "PROCID": 1, "STEP_TASKS_PER_NODE": tasks}
    variables |= {"LOCALID": local_id, "NODEID": node, **more}
    shown = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    return {f"SLURM_{name}": str(value) for name, value in variables.items()} | shown


def open_mpi(rank, count):
    variables = {"SIZE": 8, "RANK": 1, "LOCAL_RANK": rank, "LOCAL_SIZE": count}
    return {f"OMPI_COMM_WORLD_{name}": str(value) for name, value in variables.items()}


@pytest.fixture
def gpus(monkeypatch):
    def join(variables, *flags):
        asked = {}
        monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **named: asked.update(named))
        monkeypatch.setattr(os, "environ", variables)
        cluster.join(*(flags or (None, None, None)), 10)
        return asked["local_device_ids"]

    return join


ALL = []
CASES = {
    "--gpus-per-task=1": (slurm("4(x2)", 3, "0", GPUS_PER_TASK=1), ALL),
    "--gpus-per-task=1, without cgroups": (slurm("4(x2)", 3, "3"), ALL),
    "--gpus-per-task=a100:2": (slurm("2(x4)", 1, "0,1", GPUS_PER_TASK="a100:2"), ALL),
    "--tres-per-task": (slurm("2(x4)", 1, "0,1", TRES_PER_TASK="gres/gpu:a100=2,cpu=8"), ALL),
    "--gpus-per-task=1 --gpu-bind=none": (slurm("4(x2)", 3, "0,1,2,3", GPUS_PER_TASK=1), [3]),
    "--gpu-bind=per_task:2": (slurm("2(x4)", 1, "2,3", GPUS_ON_NODE=4), ALL),
    "a task for each GPU": (slurm("4(x2)", 2, "4,5,6,7", GPUS_ON_NODE=4), [2]),
    "a task for each node": (slurm("1(x8)", 0, "0,1,2,3", node=5), [0, 1, 2, 3]),
    "nodes with unequal tasks": (slurm("1(x2),2,4", 1, "0,1,2,3", node=2), [2, 3]),
    "a task for each node, GPUs unlisted": (slurm("1(x8)", 0), ALL),
    "the user's choice": (slurm("8", 1, "0") | {"JAX_LOCAL_DEVICE_IDS": "0"}, None),
    "mpirun": (open_mpi(1, 4), [1]),
    "mpirun in an allocation": (slurm("1", 0, "0,1,2,3") | open_mpi(1, 2), [2, 3]),
}


@pytest.mark.parametrize(("variables", "expected"), CASES.values(), ids=CASES)
def test_a_launched_process_takes_its_share(gpus, variables, expected):
    assert gpus(variables) == expected


def test_processes_on_loopback_share_the_machine_out(gpus, caplog):
    visible = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4"}
    assert [gpus(visible, "127.0.0.1:7000", 2, rank) for rank in (0, 1)] == [[0, 1], [2, 3]]
    assert caplog.text.count("leaves 1 idle") == 1
