"""The data sets that sweeps train on: the papers' four, those of tfds, and a user's arrays."""

from cll_jax.datasets.dataset import Dataset
from cll_jax.datasets.loading import load_dataset

__all__ = ["Dataset", "load_dataset"]
