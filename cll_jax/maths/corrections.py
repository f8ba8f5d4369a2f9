"""From a base loss to a loss on complementary labels.

A correction gives a `[batch, K]` table whose column j is the loss if the label is "not j".
`label_mean` averages such a table over the labels that were observed.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from cll_jax._base.errors import InputError, unknown_name
from cll_jax.maths.arguments import (
    ArrayLike,
    as_floats,
    as_matrices,
    as_per_class,
    check_broadcasts,
    check_shape,
)
from cll_jax.maths.counts import LabelsLike, label_counts
from cll_jax.maths.numerics import (
    log_complement,
    log_sum_exp,
    safe_divide,
    safe_log,
    weigh,
    weighted_sums,
)

EXCLUSION_LOSSES = ("cce", "mae", "gce", "mse")


def backward_correction(per_class: ArrayLike, t_inv: ArrayLike) -> jax.Array:
    """Turns the loss of each true class into an unbiased loss for each complementary label.

        ℓ←(j) = Σ_k T̂⁻¹[j, k]·ℓ(k, p)

    If the labels are drawn from T̂, its expectation is the ordinary loss of the true class. It can
    be negative. An infinite ℓ(k, p) reaches only the labels whose coefficient is not 0.

    Args:
        per_class: `[..., K]` values ℓ(k, p) of a base loss, such as `losses.mae(logits)`.
        t_inv: `[K, K]`, the `inverse` of the assumed matrix T̂; or `[..., K, K]`, with one for
            each example.

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 3.

    Examples:
        With uniform labels and three classes, ℓ←(j) = Σ_k ℓ(k) − 2ℓ(j). A row of class 0 gets the
        labels 1 and 2 equally often, and their mean, (3 − 1)/2, is that class's loss:

        >>> import cll_jax
        >>> t_inv = cll_jax.inverse(cll_jax.complementary_matrix(3))
        >>> print(cll_jax.backward_correction([1.0, 2.0, 4.0], t_inv))
        [ 5.  3. -1.]
    """
    per_class = as_per_class(per_class, "per_class")
    t_inv = as_matrices(t_inv, per_class.shape[:-1], (None, per_class.shape[-1]), "t_inv")
    if t_inv.ndim > 2:
        return jnp.sum(weigh(t_inv, per_class[..., None, :]), axis=-1)
    return weighted_sums(per_class, t_inv.T)


def forward_correction(
    loss: Callable[[jax.Array], jax.Array], logits: ArrayLike, t_hat: ArrayLike
) -> jax.Array:
    """Applies a base loss to the probabilities that the model implies for the labels.

        ℓ→(j) = ℓ(j, T̂ᵀp), with p = softmax(logits)

    It is consistent only for a proper loss, such as `losses.cce`. The product is taken in log
    space, so a confidently wrong row keeps its loss and its gradient. At an entry of T̂ that is
    exactly 0, the gradient is the limit from above.

    Args:
        loss: A base loss, from `[..., K]` logits to `[..., K]` losses.
        logits: `[..., K]` outputs of the model.
        t_hat: `[K, K]`, T̂. Entry `[i, j]` is the chance of the label "not j" for class i.
            It may also be `[..., K, K]`, with a matrix for each example.

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 6 and 7. Yu, Liu, Gong and Tao (ECCV 2018),
        arXiv:1711.09535.

    Examples:
        With uniform labels, p = (0.6, 0.2, 0.2) gives T̂ᵀp = (0.2, 0.4, 0.4):

        >>> import jax.numpy as jnp
        >>> import cll_jax
        >>> logits, t_hat = jnp.log(jnp.array([0.6, 0.2, 0.2])), cll_jax.complementary_matrix(3)
        >>> with jnp.printoptions(precision=3):
        ...     print(cll_jax.forward_correction(cll_jax.losses.cce, logits, t_hat))
        [1.609 0.916 0.916]
    """
    if not callable(loss):
        raise InputError(f"loss must be a function, such as cll_jax.losses.cce; got {loss!r}.")
    logits = as_per_class(logits, "logits")
    t_hat = as_matrices(t_hat, logits.shape[:-1], (logits.shape[-1], None), "t_hat")
    return loss(log_label_probabilities(logits, t_hat))


def exclusion_loss(logits: ArrayLike, loss: str = "gce", q: ArrayLike = 0.7) -> jax.Array:
    """Applies an ordinary loss to 1 − p, which needs no transition matrix.

    | `loss` | for the label "not j" |
    | --- | --- |
    | `"cce"` | −log(1 − p_j) |
    | `"gce"` | (1 − (1 − p_j)^q)/q |
    | `"mae"` | K − 2 + 2p_j |
    | `"mse"` | K − 3 + ‖p‖² + 2p_j |

    Args:
        logits: `[..., K]` outputs of the model, with p = softmax(logits).
        loss: The name of the ordinary loss.
        q: The exponent of `"gce"`, above 0 and at most 1.

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        "Robust Loss Functions for Complementary Labels Learning" (anonymous manuscript).

    Examples:
        >>> import jax.numpy as jnp
        >>> import cll_jax
        >>> logits = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> with jnp.printoptions(precision=3):
        ...     print(cll_jax.exclusion_loss(logits, "cce"))  # −log of 0.5, 0.7 and 0.8
        [0.693 0.357 0.223]
    """
    logits = as_per_class(logits, "logits")
    num_classes = logits.shape[-1]
    p = jax.nn.softmax(logits)
    match loss:
        case "cce":
            return -log_complement(logits)
        case "gce":
            q = as_floats(q, "q")
            check_broadcasts(q.shape, logits.shape, "q")
            return -jnp.expm1(weigh(q, log_complement(logits))) / q
        case "mae":
            return num_classes - 2 + 2 * p
        case "mse":
            return num_classes - 3 + jnp.sum(p * p, axis=-1, keepdims=True) + 2 * p
    raise unknown_name("exclusion loss", loss, EXCLUSION_LOSSES)


def label_mean(
    per_label: ArrayLike, labels: LabelsLike, *, weights: ArrayLike | None = None
) -> jax.Array:
    """Averages a table of losses over the labels that were observed.

        Σ_i w_i·Σ_{j ∈ labels of row i} per_label[i, j] / Σ_i w_i·(number of labels of row i)

    Each label counts once, so a row with two labels weighs twice as much as a row with one. The
    table's other entries play no part, even if they are infinite.

    Args:
        per_label: `[batch, K]` losses, where column j is the loss if the label is "not j".
        labels: The classes that each row rules out, in one of three forms. The first is `[batch]`
            indices, with −1 for a row that has no label. The second is a set of different indices
            for each row: lists of any lengths, or an array of fewer than K columns padded with −1.
            The third is a `[batch, K]` mask, or counts; rows that all have K entries are read so.
        weights: `[batch]` weights w_i. A weight of 2 repeats a row, and 0 drops it.

    Returns:
        A scalar, which is 0 if there are no labels. Under `jit` a label that is no class cannot
        be refused, so the result is NaN.

    Examples:
        >>> import cll_jax
        >>> per_label = [[1.0, 2.0, 3.0], [4.0, 5.0, 9.0]]
        >>> print(cll_jax.label_mean(per_label, [0, 1]))  # (1 + 5)/2
        3.0
        >>> print(cll_jax.label_mean(per_label, [[0], [1, 2]]))  # (1 + 5 + 9)/3
        5.0
        >>> print(cll_jax.label_mean(per_label, [0, 1], weights=[3, 1]))  # (3·1 + 5)/4
        2.0
    """
    per_label, counts = _table_and_counts(per_label, "per_label", labels, weights)
    return safe_divide(jnp.sum(weigh(counts, per_label)), counts.sum())


def class_risks(
    per_class: ArrayLike,
    labels: LabelsLike,
    t_inv: ArrayLike,
    label_shares: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    axis_name: str | None = None,
) -> jax.Array:
    """Splits the backward-corrected risk of a batch into one term for each true class.

        r_k = Σ_j π̃_j·T̂⁻¹[j, k]·(mean of ℓ(k, p) over the rows labelled "not j")

    A label that is absent from the batch adds 0. Each r_k estimates a quantity that cannot be
    negative, so a negative one shows overfitting; `ascent_objective` acts on that.

    Args:
        per_class: `[batch, K]` values ℓ(k, p) of a base loss.
        labels: The classes that each row rules out, in any form that `label_mean` takes.
        t_inv: `[K, K]`, the `inverse` of the assumed matrix T̂; or `[batch, K, K]`, with one for
            each row, which then stands inside the mean.
        label_shares: `[K]`, π̃. Use `implied_label_shares`: under asymmetric noise the observed
            shares can make a risk negative for every untrained model, and training collapses.
        weights: `[batch]` weights. A weight of 2 repeats a row, and 0 drops it.
        axis_name: A mapped axis that the batch is split over. Sums and counts are reduced over
            it, so every device gets the risks of the whole batch and takes the same branch.

    Returns:
        `[K]` risks. Under `jit` a label that is no class cannot be refused, so they are NaN.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 24. Ishida, Niu, Menon and Sugiyama (ICML 2019),
        arXiv:1810.04327.

    Examples:
        With two classes, "not 1" means class 0. So r_0 is half the mean loss of class 0 over the
        first two rows, and r_1 is half the loss of class 1 in the last row:

        >>> import cll_jax
        >>> t_hat = cll_jax.complementary_matrix(2)
        >>> t_inv, shares = cll_jax.inverse(t_hat), cll_jax.implied_label_shares(t_hat)
        >>> per_class = [[1.0, 9.0], [3.0, 9.0], [9.0, 4.0]]
        >>> print(cll_jax.class_risks(per_class, [1, 1, 0], t_inv, shares))
        [1. 2.]
    """
    per_class, counts = _table_and_counts(per_class, "per_class", labels, weights)
    num_classes = per_class.shape[-1]
    t_inv = as_matrices(t_inv, (len(per_class),), (num_classes, num_classes), "t_inv")
    label_shares = as_floats(label_shares, "label_shares")
    check_shape(label_shares, (num_classes,), "label_shares")
    # sums[j, k] adds up ℓ(k, p) over the rows labelled "not j", and totals[j] counts those rows.
    if t_inv.ndim == 2:
        sums = weighted_sums(per_class.T, counts).T
    else:
        # Each row's own coefficients go into the sums, which leaves none to apply afterwards.
        sums = jnp.sum(weigh(counts[:, :, None] * t_inv, per_class[:, None, :]), axis=0)
        t_inv = jnp.ones_like(sums)
    totals = counts.sum(0)
    if axis_name is not None:
        sums, totals = jax.lax.psum((sums, totals), axis_name)
    return jnp.sum(weigh(safe_divide(label_shares, totals)[:, None] * t_inv, sums), axis=0)


@jax.custom_jvp
def log_label_probabilities(logits: jax.Array, t_hat: jax.Array) -> jax.Array:
    """Returns log(T̂ᵀp), `[..., K]`, computed in log space so that it survives as p vanishes."""
    return _in_log_space(logits, t_hat)


def _in_log_space(logits: jax.Array, t_hat: jax.Array) -> jax.Array:
    log_p = jax.nn.log_softmax(logits)[..., None]
    log_t = jnp.broadcast_to(safe_log(t_hat), logits.shape + t_hat.shape[-1:])
    return log_sum_exp(log_p + log_t, axis=-2)


@functools.partial(log_label_probabilities.defjvp, symbolic_zeros=True)
def _with_slope_at_zero(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """∂ log q_j / ∂T_ij = p_i / q_j, which a logarithm of T_ij = 0 would lose."""
    (logits, t_hat), (by_logits, by_matrix) = primals, tangents
    if isinstance(by_logits, SymbolicZero):
        by_logits = jnp.zeros_like(logits)
    log_q, slope = jax.jvp(lambda g: _in_log_space(g, t_hat), (logits,), (by_logits,))
    if isinstance(by_matrix, SymbolicZero):
        return log_q, slope
    is_possible = jnp.isfinite(log_q)[..., None, :]
    log_ratios = jax.nn.log_softmax(logits)[..., None] - jnp.where(
        is_possible, log_q[..., None, :], 0
    )
    ratios = jnp.exp(jnp.minimum(log_ratios, jnp.log(jnp.finfo(log_q.dtype).max) - 1)) * is_possible
    return log_q, slope + jnp.sum(ratios * jnp.broadcast_to(by_matrix, ratios.shape), -2)


def _table_and_counts(
    table: ArrayLike, name: str, labels: LabelsLike, weights: ArrayLike | None
) -> tuple[jax.Array, jax.Array]:
    """Returns a `[batch, K]` table of losses and the weighted counts of its rows' labels."""
    table = as_per_class(table, name)
    check_shape(table, (None, table.shape[-1]), name)
    counts = label_counts(labels, table.shape[-1], weights)
    if len(counts) != len(table):
        raise InputError(f"{name} has {len(table)} rows, but labels has {len(counts)}.")
    return table, counts
