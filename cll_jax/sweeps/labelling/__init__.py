"""From a run's settings to its matrices and labels.

The true classes, η and T are used here to draw the labels. A learner gets only the labels and the
`Assumptions`.
"""

from cll_jax.sweeps.labelling.choice import Labelling
from cll_jax.sweeps.labelling.matrices import (
    FOR_LEARNER,
    FOR_SPLIT,
    assumed_matrix,
    implied_num_classes,
    true_matrix,
)

__all__ = [
    "FOR_LEARNER",
    "FOR_SPLIT",
    "Labelling",
    "assumed_matrix",
    "implied_num_classes",
    "true_matrix",
]
