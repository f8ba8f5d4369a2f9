"""Transition matrices: `t[i, j]` is P(label j | true class i), so rows sum to 1.

Equation numbers are those of Ishiguro, Ishida and Sugiyama (2022). Concrete arguments are checked
on the host; traced ones are not, so every function also works under jit, vmap and grad.
"""

from collections.abc import Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax.maths.tracing import is_concrete

PAPER_NOISE_PAIRS = ((2, 7), (3, 8), (5, 6), (6, 5), (7, 1))
SUM_TOLERANCE = 1e-3
# A singular matrix rounded to float32 has a condition number near 1e7, not infinity.
MAX_CONDITION = 1e6

_PERTURBATIONS = {
    (1, 1): 0.0, (1, 3): 0.12, (2, 2): 0.02, (2, 6): 0.10, (3, 2): 0.12,
    (3, 3): 0.0, (6, 6): 0.0, (6, 8): 0.12, (7, 4): 0.09, (7, 7): 0.03,
}  # fmt: skip


def complementary_matrix(num_classes: int) -> jax.Array:
    """T̄ = (1 − I)/(K − 1), [K, K]: every wrong class is named equally often."""
    _check_num_classes(num_classes)
    return (1 - jnp.eye(num_classes)) / (num_classes - 1)


def symmetric_noise(num_classes: int, noise_rate: ArrayLike) -> jax.Array:
    """U(η), [K, K]: 1 − η on the diagonal and η/(K − 1) elsewhere.

    Labels are drawn from T = T̂ U(η). With T̂ = T̄, the share that name the true class is
    η/(K − 1), not η.
    """
    _check_noise_rate(noise_rate)
    return (1 - noise_rate) * jnp.eye(num_classes) + noise_rate * complementary_matrix(num_classes)


def asymmetric_noise(
    num_classes: int, noise_rate: ArrayLike, pairs: Sequence[tuple[int, int]] | None = None
) -> jax.Array:
    """U(η), [K, K]: for each pair (a, b), label a becomes b with probability η.

    The default pairs are the paper's, for K = 10: 2→7, 3→8, 5→6, 6→5 and 7→1. A label that
    starts several pairs divides η equally among them.
    """
    _check_num_classes(num_classes)
    _check_noise_rate(noise_rate)
    if pairs is None and num_classes != 10:
        raise InputError(
            f"Asymmetric noise has default pairs only for 10 classes, not {num_classes}: "
            "give the pairs, as in --noise_pairs=0:1,2:0."
        )
    moves = np.zeros((num_classes, num_classes))
    for source, target in PAPER_NOISE_PAIRS if pairs is None else pairs:
        if source == target or not (0 <= source < num_classes and 0 <= target < num_classes):
            raise InputError(
                f"Noise pair {source}:{target} must name two different classes "
                f"from 0 to {num_classes - 1}."
            )
        moves[source, target] = 1
    moves /= np.maximum(moves.sum(1, keepdims=True), 1)
    return jnp.eye(num_classes) + noise_rate * jnp.asarray(moves - np.diag(moves.sum(1)))


def perturbed_matrix() -> jax.Array:
    """The T̂ of the paper's Table 3 (Eq. 25), [10, 10].

    A reconstruction from a damaged copy of the equation; it gives all ten published weights.
    """
    matrix = np.full((10, 10), 0.11) - 0.10 * np.eye(10)
    for position, value in _PERTURBATIONS.items():
        matrix[position] = value
    return jnp.asarray(matrix)


def random_matrix(key: jax.Array, num_classes: int) -> jax.Array:
    """The exclusion paper's biased T, [K, K]: a zero diagonal and positive entries elsewhere.

    The paper gives no distribution. Here each entry is uniform on (0, 1] before rows are scaled.
    """
    entries = 1 - jax.random.uniform(key, (num_classes, num_classes))
    entries *= complementary_matrix(num_classes)
    return entries / entries.sum(1, keepdims=True)


