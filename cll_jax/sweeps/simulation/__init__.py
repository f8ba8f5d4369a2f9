"""From a run's settings to its matrices and labels.

The true classes, η and T are used here to draw the labels. A learner gets only the labels and the
`Assumptions`.
"""

from cll_jax.sweeps.simulation.labelling import Simulation
from cll_jax.sweeps.simulation.matrices import assumed_matrix, implied_num_classes, true_matrix
from cll_jax.sweeps.simulation.seeds import FOR_LEARNER, FOR_SPLIT

__all__ = [
    "FOR_LEARNER",
    "FOR_SPLIT",
    "Simulation",
    "assumed_matrix",
    "implied_num_classes",
    "true_matrix",
]
