"""What the choice of questions knows of the rows before any label: which are alike, and typical."""

import dataclasses
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import normalize

from cll_jax.auto.features.graph import neighbour_edges
from cll_jax.auto.features.representation import represent
from cll_jax.inputs.rows import Rows
from cll_jax.questions.tuning import TUNING, Tuning


@dataclasses.dataclass(frozen=True)
class Space:
    """The n rows as points.

    Attributes:
        features: [n, d] unit vectors, whose products say how alike two rows are.
        walk: [n, n], the chances of a step from each row to its neighbours.
        density: [n], about 1 on average, and higher in the middle of a cluster.
    """

    features: np.ndarray
    walk: sparse.csr_array
    density: np.ndarray

    @classmethod
    def of(cls, inputs: Rows, tuning: Tuning = TUNING) -> Self:
        """Gives each block of a row, such as its text or its other columns, the same say."""
        views = [view - view.mean(0) for view in represent(inputs).views(np.arange(len(inputs)))]
        points = np.hstack([view / (np.sqrt(view.var(0).sum()) or 1) for view in views])
        points /= np.float32(np.sqrt(len(views)))

        edges = neighbour_edges(points, tuning.neighbours, tuning.rows_per_neighbour, np.float32)
        degrees = edges.sum(1)
        walk = sparse.csr_array(edges / degrees[:, None])
        density = np.sqrt(degrees * (walk @ (walk @ degrees))) / degrees.mean()

        landmarks = min(tuning.landmarks, len(points))
        kernel = Nystroem(gamma=0.5 / tuning.kernel_width, n_components=landmarks, random_state=0)
        features = kernel.fit_transform(points)
        features = smooth = normalize(features - features.mean(0))
        for _ in range(tuning.feature_steps):
            smooth = walk @ smooth
        return cls(normalize(features + tuning.feature_mix * normalize(smooth)), walk, density)
