"""Data sets and the files that describe their labels. Nothing here knows about training."""

from cll_jax.datasets.dataset import Dataset
from cll_jax.datasets.loading import load_dataset

__all__ = ["Dataset", "load_dataset"]
