"""Transition matrices: `t[i, j]` is P(label j | true class i), so rows sum to 1.

Concrete arguments are checked on the host. Traced ones are not, so every public function also
works under `jit`, `vmap` and `grad`.
"""

import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.maths.arguments import (
    ArrayLike,
    Scalar,
    as_floats,
    as_integer,
    as_matrices,
    check_key,
    check_shape,
    is_concrete,
)

PAPER_NOISE_PAIRS = ((2, 7), (3, 8), (5, 6), (6, 5), (7, 1))
# How far from 1 a row's sum may be, so that a matrix typed with three decimals is accepted.
SUM_TOLERANCE = 1e-3
# A TPU rounds both factors of a float32 product to bfloat16, and a GPU to three bits more. So an
# entry of `t_hat @ noise`, and with it a row's sum, may be off by this share.
PRODUCT_ROUNDING = 2**-7
# Float32 alone leaves a row's sum nearer to 1 than this.
_FLOAT32_ROUNDING = 1e-5
# A singular matrix rounded to float32 has a condition number near 1e7, not infinity.
MAX_CONDITION = 1e6

# The entries of the perturbed matrix that are not 0.01 on the diagonal or 0.11 off it.
_PERTURBATIONS = {
    (1, 1): 0.0, (1, 3): 0.12, (2, 2): 0.02, (2, 6): 0.10, (3, 2): 0.12,
    (3, 3): 0.0, (6, 6): 0.0, (6, 8): 0.12, (7, 4): 0.09, (7, 7): 0.03,
}  # fmt: skip


def complementary_matrix(num_classes: int) -> jax.Array:
    """Makes the matrix of uniform complementary labels, which name every wrong class equally often.

        T̄ = (1 − I)/(K − 1)

    Args:
        num_classes: K, at least 2.

    Returns:
        `[K, K]`. Entry `[i, j]` is the chance of the label "not j" for class i.

    References:
        Ishiguro, Ishida and Sugiyama (2022).

    Examples:
        >>> import cll_jax
        >>> print(cll_jax.complementary_matrix(3))
        [[0.  0.5 0.5]
         [0.5 0.  0.5]
         [0.5 0.5 0. ]]
    """
    # Built in NumPy, it compiles nothing for each new number of classes.
    return jax.device_put(uniform_matrix(_checked_num_classes(num_classes)))


def uniform_matrix(num_classes: int) -> np.ndarray:
    """Gives `complementary_matrix` in float64, for work on the host."""
    return (1 - np.eye(num_classes)) / (num_classes - 1)


def symmetric_noise(num_classes: int, noise_rate: ArrayLike) -> jax.Array:
    """Makes the noise U(η) that turns a label into any other with equal chance.

    U has 1 − η on the diagonal and η/(K − 1) elsewhere, and noisy labels are drawn from
    T = T̂ U(η). With uniform T̂, the share of labels that name the true class is η/(K − 1), not η.
    At η = (K − 1)/K the labels say nothing.

    Args:
        num_classes: K, at least 2.
        noise_rate: η, the chance that a label is changed: one number from 0 to 1. Use `vmap` for
            several.

    Returns:
        `[K, K]`. Entry `[a, b]` is the chance that label a becomes label b.

    References:
        Ishiguro, Ishida and Sugiyama (2022).

    Examples:
        >>> import cll_jax
        >>> noise = cll_jax.symmetric_noise(3, 0.5)
        >>> print(noise[0])
        [0.5  0.25 0.25]
        >>> print((cll_jax.complementary_matrix(3) @ noise)[0])  # the labels of class 0
        [0.25  0.375 0.375]
    """
    uniform, rate = complementary_matrix(num_classes), _checked_noise_rate(noise_rate)
    return (1 - rate) * jnp.eye(len(uniform)) + rate * uniform


