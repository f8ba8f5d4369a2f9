"""The truncated SVD that reduces wide inputs."""

from typing import Literal

import numpy as np
from scipy import sparse

COMPONENTS = 256
# The search holds about 4 kB for each row, and more rows than these hardly move the axes.
_MOST_ROWS = 500_000


def truncated_svd(
    matrix: np.ndarray | sparse.csr_array, iterations: int | Literal["auto"] = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Finds the r = min(256, n, d) strongest directions of an [n, d] matrix, always the same ones.

    Args:
        matrix: is not centred here, so that a sparse one stays sparse. Of a very long one, a
            random sample of the rows is used.
        iterations: the power iterations of scikit-learn's `randomized_svd`.

    Returns:
        The [r] singular values, largest first, and the [d, r] axes that belong to them.
    """
    # scikit-learn takes a second to import, and predicting from a table does not need it.
    from sklearn.utils.extmath import randomized_svd

    if matrix.shape[0] > _MOST_ROWS:
        matrix = matrix[np.random.default_rng(0).permutation(matrix.shape[0])[:_MOST_ROWS]]
    rank = min(COMPONENTS, *matrix.shape)
    _, singular_values, axes = randomized_svd(matrix, rank, n_iter=iterations, random_state=0)
    return singular_values, axes.T
