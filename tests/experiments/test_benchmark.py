import json
import platform

import numpy as np
import pytest

from cll_jax._base.errors import InputError
from cll_jax.cli.main import guarded
from experiments.benchmark import __main__ as benchmark

pytestmark = pytest.mark.extras


@pytest.fixture
def agreement():
    return pytest.importorskip("experiments.benchmark.agreement").agreement


def test_the_file_has_every_race_against_its_fastest_rival(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    short = {
        name: work._replace(runs=min(work.runs, 3), steps=1)
        for name, work in benchmark._RACES.items()
    }
    monkeypatch.setattr(benchmark, "_RACES", short)
    monkeypatch.setattr("experiments.benchmark.race._PAUSE_SECONDS", 0)
    monkeypatch.setattr("experiments.benchmark.workloads.TRAINING_ROWS", {"mlp": 600, "cnn": 600})
    out = tmp_path / "speed.json"
    flags = [f"--out={out}", "--rounds=1", "--noscaling", "--rivals=vmap"]
    assert guarded(benchmark.main, flags) == 0
    results = json.loads(out.read_text())
    assert set(results["speedup"]) == {"mlp", "sweep", "cnn", "sweep_bf16", "cnn_bf16"}
    glibc = {"MALLOC_MMAP_MAX_": 0, "MALLOC_TRIM_THRESHOLD_": -1}
    assert results["allocator"] == (glibc if platform.libc_ver()[0] == "glibc" else {})
    for checked in results["agreement"].values():
        assert 0 < checked["ascents"] < checked["steps"]
    sweep = results["races"]["sweep"]
    heats, times = sweep["heats_ms_per_step"], sweep["ms_per_step"]
    assert set(heats) == {"eager", "vmap"}
    assert heats[sweep["rival"]] == min(heats.values())
    assert set(times) == {"cll_jax", "pytorch", "floor", "pytorch_floor"}
    assert sweep["speedup"] == pytest.approx(times["pytorch"] / times["cll_jax"])


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_emulated_bfloat16_is_raced_briefly_and_marked(has_bfloat16, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(benchmark, "device_has_bfloat16", lambda: has_bfloat16)
    monkeypatch.setattr("experiments.benchmark.agreement.agreement", lambda *_: {})
    monkeypatch.setattr("experiments.benchmark.race.race", lambda work, *_: {"speedup": work.steps})
    races = benchmark._races(1, ["eager"], None, [])["races"]
    marked = {name for name, race in races.items() if race["emulated"]}
    assert marked == {name for name, race in races.items() if race["speedup"] == 1}
    assert marked == (set() if has_bfloat16 else {"sweep_bf16", "cnn_bf16"})


@pytest.mark.parametrize(
    ("way", "precision"), [("vmap", "float32"), ("processes", "float32"), ("vmap", "bfloat16")]
)
def test_each_way_of_running_a_sweep_takes_our_steps(agreement, way, precision):
    checked = agreement("mlp", "cpu", way, runs=3, precision=precision)
    assert 0 < checked["ascents"] < checked["steps"]


@pytest.mark.parametrize("way", ["graph", "graph+vmap"])
def test_capturing_a_graph_leaves_no_trace_in_the_weights_or_in_adam(way, monkeypatch):
    rivals = pytest.importorskip("experiments.benchmark.rivals")
    from experiments.benchmark import handover, workloads

    # This stands in for CUDA. It warms up, and its replays read the rows that it was first given.
    monkeypatch.setattr("experiments.benchmark.pytorch.cuda_graph", lambda step: step() or step)
    data = workloads.images("mlp", 128)
    ours = workloads.trainers("mlp", data, 2, batch_size=32)
    work, ends = handover.work(ours, data["x_train"], "float32", "cpu"), []
    assert not rivals.applies(way, work) and rivals.applies(way, work._replace(device="cuda"))
    for each in (way, way.replace("graph", "eager")):
        with rivals.rival(each, work) as rival:
            ends.append((rival.train(handover.batches(ours, 0, 4)), rival.parameters()))
    np.testing.assert_equal(*ends)


def test_the_network_that_is_compiled_takes_our_steps(agreement, monkeypatch):
    monkeypatch.setattr("torch.compiler.is_compiling", lambda: True)
    assert agreement("cnn", "cpu")["relative_difference"] < 0.02


def test_a_rival_that_takes_other_steps_is_refused(agreement, monkeypatch):
    import torch

    sgd = torch.optim.SGD
    monkeypatch.setattr(torch.optim, "SGD", lambda params, rate, **_: sgd(params, 1.1 * rate))
    with pytest.raises(RuntimeError, match="versions disagree"):
        agreement("mlp", "cpu")


def test_a_way_that_cannot_run_is_named_with_its_cause(monkeypatch):
    race = pytest.importorskip("experiments.benchmark.race").race

    def no_compiler(*arguments, **options):
        raise RuntimeError("No working C++ compiler found.\nA long trace follows.")

    monkeypatch.setattr("torch.compile", no_compiler)
    monkeypatch.setattr("experiments.benchmark.workloads.TRAINING_ROWS", {"mlp": 600})
    with pytest.raises(InputError, match=r"as 'compile' here.*--rivals.*compiler found.$"):
        race(benchmark._RACES["mlp"], ["eager", "compile"], 1, "cpu")


def test_short_turns_give_both_sides_the_steps_that_fit(monkeypatch):
    race = pytest.importorskip("experiments.benchmark.race").race
    monkeypatch.setattr("experiments.benchmark.workloads.TRAINING_ROWS", {"mlp": 1200})
    monkeypatch.setattr("cll_jax.training.trainer.Trainer.probe", lambda self: 0.1)
    taken = []

    def seconds(function, *arguments, steps=None):
        taken.append(steps)
        return 0.003

    monkeypatch.setattr("experiments.benchmark.race._seconds", seconds)
    result = race(benchmark._RACES["mlp"], ["eager"], 1, "cpu", turn_seconds=0.3)
    assert result["steps"] == 3 and set(taken) == {3, None}
    assert result["ms_per_step"]["cll_jax"] == result["ms_per_step"]["pytorch"] == pytest.approx(1)