def asymmetric_noise(
    num_classes: int, noise_rate: ArrayLike, pairs: Sequence[tuple[int, int]] | None = None
) -> jax.Array:
    """Makes the noise U(η) that, for each pair (a, b), turns label a into label b with chance η.

    Noisy labels are drawn from T = T̂ U(η). A label that starts no pair is never changed, and one
    that starts several divides η equally among them.

    Args:
        num_classes: K, at least 2.
        noise_rate: η, one number from 0 to 1. Use `vmap` for several.
        pairs: The pairs (a, b). Only K = 10 has a default, the paper's: 2→7, 3→8, 5→6, 6→5
            and 7→1.

    Returns:
        `[K, K]`. Entry `[a, b]` is the chance that label a becomes label b.

    References:
        Ishiguro, Ishida and Sugiyama (2022).

    Examples:
        >>> import cll_jax
        >>> print(cll_jax.asymmetric_noise(3, 0.25, pairs=[(0, 2)]))
        [[0.75 0.   0.25]
         [0.   1.   0.  ]
         [0.   0.   1.  ]]
    """
    num_classes, rate = _checked_num_classes(num_classes), _checked_noise_rate(noise_rate)
    if pairs is None and num_classes != 10:
        raise InputError(
            f"Asymmetric noise has default pairs only for 10 classes, not {num_classes}: "
            "give the pairs, as in --noise_pairs=0:1,2:0."
        )
    moves = np.zeros((num_classes, num_classes))
    for source, target in _checked_pairs(PAPER_NOISE_PAIRS if pairs is None else pairs):
        if source == target or not (0 <= source < num_classes and 0 <= target < num_classes):
            raise InputError(
                f"Noise pair {source}:{target} must name two different classes "
                f"from 0 to {num_classes - 1}."
            )
        moves[source, target] = 1
    moves /= np.maximum(moves.sum(1, keepdims=True), 1)
    return jnp.eye(num_classes) + rate * jnp.asarray(moves - np.diag(moves.sum(1)))


def perturbed_matrix() -> jax.Array:
    """Makes the assumed matrix T̂ of Ishiguro's Table 3, whose weights are not all 1.

    It has 0.01 on the diagonal and 0.11 elsewhere, but for ten entries. These are a
    reconstruction, because the equation is not fully legible in the source that was available.
    They give all ten published weights, but may differ from the authors' own entries.

    Returns:
        `[10, 10]`. Entry `[i, j]` is the chance of the label "not j" for class i.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 25.

    Examples:
        >>> import jax.numpy as jnp
        >>> import cll_jax
        >>> with jnp.printoptions(precision=3, floatmode="fixed"):
        ...     print(cll_jax.weight_vector(cll_jax.perturbed_matrix()))
        [1.000 0.909 1.221 0.992 0.750 1.000 0.798 1.250 1.080 1.000]
    """
    matrix = np.full((10, 10), 0.11) - 0.10 * np.eye(10)
    for position, value in _PERTURBATIONS.items():
        matrix[position] = value
    return jnp.asarray(matrix)


def random_matrix(key: jax.Array, num_classes: int) -> jax.Array:
    """Draws a matrix of biased labels, with a zero diagonal and positive entries elsewhere.

    The paper gives no distribution. Here each entry is uniform on (0, 1], and each row is then
    scaled to sum to 1.

    Args:
        key: A random key, such as `jax.random.key(0)`.
        num_classes: K, at least 2.

    Returns:
        `[K, K]`. Entry `[i, j]` is the chance of the label "not j" for class i.

    References:
        "Robust Loss Functions for Complementary Labels Learning" (anonymous manuscript), which
        calls these labels asymmetric.

    Examples:
        >>> import jax
        >>> import cll_jax
        >>> t = cll_jax.random_matrix(jax.random.key(0), 3)
        >>> print(t.diagonal(), t.sum(axis=1).round(3))
        [0. 0. 0.] [1. 1. 1.]
    """
    check_key(key)
    uniform = complementary_matrix(num_classes)
    entries = (1 - jax.random.uniform(key, uniform.shape)) * uniform
    return entries / entries.sum(1, keepdims=True)


