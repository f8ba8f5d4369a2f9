import json

import pytest

from cll_jax.cli.main import guarded

pytestmark = pytest.mark.extras


def test_both_sides_take_the_same_steps_and_the_file_has_its_keys(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from experiments.benchmark import __main__ as benchmark

    monkeypatch.setattr(
        benchmark, "_RACES", {"mlp": ("mlp", 1, 2), "sweep": ("mlp", 3, 2), "cnn": ("cnn", 1, 1)}
    )
    out = tmp_path / "speed.json"
    assert guarded(benchmark.main, [f"--out={out}", "--rounds=1", "--noscaling"]) == 0
    results = json.loads(out.read_text())
    assert set(results["speedup"]) == {"mlp", "sweep", "cnn"}
    for checked in results["agreement"].values():
        assert 0 < checked["ascents"] < checked["steps"]
        assert checked["relative_difference"] < 0.02
