"""What the trainer does differently on an accelerator, and its estimate of a step's time."""

import types

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cll_jax.models.max_pooling import max_pool
from cll_jax.sweeps.plan import Plan
from cll_jax.training import trainer as trainer_module
from cll_jax.training.hardware import Execution
from cll_jax.training.step import Span
from cll_jax.training.trainer import Trainer


def test_an_accelerator_knows_its_loops_lengths_and_takes_the_same_steps(blobs, monkeypatch):
    settings = {"dataset": blobs, "model": "linear", "batch_size": 32}
    plan = Plan([settings], execution=Execution(memory_gb=2e-5))
    runs, spans, loop = plan.settings(plan.chunks()[0]), [], Span.loop

    def train():
        trainer = plan.epoch_runs.trainer(runs)
        return trainer.train_epoch(0).loss, trainer.logits(plan.epoch_runs.test_feed)

    expected = train()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(Span, "loop", lambda span, *rest: spans.append(span) or loop(span, *rest))
    for ours, theirs in zip(train(), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-6)
    # 540 training rows make 17 batches and 200 test rows 7. Two batches are streamed at a time.
    assert [span.length for span in spans] == [2, 1, 2, 1]
    traced = str(jax.make_jaxpr(lambda span: loop(span, jax.numpy.add, 0))(Span(3, 5, 2)))
    assert "length=2" in traced and "while" not in traced


def test_an_accelerator_keeps_xlas_pooling_gradient(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    gradient = jax.grad(lambda x: max_pool(x, 3, 2).sum())
    assert "select_and_scatter_add" in str(jax.make_jaxpr(gradient)(np.ones((1, 7, 7, 1))))


@pytest.mark.parametrize(
    ("delays", "most"),
    [
        ([9, 0, 0, 0], 0.1),
        ([9, 0, 5, 0], 0.1),
        ([9, 0.5, 0, 0], 0.11),
        ([9, 0.099, 0, 0], 0.11),
        ([9, 0.2, 0.101, 0.101], 0.17),
    ],
)
def test_the_estimate_of_a_step_survives_a_busy_machine(delays, most, monkeypatch):
    """A step takes 0.1 s and a call 0.02 s, and each call is held up by the next of the delays."""
    clock, delays = [0.0], iter(delays)

    def train_epoch(index, steps):
        clock[0] += 0.02 + 0.1 * steps + next(delays)

    monkeypatch.setattr(
        trainer_module, "time", types.SimpleNamespace(perf_counter=lambda: clock[0])
    )
    job = types.SimpleNamespace(steps_in=lambda *_: 100)
    program = types.SimpleNamespace(batch_size=1)
    fake = types.SimpleNamespace(train_epoch=train_epoch, jobs=[job], program=program)
    assert 0.1 - 1e-9 <= Trainer.probe(fake) <= most + 1e-9
