"""The papers' robustness theorems: their conditions, and the bounds that follow.

T makes the labels and T̂ is what the learner assumes. R is the clean risk and f* its minimiser;
R̃ is the backward-corrected risk on noisy labels and f̃* its minimiser. The gap is R̃(f*) − R̃(f̃*).
Theorems and equations are those of Ishiguro, Ishida and Sugiyama (2022), unless marked.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from cll_jax._base.errors import InputError, unknown_name
from cll_jax.maths.corrections import backward_correction
from cll_jax.maths.transition import check_matrix, check_shares, inverse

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
# Matrices often arrive in float32.
_TOLERANCE = 1e-5


@dataclasses.dataclass(frozen=True)
class Verdict:
    """Whether one theorem's conditions hold.

    Attributes:
        failures: each condition that fails, and where.
        assumes: what the theorem also needs, which no matrix can show.
        gap: the bound on the gap if the theorem holds and gives one; 0 means that f* minimises R̃.
    """

    theorem: str
    failures: tuple[str, ...]
    assumes: str | None = None
    gap: float | None = None

    @property
    def holds(self) -> bool:
        return not self.failures


@dataclasses.dataclass(frozen=True)
class Conditions:
    """What `check` finds. `verdicts` has ishiguro_1 to ishiguro_4, exclusion_1 and exclusion_2."""

    weights: np.ndarray
    bounds: tuple[float, float] | None
    symmetric_shift: float | None
    verdicts: dict[str, Verdict]


def noisy_risk(
    per_class: jax.Array, classes: ArrayLike, t_hat: ArrayLike, t: ArrayLike
) -> jax.Array:
    """R̃ = mean_i Σ_j T[y_i, j]·ℓ←(j), exact over the labels; [n, K] and [n] to a scalar."""
    corrected = backward_correction(per_class, inverse(t_hat))
    return jnp.mean(jnp.sum(jnp.asarray(t)[jnp.asarray(classes)] * corrected, axis=-1))


def loss_bounds(
    loss: str, weights: ArrayLike, q: ArrayLike = 0.7
) -> tuple[jax.Array, jax.Array] | None:
    """C1 ≤ Σ_k w_k·ℓ(k, p) ≤ C2 for every p (Eq. 11), given w > 0; None for an unbounded loss.

    C1 = C2 is weighted symmetry (Eq. 10). The paper leaves out MSE, whose sum is
    K‖p‖² − 2w·p + K: least at p = w/K and greatest at a vertex.
    """
    w = jnp.asarray(weights)
    size, least, most = len(w), w.min(), w.max()
    match loss:
        case "cce" | "sl":
            return None
        case "mae":
            return 2 * (size - most), 2 * (size - least)
        case "wmae":
            return jnp.asarray(2.0 * size - 2), jnp.asarray(2.0 * size - 2)
        case "gce":
            return (size - size ** (1 - q) * most**q) / q, (size - least) / q
        case "mse":
            return size - jnp.sum(w * w) / size, 2 * (size - least)
    raise unknown_name("loss", loss, _LOSSES)


def symmetric_shift(t_hat: Any, t: Any) -> float | None:
    """η if every off-diagonal entry of T̂⁻¹T is η/(K − 1), else None. It may be negative.

    Then R̃(f) = (1 − Kη/(K − 1))·R(f) + η/(K − 1)·E[Σ_k w_k·ℓ(k)].
    """
    t_hat, t = _checked_pair(t_hat, t)
    shift = _off_diagonal(np.linalg.solve(t_hat, t)).compressed()
    if np.ptp(shift) > _TOLERANCE:
        return None
    return round(float(shift.mean() * (len(t) - 1)), 6) + 0.0


def dominance_margins(t_hat: ArrayLike, t: ArrayLike) -> jax.Array:
    """w_j·M_ii − w_i·M_ij with M = T T̂⁻¹, [K, K].

    The shift is dominant when every entry off the diagonal is positive.
    """
    t_inv = inverse(t_hat)
    w, m = t_inv.sum(0), jnp.matmul(jnp.asarray(t), t_inv, precision="highest")
    return jnp.outer(jnp.diag(m), w) - w[:, None] * m


def check(t_hat: Any, t: Any, loss: str, *, q: float = 0.7, class_shares: Any = None) -> Conditions:
    """Says which theorems of the two papers hold, or where their conditions fail; on the host."""
    t_hat, t = _checked_pair(t_hat, t)
    size = len(t)
    shares = np.full(size, 1 / size) if class_shares is None else check_shares(class_shares, size)
    t_inv = np.linalg.inv(t_hat)
    w = t_inv.sum(0)
    found = loss_bounds(loss, w, q)
    positive = [f"weight {k} is {w[k]:.4g}, not positive" for k in np.flatnonzero(w <= _TOLERANCE)]
    bounds = None if found is None or positive else (float(found[0]), float(found[1]))
    spread = 0.0 if bounds is None else bounds[1] - bounds[0]
    bounded = positive or ([] if bounds else [f"{loss} is unbounded"])
    varies = f"{loss} is not weighted symmetric: its weighted sum varies by up to {spread:.4g}"
    constant = bounded or ([varies] if spread > _TOLERANCE * size else [])
    eta = symmetric_shift(t_hat, t)
    symmetric, dominant = _symmetric_failures(t_hat, t, eta), _dominant_failures(t_hat, t)
    symmetric_gap = abs(eta or 0) / (size - 1) * spread
    dominant_gap = 0.0 if positive else float(shares @ np.abs(np.diag(t @ t_inv) / w)) * spread
    separable = "R(f*) = 0"
    verdicts = {
        "ishiguro_1": Verdict("Ishiguro, Theorem 1", (*constant, *symmetric), None, 0.0),
        "ishiguro_2": Verdict("Ishiguro, Theorem 2", (*constant, *dominant), separable, 0.0),
        "ishiguro_3": Verdict("Ishiguro, Theorem 3", (*bounded, *symmetric), None, symmetric_gap),
        "ishiguro_4": Verdict(
            "Ishiguro, Theorem 4", (*bounded, *dominant), separable, dominant_gap
        ),
        **_exclusion_verdicts(t, "mae" if loss == "gce" and q == 1 else loss),
    }
    verdicts = {
        name: verdict if verdict.holds else dataclasses.replace(verdict, gap=None)
        for name, verdict in verdicts.items()
    }
    return Conditions(w, bounds, eta, verdicts)


def _checked_pair(t_hat: Any, t: Any) -> tuple[np.ndarray, np.ndarray]:
    t_hat, t = check_matrix(t_hat, "The assumed matrix", invertible=True), check_matrix(t)
    if len(t_hat) != len(t):
        raise InputError(f"The assumed matrix has {len(t_hat)} classes and the true one {len(t)}.")
    return t_hat, t


def _off_diagonal(matrix: np.ndarray) -> np.ma.MaskedArray:
    return np.ma.masked_array(matrix, np.eye(len(matrix), dtype=bool))


def _extreme(values: np.ma.MaskedArray, pick: Any) -> tuple[str, float]:
    row, column = np.unravel_index(pick(values), values.shape)
    return f"[{row}, {column}]", round(float(values[row, column]), 6) + 0.0


def _symmetric_failures(t_hat: np.ndarray, t: np.ndarray, eta: float | None) -> list[str]:
    if eta is None:
        shift = _off_diagonal(np.linalg.solve(t_hat, t))
        (low_at, low), (high_at, high) = _extreme(shift, np.argmin), _extreme(shift, np.argmax)
        return [
            f"the shift is not symmetric: T̂⁻¹T is {low:.4g} at {low_at}, {high:.4g} at {high_at}"
        ]
    limit = (len(t) - 1) / len(t)
    return [f"η = {eta:.4g} is not below {limit:.4g}"] if eta >= limit - _TOLERANCE else []


def _dominant_failures(t_hat: np.ndarray, t: np.ndarray) -> list[str]:
    margins = _off_diagonal(np.asarray(dominance_margins(t_hat, t)))
    where, least = _extreme(margins, np.argmin)
    if least > _TOLERANCE:
        return []
    return [f"the shift is not dominant: w_j·M_ii − w_i·M_ij is {least:.4g} at {where}"]


def _exclusion_verdicts(t: np.ndarray, loss: str) -> dict[str, Verdict]:
    size, worst = len(t), int(np.diag(t).argmax())
    where, least = _extreme(_off_diagonal(t), np.argmin)
    clean = []
    if t[worst, worst] > 1e-7:
        clean.append(f"T[{worst}, {worst}] is {t[worst, worst]:.4g}, so some labels are wrong")
    first = [*clean, *([f"T{where} is not positive"] if least <= 0 else [])]
    if loss in ("wmae", "sl"):
        first.append(f"{loss} has no exclusion form")
    elif loss == "mse" and size > 2:
        first.append("mse also depends on the other classes' probabilities")
    second = list(clean)
    if np.ptp(_off_diagonal(t).compressed()) > _TOLERANCE:
        second.append(f"T is not uniform: it is {least:.4g} at {where}")
    if loss != "mae":
        second.append(f"the sum of {loss} over the labels is not constant")
    return {
        "exclusion_1": Verdict("Exclusion, Theorem 1", tuple(first), "one true class an input"),
        "exclusion_2": Verdict("Exclusion, Theorem 2", tuple(second)),
    }
