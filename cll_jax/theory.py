"""The papers' robustness theorems: their conditions, and the bounds that follow.

T makes the labels and T̂ is what the learner assumes. R is the clean risk and f* its minimiser.
R̃ is the backward-corrected risk on noisy labels and f̃* its minimiser. The *gap* is
R̃(f*) − R̃(f̃*): where it is 0, noise does not move the best classifier.

Start with `check`, which uses the other functions.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.notices import warn
from cll_jax.maths.arguments import (
    ArrayLike,
    Scalar,
    as_floats,
    as_per_class,
    check_broadcasts,
    check_shape,
)
from cll_jax.maths.corrections import backward_correction
from cll_jax.maths.counts import rows_of_classes
from cll_jax.maths.numerics import weigh
from cll_jax.maths.transition import check_matrix, check_shares, inverse, rounding_error
from cll_jax.methods import Assumptions, registry
from cll_jax.methods.loss_range import search_range

__all__ = [
    "Conditions",
    "Verdict",
    "check",
    "dominance_margins",
    "loss_bounds",
    "noisy_risk",
    "symmetric_shift",
]

_LOSSES = ("cce", "mae", "wmae", "gce", "sl", "mse")
# Matrices often arrive in float32, so numbers this close count as equal.
_TOLERANCE = 1e-5
# A diagonal entry of T up to this size is rounding, and not a share of wrong labels.
_ZERO_TOLERANCE = 1e-7


@dataclasses.dataclass(frozen=True)
class Verdict:
    """Whether one theorem's conditions hold.

    Attributes:
        theorem: The paper and the theorem's number.
        failures: Each condition that fails, and where, in words.
        assumes: What the theorem also needs, which no matrix can show.
        gap: The bound on the gap, if the theorem holds and gives one. 0 means that f* minimises R̃.

    Examples:
        >>> import cll_jax
        >>> t = cll_jax.complementary_matrix(3)
        >>> verdict = cll_jax.theory.check(t, t, "cce").verdicts["ishiguro_3"]
        >>> verdict.holds, verdict.failures
        (False, ('cce is unbounded',))
    """

    theorem: str
    failures: tuple[str, ...]
    assumes: str | None = None
    gap: float | None = None

    @property
    def holds(self) -> bool:
        """Whether no condition fails."""
        return not self.failures


@dataclasses.dataclass(frozen=True)
class Conditions:
    """What `check` finds for one pair of matrices and one loss.

    Attributes:
        weights: `[K]`, the `weight_vector` w of T̂.
        bounds: C1 and C2 of `loss_bounds`; None if the loss is unbounded or a weight is not
            positive.
        symmetric_shift: η if the shift from T̂ to T is symmetric, or else None.
        verdicts: A `Verdict` for each of `ishiguro_1` to `ishiguro_4`, `exclusion_1` and
            `exclusion_2`.

    Examples:
        >>> import cll_jax
        >>> t_hat = cll_jax.complementary_matrix(3)
        >>> t = t_hat @ cll_jax.symmetric_noise(3, 0.25)
        >>> conditions = cll_jax.theory.check(t_hat, t, "mae")
        >>> conditions.weights.tolist(), conditions.bounds, conditions.symmetric_shift
        ([1.0, 1.0, 1.0], (4.0, 4.0), 0.25)
    """

    weights: np.ndarray
    bounds: tuple[float, float] | None
    symmetric_shift: float | None
    verdicts: dict[str, Verdict]


def noisy_risk(
    per_class: ArrayLike, classes: ArrayLike, t_hat: ArrayLike, t: ArrayLike
) -> jax.Array:
    """Gives the backward-corrected risk under noisy labels, with no labels drawn.

        R̃ = mean_i Σ_j T[y_i, j]·ℓ←(j)

    Args:
        per_class: `[n, K]` values ℓ(k, p) of a base loss.
        classes: `[n]` true classes y_i.
        t_hat: `[K, K]`, the matrix T̂ that the correction assumes.
        t: `[K, K]`, the matrix T that makes the labels.

    Returns:
        A scalar. Under `jit` a class out of range cannot be refused, so the result is NaN.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Section 3.

    Examples:
        Without noise it is the true class's loss. Symmetric noise of 0.5 leaves a quarter of
        that, and adds a quarter of the sum of all three:

        >>> import cll_jax
        >>> t_hat = cll_jax.complementary_matrix(3)
        >>> print(cll_jax.theory.noisy_risk([[1.0, 2.0, 4.0]], [0], t_hat, t_hat))
        1.0
        >>> t = t_hat @ cll_jax.symmetric_noise(3, 0.5)
        >>> print(cll_jax.theory.noisy_risk([[1.0, 2.0, 4.0]], [0], t_hat, t))
        2.0
    """
    t_inv, t = _inverse_and_true_matrix(t_hat, t)
    corrected = backward_correction(per_class, t_inv)
    label_probabilities = rows_of_classes(t, classes)
    check_broadcasts(label_probabilities.shape[:-1], corrected.shape[:-1], "classes")
    return jnp.mean(jnp.sum(weigh(label_probabilities, corrected), axis=-1))


def loss_bounds(
    loss: str, weights: ArrayLike, q: ArrayLike = 0.7
) -> tuple[jax.Array, jax.Array] | None:
    """Gives bounds on the weighted sum of a loss over the classes.

        C1 ≤ Σ_k w_k·ℓ(k, p) ≤ C2 for every p

    A loss with C1 = C2 is *weighted symmetric*. The paper leaves out MSE, whose sum is
    K‖p‖² − 2w·p + K: that is least at p = w/K, and greatest where one class is certain.

    Args:
        loss: The name of a function of `cll_jax.losses`.
        weights: `[K]` positive weights w, the `weight_vector` of T̂.
        q: The exponent of `"gce"`.

    Returns:
        C1 and C2, or None for an unbounded loss.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 10 and 11, Table 1 and Appendix B.

    Examples:
        For MAE they are 2(K − max w) and 2(K − min w):

        >>> from cll_jax import theory
        >>> print(*theory.loss_bounds("mae", [0.5, 1.0, 1.5]))
        3.0 5.0
        >>> print(*theory.loss_bounds("wmae", [0.5, 1.0, 1.5]))
        4.0 4.0
    """
    w, q = as_per_class(weights, "weights"), as_floats(q, "q")
    check_shape(w, (None,), "weights")
    num_classes = len(w)
    match loss:
        case "cce" | "sl":
            return None
        case "mae":
            return 2 * (num_classes - w.max()), 2 * (num_classes - w.min())
        case "wmae":
            return jnp.asarray(2.0 * num_classes - 2), jnp.asarray(2.0 * num_classes - 2)
        case "gce":
            lower = (num_classes - num_classes ** (1 - q) * w.max() ** q) / q
            return lower, (num_classes - w.min()) / q
        case "mse":
            return num_classes - jnp.sum(w * w) / num_classes, 2 * (num_classes - w.min())
    raise unknown_name("loss", loss, _LOSSES)


def symmetric_shift(t_hat: ArrayLike, t: ArrayLike) -> float | None:
    """Finds the rate of symmetric noise that turns T̂ into T, if there is one.

    The shift is symmetric if every off-diagonal entry of T̂⁻¹T is η/(K − 1). Then

        R̃(f) = (1 − Kη/(K − 1))·R(f) + η/(K − 1)·E[Σ_k w_k·ℓ(k)]

    It runs on the host, so not under `jit`.

    Args:
        t_hat: `[K, K]`, the matrix T̂ that the learner assumes.
        t: `[K, K]`, the matrix T that makes the labels.

    Returns:
        η, to six decimals, or None if the shift is not symmetric. η is negative if T̂ is the
        noisier of the two.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Theorems 1 and 3.

    Examples:
        >>> import cll_jax
        >>> t_hat = cll_jax.complementary_matrix(3)
        >>> cll_jax.theory.symmetric_shift(t_hat, t_hat @ cll_jax.symmetric_noise(3, 0.2))
        0.2
    """
    (t_hat, exact), tolerance = _checked_pair(t_hat, t), _TOLERANCE
    if rounding := rounding_error(t):
        warn(
            "t is rounded, as a GPU or TPU rounds `a @ b`, so a small asymmetry cannot be seen. "
            'Use jnp.matmul(a, b, precision="highest").'
        )
        tolerance += 2 * rounding * (np.abs(np.linalg.inv(t_hat)) @ exact).max()
    shift = _off_diagonal(np.linalg.solve(t_hat, exact)).compressed()
    if np.ptp(shift) > tolerance:
        return None
    return _rounded(shift.mean() * (len(exact) - 1))


def dominance_margins(t_hat: ArrayLike, t: ArrayLike) -> jax.Array:
    """Says by how much each true class dominates each other class once the labels are noisy.

        margins[i, j] = w_j·M_ii − w_i·M_ij, with M = T T̂⁻¹

    The shift from T̂ to T is *dominant* if every margin off the diagonal is positive. For uniform
    T̂ that means T_ii < T_ij.

    Args:
        t_hat: `[K, K]`, the matrix T̂ that the learner assumes.
        t: `[K, K]`, the matrix T that makes the labels.

    Returns:
        `[K, K]` margins, with zeros on the diagonal.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Theorems 2 and 4, and Corollary 1.

    Examples:
        For uniform T̂ a margin is (K − 1)·(T_ij − T_ii), here 2·(0.375 − 0.25):

        >>> import cll_jax
        >>> t_hat = cll_jax.complementary_matrix(3)
        >>> t = t_hat @ cll_jax.symmetric_noise(3, 0.5)
        >>> print(cll_jax.theory.dominance_margins(t_hat, t)[0])
        [0.   0.25 0.25]
    """
    t_inv, t = _inverse_and_true_matrix(t_hat, t)
    w, m = t_inv.sum(0), jnp.matmul(t, t_inv, precision="highest")
    return jnp.outer(jnp.diag(m), w) - w[:, None] * m


def check(
    t_hat: ArrayLike,
    t: ArrayLike,
    loss: str | Callable[[jax.Array], jax.Array],
    *,
    q: float = 0.7,
    class_shares: ArrayLike | None = None,
) -> Conditions:
    """Says which theorems of the two papers hold, or where their conditions fail.

    It runs on the host, so not under `jit`. `cll-jax check` prints the same.

    For a loss of your own, C1 and C2 come from a numerical search. That can refute weighted
    symmetry, but it is no proof, so a verdict that rests on it says so in `assumes`.

    Args:
        t_hat: `[K, K]`, the matrix T̂ that the learner assumes.
        t: `[K, K]`, the matrix T that makes the labels.
        loss: A function of `cll_jax.losses` or its name, or your own as for `register_loss`: the
            function, its registered name or `module:function`.
        q: The exponent of `"gce"`.
        class_shares: `[K]`, the class prior, which Theorem 4's bound averages over. By default it
            is equal.

    Returns:
        The verdict on each theorem, and the quantities that they rest on.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Theorems 1 to 4. "Robust Loss Functions for
        Complementary Labels Learning" (anonymous manuscript), Theorems 1 and 2.

    Examples:
        With unequal weights, noise leaves the best classifier alone for WMAE. For MAE the gap is
        only bounded, by η/(K − 1)·(C2 − C1) = 0.2/9·1:

        >>> import cll_jax
        >>> t_hat = cll_jax.perturbed_matrix()
        >>> t = t_hat @ cll_jax.symmetric_noise(10, 0.2)
        >>> cll_jax.theory.check(t_hat, t, "wmae").verdicts["ishiguro_1"].holds
        True
        >>> verdicts = cll_jax.theory.check(t_hat, t, "mae").verdicts
        >>> verdicts["ishiguro_1"].holds, round(verdicts["ishiguro_3"].gap, 3)
        (False, 0.022)

        A loss that is linear in p is symmetric, like MAE:

        >>> import jax
        >>> t_hat = cll_jax.complementary_matrix(3)
        >>> conditions = cll_jax.theory.check(t_hat, t_hat, lambda g: 1 - jax.nn.softmax(g))
        >>> conditions.verdicts["ishiguro_1"].holds, round(conditions.bounds[0], 4)
        (True, 2.0)
    """
    # The shift comes first, while t still shows how it was rounded.
    eta = symmetric_shift(t_hat, t)
    t_hat, t = _checked_pair(t_hat, t)
    check_shape(as_floats(q, "q"), (), "q")
    num_classes = len(t)
    shares = np.full(num_classes, 1 / num_classes)
    if class_shares is not None:
        shares = check_shares(class_shares, num_classes)
    t_inv = np.linalg.inv(t_hat)
    w = t_inv.sum(0)
    chosen = registry.get_loss(loss)
    name, is_own = chosen.name, chosen is not registry.LOSSES.get(chosen.name)
    found: tuple[Scalar, Scalar] | None
    if is_own:
        assumptions = Assumptions.of(t_hat)
        found = search_range(name, lambda logits: chosen.function(logits, assumptions), w)
    else:
        found = loss_bounds(name, w, q)
    bounds, not_bounded = _bounds_or_failures(name, found, w)

    not_constant, symmetric_gap, dominant_gap = not_bounded, None, None
    if bounds is not None:
        spread = bounds[1] - bounds[0]
        symmetric_gap = abs(eta or 0) / (num_classes - 1) * spread
        dominant_gap = float(shares @ np.abs(np.diag(t @ t_inv) / w)) * spread
        # A user's loss may have any scale, and its rounding errors grow with that.
        if spread > _TOLERANCE * (max(map(abs, bounds)) if is_own else num_classes):
            not_constant = [
                f"{name} is not weighted symmetric: its weighted sum varies by up to {spread:.4g}"
            ]

    not_symmetric, not_dominant = _symmetric_failures(t_hat, t, eta), _dominant_failures(t_hat, t)
    searched = ["that the search found the loss's extremes"] if is_own else []
    separable = ["R(f*) = 0", *searched]
    verdicts = {
        "ishiguro_1": _ishiguro_verdict(1, not_constant + not_symmetric, 0.0, searched),
        "ishiguro_2": _ishiguro_verdict(2, not_constant + not_dominant, 0.0, separable),
        "ishiguro_3": _ishiguro_verdict(3, not_bounded + not_symmetric, symmetric_gap, searched),
        "ishiguro_4": _ishiguro_verdict(4, not_bounded + not_dominant, dominant_gap, separable),
        # With q = 1, GCE is MAE up to a scale and a constant.
        **_exclusion_verdicts(
            t, "mae" if name == "gce" and q == 1 and not is_own else name, is_own
        ),
    }
    return Conditions(w, bounds, eta, verdicts)


def _ishiguro_verdict(
    number: int, failures: list[str], gap: float | None, assumes: list[str]
) -> Verdict:
    theorem = f"Ishiguro, Theorem {number}"
    return Verdict(
        theorem, tuple(failures), " and ".join(assumes) or None, None if failures else gap
    )


def _bounds_or_failures(
    loss: str, bounds: tuple[Scalar, Scalar] | None, weights: np.ndarray
) -> tuple[tuple[float, float] | None, list[str]]:
    """Returns C1 and C2, or None and the reasons why there are none."""
    not_positive = np.flatnonzero(weights <= _TOLERANCE)
    if len(not_positive):
        return None, [f"weight {k} is {weights[k]:.4g}, not positive" for k in not_positive]
    if bounds is None:
        return None, [f"{loss} is unbounded"]
    return (float(bounds[0]), float(bounds[1])), []


def _symmetric_failures(t_hat: np.ndarray, t: np.ndarray, eta: float | None) -> list[str]:
    if eta is None:
        shift = _off_diagonal(np.linalg.solve(t_hat, t))
        (low_at, low), (high_at, high) = (
            _entry(shift, shift.argmin()),
            _entry(shift, shift.argmax()),
        )
        return [
            f"the shift is not symmetric: T̂⁻¹T is {low:.4g} at {low_at}, {high:.4g} at {high_at}"
        ]
    limit = (len(t) - 1) / len(t)
    return [f"η = {eta:.4g} is not below {limit:.4g}"] if eta >= limit - _TOLERANCE else []


def _dominant_failures(t_hat: np.ndarray, t: np.ndarray) -> list[str]:
    margins = _off_diagonal(np.asarray(dominance_margins(t_hat, t)))
    position, least = _entry(margins, margins.argmin())
    if least > _TOLERANCE:
        return []
    return [f"the shift is not dominant: w_j·M_ii − w_i·M_ij is {least:.4g} at {position}"]


def _exclusion_verdicts(t: np.ndarray, loss: str, is_own: bool) -> dict[str, Verdict]:
    off_diagonal = _off_diagonal(t)
    position, least = _entry(off_diagonal, off_diagonal.argmin())
    noisiest = int(np.diag(t).argmax())
    not_clean = []
    if t[noisiest, noisiest] > _ZERO_TOLERANCE:
        not_clean.append(
            f"T[{noisiest}, {noisiest}] is {t[noisiest, noisiest]:.4g}, so some labels are wrong"
        )

    first = list(not_clean)
    if least <= 0:
        first.append(f"T{position} is not positive")
    if is_own or loss in ("wmae", "sl"):
        first.append(f"{loss} has no exclusion form")
    elif loss == "mse" and len(t) > 2:
        first.append("mse also depends on the other classes' probabilities")

    second = list(not_clean)
    if np.ptp(off_diagonal.compressed()) > _TOLERANCE:
        second.append(f"T is not uniform: it is {least:.4g} at {position}")
    if is_own:
        second.append(f"{loss} has no exclusion form")
    elif loss != "mae":
        second.append(f"the sum of {loss} over the labels is not constant")
    return {
        "exclusion_1": Verdict("Exclusion, Theorem 1", tuple(first), "one true class an input"),
        "exclusion_2": Verdict("Exclusion, Theorem 2", tuple(second)),
    }


def _checked_pair(t_hat: ArrayLike, t: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    t_hat, t = check_matrix(t_hat, "The assumed matrix", invertible=True), check_matrix(t)
    if len(t_hat) != len(t):
        raise InputError(f"The assumed matrix has {len(t_hat)} classes and the true one {len(t)}.")
    return t_hat, t


def _inverse_and_true_matrix(t_hat: ArrayLike, t: ArrayLike) -> tuple[jax.Array, jax.Array]:
    t_inv, t = inverse(t_hat), as_floats(t, "t")
    check_shape(t, t_inv.shape, "t")
    return t_inv, t


def _off_diagonal(matrix: np.ndarray) -> np.ma.MaskedArray:
    return np.ma.masked_array(matrix, np.eye(len(matrix), dtype=bool))


def _entry(matrix: np.ma.MaskedArray, flat_index: np.intp) -> tuple[str, float]:
    """Returns an entry's position, as text, and its value."""
    row, column = np.unravel_index(flat_index, matrix.shape)
    return f"[{row}, {column}]", _rounded(matrix[row, column])


def _rounded(value: float) -> float:
    # Adding 0 turns −0.0 into 0.0, which reads better in a message.
    return round(float(value), 6) + 0.0