def inverse(t_hat: ArrayLike) -> jax.Array:
    """Inverts a transition matrix, for `backward_correction` and `class_risks`.

    A concrete matrix is checked, and inverted on the host in float64. Rows that sum to nearly 1 are
    renormalised first. A traced matrix is inverted as it is, in its own precision.

    Args:
        t_hat: `[K, K]`, T̂. Entry `[i, j]` is the chance of the label "not j" for class i.
            With `[n, K, K]`, each example's matrix is inverted.

    Returns:
        T̂⁻¹, in the same shape.

    Raises:
        InputError: If the rows are not probabilities, or the condition number is above 10⁶.

    Examples:
        The inverse of the uniform matrix is 11ᵀ − (K − 1)I:

        >>> import cll_jax
        >>> print(cll_jax.inverse(cll_jax.complementary_matrix(3)))
        [[-1.  1.  1.]
         [ 1. -1.  1.]
         [ 1.  1. -1.]]
    """
    if is_concrete(t_hat):
        return jnp.asarray(np.linalg.inv(_renormalised(check_matrices(t_hat, invertible=True))))
    t_hat = as_matrices(t_hat, (None,), (None, None), "t_hat")
    check_shape(t_hat, (*t_hat.shape[:-1], t_hat.shape[-2]), "t_hat")
    return jnp.linalg.inv(t_hat)


def weight_vector(t_hat: ArrayLike) -> jax.Array:
    """Gives the weight of each class in the sum of the backward-corrected losses.

        w_j = Σ_i T̂⁻¹[i, j]

    The weights sum to K, and are all 1 for uniform labels. `losses.wmae` and the robustness
    theorems need them to be positive.

    Args:
        t_hat: `[K, K]`, T̂. Entry `[i, j]` is the chance of the label "not j" for class i.

    Returns:
        `[K]` weights; `[n, K]` for a matrix for each example.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Lemma 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import cll_jax
        >>> with jnp.printoptions(precision=3):
        ...     print(cll_jax.weight_vector([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]]))
        [0.741 1.296 0.963]
    """
    return inverse(t_hat).sum(-2)


def implied_label_shares(t_hat: ArrayLike, class_shares: ArrayLike | None = None) -> jax.Array:
    """Gives how often each label would occur if the labels were drawn from T̂, without noise.

        π̃ = T̂ᵀπ

    These are the shares to give to `class_risks`.

    Args:
        t_hat: `[K, K]`, T̂. Entry `[i, j]` is the chance of the label "not j" for class i.
        class_shares: `[K]`, the class prior π: positive, with a sum of 1. By default it is equal.

    Returns:
        `[K]` shares that sum to 1.

    Examples:
        The commonest class is the one that is ruled out least often:

        >>> import cll_jax
        >>> t_hat = cll_jax.complementary_matrix(3)
        >>> print(cll_jax.implied_label_shares(t_hat, [0.5, 0.25, 0.25]))
        [0.25  0.375 0.375]
    """
    t_hat = as_floats(t_hat, "t_hat")
    check_shape(t_hat, (None, None), "t_hat")
    if class_shares is None:
        return t_hat.mean(0)
    if is_concrete(class_shares):
        class_shares = check_shares(class_shares, len(t_hat))
    class_shares = as_floats(class_shares, "class_shares")
    check_shape(class_shares, (len(t_hat),), "class_shares")
    return jnp.matmul(class_shares, t_hat, precision="highest")


