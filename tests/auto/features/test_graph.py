import numpy as np
import pytest
from scipy.spatial import KDTree

from cll_jax.auto.features import neighbours
from cll_jax.auto.features.graph import build_graph, walk
from cll_jax.auto.features.neighbours import nearest_neighbours
from cll_jax.auto.tuning import TUNING


def recall(points, count=10):
    nearest = nearest_neighbours(points.astype(np.float32), count)
    assert (nearest != np.arange(len(points))[:, None]).all()
    assert all(len(set(row)) == count for row in nearest.tolist())
    exact = KDTree(points).query(points, count + 1)[1][:, 1:]
    return (nearest[:, :, None] == exact[:, None]).any(2).mean()


def dense(graph, rows):
    matrix = np.zeros((len(graph.chances),) * 2)
    np.add.at(
        matrix, (np.arange(len(matrix))[:, None], np.asarray(graph.neighbours)), graph.chances
    )
    assert not matrix[:rows, rows:].any()
    return matrix[:rows, :rows]


def test_few_rows_get_their_exact_neighbours():
    assert recall(np.random.default_rng(0).normal(size=(300, 6)) + 100) > 0.995


def test_landmarks_find_nearly_all_neighbours(monkeypatch):
    for name, value in {
        "_EXACT_ROWS": 100,
        "_ROWS_PER_LANDMARK": 40,
        "_COMPARED_ROWS": 512,
    }.items():
        monkeypatch.setattr(neighbours, name, value)
    assert recall(np.random.default_rng(0).normal(size=(3000, 6))) > 0.95


@pytest.mark.parametrize("exact_rows", [100, 12_000])
def test_copies_of_a_row_share_the_edges_out(monkeypatch, exact_rows):
    monkeypatch.setattr(neighbours, "_EXACT_ROWS", exact_rows)
    kinds = np.arange(1000) % 2
    nearest = nearest_neighbours(np.eye(2, dtype=np.float32)[kinds], 10)
    assert (kinds[nearest] == kinds[:, None]).all()
    assert np.bincount(nearest.ravel()).max() < 30


def test_the_walk_is_stochastic_with_real_eigenvalues():
    matrix = dense(build_graph(np.random.default_rng(1).normal(size=(200, 20)), TUNING), 200)
    assert np.allclose(matrix.sum(1), 1, atol=1e-6)
    assert ((matrix > 0) == (matrix > 0).T).all()
    assert np.abs(np.linalg.eigvals(matrix).imag).max() < 1e-6


@pytest.mark.parametrize("length", [1, 2, 8, 16, 64])
def test_spreading_is_a_power_of_the_walk(length):
    generator = np.random.default_rng(2)
    graph = build_graph(generator.random((200, 2)), TUNING)
    values = generator.normal(size=(len(graph.chances), 3)).astype(np.float32)
    exact = np.linalg.matrix_power(dense(graph, 200), length) @ values[:200]
    assert np.allclose(walk(graph, values, length)[:200], exact, atol=0.03 * exact.std())
