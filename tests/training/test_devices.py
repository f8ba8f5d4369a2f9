"""Splitting a batch must give one device's gradients. SGD, since Adam hides a wrong factor."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose

from cll_jax.sweeps.plan import Plan
from cll_jax.training.devices import Layout
from cll_jax.training.hardware import Execution


class WithDropout(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(not train)(nn.Dense(16)(x.reshape(len(x), -1)))
        return nn.Dense(10)(nn.Dropout(0.5, deterministic=not train)(nn.relu(x)))


class InNnx(nnx.Module):
    def __init__(self, rngs):
        self.conv, self.norm = nnx.Conv(1, 2, (3, 3), rngs=rngs), nnx.BatchNorm(2, rngs=rngs)
        self.dropout, self.head = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(128, 10, rngs=rngs)

    def __call__(self, x):
        return self.head(self.dropout(nnx.relu(self.norm(self.conv(x)))).reshape(len(x), -1))


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "cnn", "method": "backward_ga", "gamma": 0.5},
        {"model": WithDropout(), "method": "scarce"},
        {"model": InNnx, "method": "forward"},
        {"model": "linear", "method": "cpe_t"},
        {"model": "linear", "method": "pocr"},
    ],
    ids=lambda settings: settings["method"],
)
def test_a_split_batch_takes_the_steps_of_one_device(settings):
    settings = settings | {"optimizer": "sgd", "learning_rate": 0.1, "batch_size": 32}
    ends = []
    for split in (False, True):
        plan = Plan([settings], execution=Execution(split_batch=split))
        trainer = plan.epoch_runs.trainer(plan.settings(plan.chunks()[0]))
        assert len(trainer.layout.devices) == (4 if split else 1)
        start = trainer.state()
        means = trainer.train_epoch(99, steps=4)  # late, so that POCR's views count
        moved = jax.tree.map(np.subtract, trainer.state(), start)
        ends.append((means, moved, trainer.logits(plan.epoch_runs.test_feed)))
    if settings["method"] == "backward_ga":
        assert 0 < means.ascents[0] < 1
    for one, four in zip(*map(jax.tree.leaves, ends), strict=True):
        # The floor is for a bias before batch norm, which moves by rounding alone.
        assert_allclose(four, one, atol=2e-3 * np.abs(one).max() + 2e-6)


def test_runs_survive_a_count_that_does_not_divide():
    layout, runs = Layout(tuple(jax.devices())), np.arange(7.0)
    double = layout.parallel(lambda carry, per_run, shared: carry * shared + per_run)
    result = double(layout.place_runs(runs), layout.place_runs(runs), layout.place_shared(2.0))
    assert_allclose(layout.fetch_runs(result, 7), 3 * runs)


def test_cpu_devices_share_one_copy_of_the_inputs():
    placed = Layout(tuple(jax.devices())).place_shared(np.zeros((1001, 7), np.uint8)[1:])
    assert len({shard.data.unsafe_buffer_pointer() for shard in placed.addressable_shards}) == 1


def test_the_layout_suits_the_model():
    def layout(**settings):
        plan = Plan([settings])
        return plan.epoch_runs.trainer(plan.settings(plan.chunks()[0])).layout

    assert layout(model="cnn").split_batch
    assert not layout(model="cnn", seed=range(8)).vectorised
    assert layout(model="linear", seed=range(8)).vectorised
