"""The former names of what `arrays` and `cells` now hold."""

from cll_jax.labels.arrays import as_labels as read_marks
from cll_jax.labels.cells import SEPARATOR, names_in

__all__ = ["SEPARATOR", "names_in", "read_marks"]
