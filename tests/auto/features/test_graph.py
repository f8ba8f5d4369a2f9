import numpy as np
import pytest
from scipy.spatial import KDTree

from cll_jax.auto.features import graph
from cll_jax.auto.features.graph import build_graph, nearest_neighbours, side_by_side, steps, walk
from cll_jax.auto.tuning import TUNING


def recall(points, count=10):
    nearest = nearest_neighbours(points.astype(np.float32), count)
    assert (nearest != np.arange(len(points))[:, None]).all()
    assert all(len(set(row)) == count for row in nearest.tolist())
    exact = KDTree(points).query(points, count + 1)[1][:, 1:]
    return (nearest[:, :, None] == exact[:, None]).any(2).mean()


def test_few_rows_get_their_exact_neighbours():
    assert recall(np.random.default_rng(0).normal(size=(300, 6)) + 100) > 0.995


def test_landmarks_find_nearly_all_neighbours(monkeypatch):
    for name, value in {
        "_EXACT_ROWS": 100,
        "_ROWS_PER_LANDMARK": 40,
        "_COMPARED_ROWS": 512,
    }.items():
        monkeypatch.setattr(graph, name, value)
    assert recall(np.random.default_rng(0).normal(size=(3000, 6))) > 0.95


@pytest.mark.parametrize("exact_rows", [100, 12_000])
def test_copies_of_a_row_share_the_edges_out(monkeypatch, exact_rows):
    monkeypatch.setattr(graph, "_EXACT_ROWS", exact_rows)
    kinds = np.arange(1000) % 2
    nearest = nearest_neighbours(np.eye(2, dtype=np.float32)[kinds], 10)
    assert (kinds[nearest] == kinds[:, None]).all()
    assert np.bincount(nearest.ravel()).max() < 30


def test_the_walk_is_stochastic_with_real_eigenvalues():
    matrix = build_graph(np.random.default_rng(1).normal(size=(200, 20)), TUNING).toarray()
    assert np.allclose(matrix.sum(1), 1, atol=1e-6)
    assert ((matrix > 0) == (matrix > 0).T).all()
    assert np.abs(np.linalg.eigvals(matrix).imag).max() < 1e-6


@pytest.mark.parametrize("length", [1, 2, 8, 16, 64])
def test_spreading_is_a_power_of_the_walk(length):
    generator = np.random.default_rng(2)
    graph = build_graph(generator.random((200, 2)), TUNING)
    values = generator.normal(size=(200, 3)).astype(np.float32)
    exact = np.linalg.matrix_power(graph.toarray(), length) @ values
    assert np.allclose(walk(graph, values, length), exact, atol=0.03 * exact.std())
    assert np.allclose(steps(graph, values, length), exact, atol=1e-5)


def test_graphs_side_by_side_each_move_their_own_part():
    generator = np.random.default_rng(3)
    graphs = [build_graph(generator.random((50, 2)), TUNING) for _ in range(3)]
    values = generator.normal(size=(50, 3, 4)).astype(np.float32)
    expected = np.stack([graph.toarray() @ values[:, at] for at, graph in enumerate(graphs)], 1)
    assert np.allclose(steps(side_by_side(graphs), values, 1), expected, atol=1e-6)
