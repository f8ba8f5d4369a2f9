"""Two real processes on loopback."""

import json
import os
import shutil
import signal
import socket
import time

import jax
import pytest
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.training import cluster

RUN = ["-m", "cll_jax", "run", "--optimizer=sgd", "--learning_rate=0.5"]
ONE_DEVICE = {"JAX_NUM_CPU_DEVICES": "1"}


def coordinator():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"


def start_pair(spawn, *flags, env=ONE_DEVICE):
    """Each has its own --out, to show that only the first one uses it."""
    common = [*RUN, *flags, coordinator(), "--num_processes=2"]
    return [spawn(*common, f"--process_id={rank}", f"--out=out{rank}", env=env) for rank in (0, 1)]


def assert_matches_one_process(folder, **settings):
    stored = json.loads((folder / "results.json").read_text())
    assert stored["environment"]["processes"] == 2
    alone = cll.sweep(optimizer="sgd", learning_rate=0.5, **settings)
    for run, expected in zip(stored["runs"], alone, strict=True):
        assert_allclose(run["history"]["train_loss"], expected.history["train_loss"], rtol=1e-3)


def test_a_batch_split_over_two_processes(spawn, tmp_path):
    flags = ["--model=linear", "--epochs=1", "--split_batch"]
    pair = start_pair(spawn, *flags, env={"JAX_NUM_CPU_DEVICES": "2"})
    outputs = [process.communicate(timeout=600) for process in pair]
    assert [process.returncode for process in pair] == [0, 0], outputs
    assert ["accuracy" in output for output, _ in outputs] == [True, False]
    assert not (tmp_path / "out1").exists()
    assert_matches_one_process(tmp_path / "out0", model="linear", epochs=1)


def test_sigterm_stops_a_process_then_its_peer_and_the_sweep_resumes(spawn, tmp_path):
    flags = ["--model=linear", "--epochs=60", "--seed=0,1,2", "--loss=cce", "--method=forward"]
    leader, peer = start_pair(spawn, *flags, "--checkpoint_seconds=0", "--peer_timeout=60")
    while not list(tmp_path.glob("out0/checkpoints/[!.]*")):
        assert leader.poll() is None, leader.communicate()
        time.sleep(0.01)
    peer.terminate()
    assert peer.wait(60) == 128 + signal.SIGTERM
    errors = leader.communicate(timeout=200)[1]
    assert leader.returncode == 1, errors
    assert "Lost contact with another process" in errors
    assert "Traceback" not in errors
    outputs = [process.communicate(timeout=600) for process in start_pair(spawn, *flags)]
    assert "stopped after epoch" in outputs[0][1]
    settings = {"model": "linear", "epochs": 60, "seed": [0, 1, 2], "method": "forward"}
    assert_matches_one_process(tmp_path / "out0", **settings)


@pytest.mark.extras
def test_two_processes_under_mpirun(spawn, tmp_path):
    if shutil.which("mpirun") is None:
        pytest.skip("Open MPI is not installed")
    launcher = ["mpirun", "-n", "2", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
    launcher += ["--allow-run-as-root"] if os.geteuid() == 0 else []
    flags = ["--model=linear", "--epochs=3", "--seed=0,1,2", "--out=out", coordinator()]
    process = spawn(*RUN, *flags, launcher=launcher)
    output = process.communicate(timeout=600)
    assert process.returncode == 0, output
    assert_matches_one_process(tmp_path / "out", model="linear", epochs=3, seed=[0, 1, 2])


@pytest.mark.extras
def test_two_processes_with_slurms_variables(spawn, tmp_path):
    port = coordinator().rpartition(":")[2]
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "JAX_COORDINATOR_PORT": port}
    job |= {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NODEID": "0"}
    job |= {"SLURM_STEP_TASKS_PER_NODE": "2", "CUDA_VISIBLE_DEVICES": "0"}  # --gpus-per-task=1
    job |= {"JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    flags = ["--model=linear", "--epochs=3", "--out=out"]
    pair = [spawn(*RUN, *flags, env=job | {"SLURM_PROCID": n, "SLURM_LOCALID": n}) for n in "01"]
    outputs = [process.communicate(timeout=600) for process in pair]
    assert [process.returncode for process in pair] == [0, 0], outputs
    assert_matches_one_process(tmp_path / "out", model="linear", epochs=3)


def test_bytes_are_sent_in_pieces(monkeypatch):
    monkeypatch.setattr(cluster, "_PIECE_BYTES", 100)
    assert cluster._broadcast(bytes(range(256))) == bytes(range(256))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": "2"}, [(None, 3, 2)]),
        ({"SLURM_NTASKS": "3", "SLURM_PROCID": "0"}, []),  # a batch script that has not used srun
        ({"OMPI_COMM_WORLD_SIZE": "1", "OMPI_COMM_WORLD_RANK": "0"}, []),
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, expected):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *given, **_: calls.append(given))
    monkeypatch.setattr(os, "environ", variables)
    cluster.join(None, None, None, 10)
    assert calls == expected
