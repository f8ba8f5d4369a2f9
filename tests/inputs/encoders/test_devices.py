import importlib.util
import os

import jax
import pytest

from cll_jax.cli.shared import runtime
from cll_jax.inputs.encoders import devices


@pytest.mark.parametrize(
    ("has_torch", "chosen", "expected"),
    [(True, None, "false"), (True, "true", "true"), (False, None, None)],
)
def test_a_command_keeps_jax_from_taking_the_gpu_first(monkeypatch, has_torch, chosen, expected):
    monkeypatch.setattr(os, "environ", {devices.PREALLOCATE: chosen} if chosen else {})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: has_torch or None)
    runtime.start_jax()
    assert os.environ.get(devices.PREALLOCATE) == expected


@pytest.mark.extras
def test_the_encoder_takes_a_gpu_of_its_own_process(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    assert devices.best_device() == torch.device("cuda")
    jax.config.update("jax_cuda_visible_devices", "2,3")  # This is what joining others does.
    try:
        assert devices.best_device() == torch.device("cuda", 2)
    finally:
        jax.config.update("jax_cuda_visible_devices", "all")