def check_matrix(
    matrix: object, name: str = "The matrix", *, invertible: bool = False
) -> np.ndarray:
    """Returns a transition matrix in float64, with rows that sum to nearly 1 renormalised."""
    try:
        values = np.asarray(matrix, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a square table of numbers.") from None
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise InputError(f"{name} must be square, but has shape {values.shape}.")
    _checked_num_classes(len(values))
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise InputError(
            f"{name} has {values[row, column]:g} in row {row}, column {column} (counting from 0); "
            "entries must be probabilities."
        )
    sums = values.sum(1)
    if not (are_sound := _near_one(sums, _sum_tolerance(matrix))).all():
        row = np.argmin(are_sound)
        hint = " Its columns do sum to 1: transpose it." if _near_one(values.sum(0)).all() else ""
        raise InputError(
            f"{name} is not stochastic: row {row} sums to {sums[row]:.6g}, expected 1.{hint}"
        )
    values = values / sums[:, None]
    if invertible and np.linalg.cond(values) > MAX_CONDITION:
        raise InputError(
            f"{name} is singular: different mixes of classes give the same labels, "
            "so the classes cannot be told apart."
        )
    return values


def check_matrices(
    matrices: object, name: str = "The matrix", *, invertible: bool = False
) -> np.ndarray:
    """Checks one matrix as `check_matrix` does, or `[n, K, K]` with one for each example.

    Those may be large, so they are returned as they are, and not renormalised.
    """
    try:
        stack = np.asarray(matrices)
    except ValueError:
        stack = np.empty(0)
    if stack.ndim != 3 or not stack.size:
        return check_matrix(matrices, name, invertible=invertible)
    check_matrix(stack[0], f"{name} of example 0")
    sums = stack.sum(2, np.float64)
    is_sound = (stack.min((1, 2)) >= 0) & _near_one(sums, _sum_tolerance(stack)).all(1)
    if invertible and is_sound.all():
        is_sound = np.linalg.cond(stack.astype(np.float64)) <= MAX_CONDITION
    for example in np.flatnonzero(~is_sound):
        check_matrix(stack[example], f"{name} of example {example}", invertible=invertible)
    return stack


def rounding_error(matrix: object) -> float:
    """The share by which a checked matrix's entries may be off, if its rows show any rounding."""
    sums = np.asarray(matrix, np.float64).sum(-1)
    is_rounded = _may_be_rounded(matrix) and not _near_one(sums, _FLOAT32_ROUNDING).all()
    return PRODUCT_ROUNDING if is_rounded else 0.0


def check_shares(shares: object, num_classes: int) -> np.ndarray:
    """Returns K positive class shares in float64, renormalised if their sum is near 1."""
    try:
        values = np.asarray(shares, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"Class shares must be a list of numbers, got {shares!r}.") from None
    if values.shape != (num_classes,):
        raise InputError(f"Expected {num_classes} class shares, got {values.size}.")
    if not (values > 0).all() or not _near_one(values.sum()):
        raise InputError(f"Class shares must be positive and sum to 1, got {values.tolist()}.")
    return values / values.sum()


def check_positive_weights(weights: ArrayLike) -> None:
    """Refuses a weight vector with an entry ≤ 0, which WMAE would divide by."""
    values = np.ravel(np.asarray(weights))
    # An exact zero comes out of the inversion as ±1e-7.
    positive = values > 1e-6
    if not positive.all():
        index = np.argmin(positive)
        raise InputError(
            f"WMAE needs every weight (column sum of the assumed matrix's inverse) to be positive, "
            f"but class {index} has weight {values[index]:.3f}. Use another loss or matrix."
        )


def _renormalised(matrices: np.ndarray) -> np.ndarray:
    """Does for a stack, in float64, what `check_matrix` has already done for one matrix."""
    return matrices if matrices.ndim == 2 else matrices / matrices.sum(2, np.float64)[..., None]


def _may_be_rounded(matrix: object) -> bool:
    """Whether it has a type that an accelerator computes in. Typed numbers are float64."""
    return np.asarray(matrix).dtype.name in ("float32", "float16", "bfloat16")


def _sum_tolerance(matrix: object) -> float:
    return SUM_TOLERANCE + PRODUCT_ROUNDING * _may_be_rounded(matrix)


def _near_one(sums: np.ndarray, tolerance: float = SUM_TOLERANCE) -> np.ndarray:
    return np.abs(sums - 1) <= tolerance + 1e-9


def _checked_num_classes(num_classes: int) -> int:
    num_classes = as_integer(num_classes, "num_classes")
    if num_classes < 2:
        raise InputError(f"Complementary labels need at least 2 classes, got {num_classes}.")
    return num_classes


def _checked_noise_rate(noise_rate: ArrayLike) -> Scalar:
    rate = as_floats(noise_rate, "noise_rate")
    check_shape(rate, (), "noise_rate")
    if is_concrete(noise_rate) and not 0 <= np.asarray(noise_rate) <= 1:
        raise InputError(f"The noise rate must be between 0 and 1, got {noise_rate}.")
    # A Python float stays one, so that 1 − η is worked out in float64 and rounded only once.
    return noise_rate if isinstance(noise_rate, float) else rate


def _checked_pairs(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    try:
        return [(operator.index(source), operator.index(target)) for source, target in pairs]
    except (TypeError, ValueError):
        raise InputError(
            f"pairs must be a list of pairs of classes, such as [(0, 1), (2, 0)]; got {pairs!r}."
        ) from None
