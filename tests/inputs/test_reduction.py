import numpy as np
from scipy import sparse

from cll_jax.inputs import scaling


def test_a_sample_of_a_long_matrix_finds_its_axes(monkeypatch):
    """The rows take turns in their direction, which an evenly spaced sample would miss."""
    matrix = sparse.csr_array(np.tile(np.diag([4.0, 2.0, 1.0, 0.5]), (500, 1)))
    monkeypatch.setattr(scaling, "_MOST_SVD_ROWS", 500)
    singular_values, axes = scaling.truncated_svd(matrix)
    assert np.allclose(np.abs(axes), np.eye(4), atol=1e-6)
    assert np.allclose(singular_values, np.sqrt(125) * np.array([4, 2, 1, 0.5]), rtol=0.15)
