import numpy as np
import pytest

from cll_jax.auto.features import image_features
from cll_jax.auto.features.representation import represent
from cll_jax.auto.projected import Projected
from cll_jax.inputs.rows import Rows
from cll_jax.methods import Assumptions
from cll_jax.training.predictor import Predictor


def as_rows(x, blocks=()):
    return Rows(x.shape, np.float32(x).__getitem__, blocks)


def test_an_edge_fills_the_histogram_of_its_own_direction():
    image = np.zeros((1, 28, 28, 1), np.float32)
    image[:, :, 14:] = 1
    for turns, direction in enumerate([0, 6, 4, 2]):
        turned = np.rot90(image, turns, (1, 2))
        cells = np.asarray(image_features.describe(turned, np.zeros((37, 0)))).reshape(9, 7, 7)
        energy = (cells[:8] ** 2).sum((1, 2))
        # The next directions, 45° away, get cos⁸ 45° = 1/16 of it.
        assert np.allclose(
            np.roll(energy, -direction),
            energy.max() * np.array([16, 1, *[0] * 5, 1]) / 16,
            atol=1e-4,
        )


def test_narrow_columns_stay_as_they_are():
    x = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)
    representation = represent(as_rows(x))
    assert (
        representation.fixed is None
        and np.allclose(representation.features, x)
        and np.allclose(representation.views(np.arange(len(x)))[0], x)
    )


def test_an_embedding_is_half_whitened_and_its_neighbours_go_by_angle():
    generator = np.random.default_rng(0)
    x = np.hstack([generator.normal(size=(4000, 2)), generator.normal(size=(4000, 3)) * [9, 3, 1]])
    representation = represent(as_rows(x, (("columns", 2), ("embedding", 3))))
    assert np.allclose(representation.features[:, :2], x[:, :2], atol=1e-6)
    assert np.allclose(
        representation.features[:, 2:].var(0), np.array([9, 3, 1]) * 3 / 13, rtol=0.05
    )
    centred = (x[:, 2:] - x[:, 2:].mean(0))[:20]
    unit, view = (
        centred / np.linalg.norm(centred, axis=1, keepdims=True),
        representation.views(np.arange(20))[1],
    )
    assert np.allclose(view @ view.T, unit @ unit.T, atol=1e-4)


@pytest.mark.parametrize("shape", [(9, 40, 3), (8, 8, 1), (300,), (70, 4, 1)])
def test_the_final_network_computes_what_its_head_was_trained_on(shape):
    generator = np.random.default_rng(0)
    inputs = as_rows(generator.random((30, *shape)))
    representation = represent(inputs)
    first, second = generator.normal(size=(5, 31)), generator.normal(size=(2, 6))
    model, weights = Projected.of([first, second], None)
    head = Predictor(model, None, Assumptions.of(1 - np.eye(2)), weights, np.zeros(2))
    log_p = representation.on_inputs(head).log_probabilities(inputs)
    units = np.maximum(representation.features @ first[:, :-1].T + first[:, -1], 0)
    logits = units @ second[:, :-1].T + second[:, -1]
    assert np.allclose(log_p[:, 0] - log_p[:, 1], logits[:, 0] - logits[:, 1], atol=2e-3)
