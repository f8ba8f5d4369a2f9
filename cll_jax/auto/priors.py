"""Log-densities of priors, each up to a constant and with its gradient."""

import numpy as np


def log_normal(values: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
    """Independent Gaussians of mean 0: −½ Σ (value / scale)²."""
    return -np.sum(np.square(values / scale)) / 2, -values / scale**2


def log_none_or_large(effects: np.ndarray, sparsity: float) -> tuple[float, np.ndarray]:
    """A heavy-tailed prior on a group of m effects: −(m/2)·log(1 + sparsity·mean(effect²)).

    Near 0 it is a tight Gaussian, so a group of small effects vanishes. A group of large ones is
    hardly shrunk.
    """
    size = 1 + sparsity * np.mean(np.square(effects))
    return -effects.size / 2 * np.log(size), -sparsity * effects / size


def log_dirichlet(
    shares: np.ndarray, expected: np.ndarray, concentration: float
) -> tuple[float, np.ndarray]:
    """A Dirichlet prior on [K] shares: −concentration·K·KL(expected ‖ shares)."""
    counts = concentration * len(expected) * expected
    return -counts @ np.log(expected / shares), counts / shares
