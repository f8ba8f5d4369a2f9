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


def test_a_baseline_that_takes_other_steps_is_refused(monkeypatch):
    torch = pytest.importorskip("torch")
    from experiments.benchmark import race

    sgd = torch.optim.SGD
    monkeypatch.setattr(torch.optim, "SGD", lambda params, rate, **_: sgd(params, 1.1 * rate))
    with pytest.raises(RuntimeError, match="versions disagree"):
        race.agreement("mlp", torch.device("cpu"))