def inverse(t_hat: ArrayLike) -> jax.Array:
    """T̂⁻¹, [K, K]. A concrete matrix is checked, then inverted in float64."""
    if is_concrete(t_hat):
        return jnp.asarray(np.linalg.inv(check_matrix(t_hat, invertible=True)))
    chex.assert_rank(t_hat, 2)
    return jnp.linalg.inv(t_hat)


def weight_vector(t_hat: ArrayLike) -> jax.Array:
    """w[j] = Σ_i T̂⁻¹[i, j], [K]. It sums to K and is all ones for T̄."""
    return inverse(t_hat).sum(0)


def implied_label_shares(t_hat: ArrayLike, class_shares: ArrayLike | None = None) -> jax.Array:
    """π̃ = T̂ᵀπ, [K]: how often each label would occur without noise. π is equal by default."""
    t_hat = jnp.asarray(t_hat)
    if class_shares is None:
        return t_hat.mean(0)
    if is_concrete(class_shares):
        class_shares = check_shares(class_shares, len(t_hat))
    return jnp.matmul(jnp.asarray(class_shares), t_hat, precision="highest")


def check_matrix(matrix: Any, name: str = "The matrix", *, invertible: bool = False) -> np.ndarray:
    """Returns a transition matrix in float64, with rows within 0.001 of 1 renormalised."""
    try:
        matrix = np.asarray(matrix, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a square table of numbers.") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be square, but has shape {matrix.shape}.")
    _check_num_classes(len(matrix))
    for row, column in np.argwhere(~(np.isfinite(matrix) & (matrix >= 0))):
        raise InputError(
            f"{name} has {matrix[row, column]:g} in row {row}, column {column} (counting from 0); "
            "entries must be probabilities."
        )
    sums = matrix.sum(1)
    for row in np.flatnonzero(~_near_one(sums)):
        hint = " Its columns do sum to 1: transpose it." if _near_one(matrix.sum(0)).all() else ""
        raise InputError(
            f"{name} is not stochastic: row {row} sums to {sums[row]:.6g}, expected 1.{hint}"
        )
    matrix = matrix / sums[:, None]
    if invertible and np.linalg.cond(matrix) > MAX_CONDITION:
        raise InputError(
            f"{name} is singular: different mixes of classes give the same labels, "
            "so the classes cannot be told apart."
        )
    return matrix


def check_shares(shares: Any, num_classes: int) -> np.ndarray:
    """Returns K positive class shares in float64, renormalised if their sum is near 1."""
    shares = np.asarray(shares, dtype=np.float64)
    if shares.shape != (num_classes,):
        raise InputError(f"Expected {num_classes} class shares, got {shares.size}.")
    if not (shares > 0).all() or not _near_one(shares.sum()):
        raise InputError(f"Class shares must be positive and sum to 1, got {shares.tolist()}.")
    return shares / shares.sum()


def check_positive_weights(weights: ArrayLike) -> None:
    """Refuses a weight vector with an entry ≤ 0, which WMAE would divide by."""
    values = np.asarray(weights)
    # An exact zero comes out of the inversion as ±1e-7.
    for index in np.flatnonzero(~(values > 1e-6)):
        raise InputError(
            f"WMAE needs every weight (column sum of the assumed matrix's inverse) to be positive, "
            f"but class {index} has weight {values[index]:.3f}. Use another loss or matrix."
        )


def _near_one(sums: np.ndarray) -> np.ndarray:
    return np.abs(sums - 1) <= SUM_TOLERANCE + 1e-9


def _check_num_classes(num_classes: int) -> None:
    if num_classes < 2:
        raise InputError(f"Complementary labels need at least 2 classes, got {num_classes}.")


def _check_noise_rate(noise_rate: ArrayLike) -> None:
    chex.assert_rank(noise_rate, 0)
    if is_concrete(noise_rate) and not 0 <= np.asarray(noise_rate) <= 1:
        raise InputError(f"The noise rate must be between 0 and 1, got {noise_rate}.")
