"""The trainer on an accelerator, what it leaves to the host, and its estimate of a step's time."""

import threading
import types

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.models.pooling import max_pool
from cll_jax.sweeps.plan import Plan
from cll_jax.training import trainer as trainer_module
from cll_jax.training.devices import Layout
from cll_jax.training.hardware import Execution
from cll_jax.training.jobs import Job
from cll_jax.training.step import Span
from cll_jax.training.trainer import Trainer


def test_an_accelerator_knows_its_loops_lengths_and_takes_the_same_steps(blobs, monkeypatch):
    settings = {"dataset": blobs, "model": "linear", "batch_size": 32}
    plan = Plan([settings], execution=Execution(memory_gb=2e-5))
    runs, spans, loop = plan.settings(plan.chunks()[0]), [], Span.loop

    def train():
        trainer = plan.epoch_runs.trainer(runs)
        return jax.tree.leaves(trainer.train_epoch(0, test=plan.epoch_runs.test_rows))

    expected = train()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(Span, "loop", lambda span, *rest: spans.append(span) or loop(span, *rest))
    for ours, theirs in zip(train(), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-6)
    # 540 training rows make 17 batches, 200 test rows 7, and 60 held-out rows 2. Two batches are
    # streamed at a time.
    assert [span.length for span in spans] == [2, 1, 2, 1, 2]
    traced = str(jax.make_jaxpr(lambda span: loop(span, jax.numpy.add, 0))(Span(3, 5, 2)))
    assert "length=2" in traced and "while" not in traced


def test_the_calling_thread_draws_no_order_and_fetches_once_an_epoch(blobs, monkeypatch):
    drawn, fetched, epoch, fetch_runs = [], [], Job.epoch, Layout.fetch_runs

    def spied_epoch(job, index, batch_size):
        drawn.append((job.seed, index, threading.current_thread() is threading.main_thread()))
        return epoch(job, index, batch_size)

    def spied_fetch(layout, tree, count):
        fetched.append(sum(leaf.size for leaf in jax.tree.leaves(tree)))
        return fetch_runs(layout, tree, count)

    monkeypatch.setattr(Job, "epoch", spied_epoch)
    monkeypatch.setattr(Layout, "fetch_runs", spied_fetch)
    cll.sweep(dataset=blobs, model="linear", epochs=3, seed=[5, 6], noise_rate=[0, 0.1, 0.2, 0.3])
    assert sorted(drawn) == [(seed, index, False) for seed in (5, 6) for index in range(3)]
    # Each of 8 runs has a loss, ascents, 4 classes' hits, a flag and 3 validation figures. The last
    # fetch is of the weights.
    assert fetched[:-1] == 3 * [8 * 10]


@pytest.mark.parametrize("memory_gb", [None, 2e-5], ids=["resident", "streamed"])
def test_runs_that_share_a_seed_end_as_they_would_alone(blobs, memory_gb, monkeypatch):
    monkeypatch.setattr("cll_jax.training.hardware._CPU_VMAP_FLOPS", 0)
    monkeypatch.setattr("cll_jax.training.hardware.chunk_size", lambda *_: 8)
    common = {"dataset": blobs, "model": "linear", "epochs": 2, "batch_size": 32}
    grid = {"seed": range(4), "learning_rate": [0.01, 0.1]}
    plan = Plan([common | grid])
    assert plan.epoch_runs.trainer(plan.settings(plan.chunks()[0])).layout.group_size == 2
    for run in cll.sweep(**common, **grid, memory_gb=memory_gb):
        (alone,) = cll.sweep(**common, seed=run.seed, learning_rate=run.learning_rate)
        assert_allclose(
            run.params["Dense_0"]["kernel"], alone.params["Dense_0"]["kernel"], atol=1e-5
        )
        for name, series in alone.history.items():
            assert_allclose(run.history[name], series, atol=1e-5)


def test_a_group_has_one_wide_first_product(blobs, monkeypatch):
    monkeypatch.setattr("cll_jax.training.hardware._CPU_VMAP_FLOPS", 0)
    plan = Plan([{"dataset": blobs, "model": "mlp", "seed": range(4), "noise_rate": [0, 0.1, 0.2]}])
    trainer, texts = plan.epoch_runs.trainer(plan.settings(plan.chunks()[0])), []
    compiled = trainer_module._compiled

    def lowered(*arguments):
        return lambda *placed: (
            texts.append(compiled(*arguments).lower(*placed).as_text()) or placed[0]
        )

    monkeypatch.setattr(trainer_module, "_compiled", lowered)
    trainer.train_epoch(0)
    assert "(tensor<256x8xf32>, tensor<3x500x8xf32>) -> tensor<256x3x500xf32>" in texts[0]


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
