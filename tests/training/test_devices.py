"""Splitting a batch must give one device's gradients. SGD, since Adam hides a wrong factor."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose

from cll_jax.sweeps.plan import Plan
from cll_jax.training.devices import Layout
from cll_jax.training.hardware import Execution, footprint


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
        # The epoch is late, so that POCR's views count.
        means = trainer.train_epoch(99, steps=4, test=plan.epoch_runs.test_rows)
        moved = jax.tree.map(np.subtract, trainer.state(), start)
        ends.append((means, moved, trainer._scoring[plan.epoch_runs.test_rows].test.logits[0]))
    if settings["method"] == "backward_ga":
        assert 0 < means.ascents[0] < 1
    for one, four in zip(*map(jax.tree.leaves, ends), strict=True):
        # The floor is for a bias before batch norm, which moves by rounding alone.
        assert_allclose(four, one, atol=2e-3 * np.abs(one).max() + 2e-6)


@pytest.mark.parametrize("vectorised", [False, True])
@pytest.mark.parametrize(("count", "group_size"), [(7, 1), (6, 2), (21, 3)])
def test_runs_survive_a_count_that_does_not_divide(count, group_size, vectorised):
    layout = Layout(tuple(jax.devices()), vectorised=vectorised, group_size=group_size)
    runs = np.arange(float(count))
    function = layout.parallel(lambda carry, own, group, shared: carry * shared + own + group)
    placed = layout.place_runs((runs, runs, 100 * runs[::group_size]))
    result = function(*placed, layout.place_shared(2.0))
    assert_allclose(layout.fetch_runs(result, count), 3 * runs + 100 * (runs - runs % group_size))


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
    # Nearly all of this network's weights are in dense layers.
    assert not layout(model="exclusion_net").split_batch
    assert layout(model="mlp", seed=range(4), noise_rate=[0, 0.1, 0.2]).group_size == 3
    assert layout(model="mlp", seed=range(2), noise_rate=[0, 0.1, 0.2]).group_size == 1
    assert layout(model="cnn", seed=range(4), noise_rate=[0, 0.1]).group_size == 1


def test_the_footprint_counts_every_pass_of_a_loop():
    plan = Plan([{"model": "cnn"}])
    program = plan.epoch_runs.trainer(plan.settings(plan.chunks()[0])).program
    # The first convolution pairs its pixels, and its normalisation takes a 48 × 48 Gram matrix for
    # each pooled pixel. The later ones take half of their 9 · 32 multiplications for each output.
    first = 32 * 32 * 36 * 32 + 16 * 16 * 48 * 48
    products = first + (16 * 16 + 8 * 8 + 4 * 4) * 144 * 32 + 32 * 10
    flops = footprint(program, (32, 32, 3), 10).flops
    assert flops == pytest.approx(3 * 2 * 256 * products, rel=0.01)
