"""The data sets that sweeps train on: benchmarks, those of tfds and Hugging Face, and arrays."""

from cll_jax.datasets.dataset import Dataset
from cll_jax.datasets.loading import load_dataset

__all__ = ["Dataset", "load_dataset"]
