"""Data sets and the files that describe their labels. Nothing here knows about training."""

from cll_jax.data.dataset import Dataset
from cll_jax.data.sources import load_dataset

__all__ = ["Dataset", "load_dataset"]
