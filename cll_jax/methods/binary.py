"""Methods built on a binary loss of the logits g: PC, OVA and SCARCE."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from cll_jax._base.errors import unknown_name
from cll_jax.maths.arguments import ArrayLike, as_floats, as_per_class, check_shape, is_concrete
from cll_jax.maths.counts import LabelsLike, check_row_weights
from cll_jax.maths.numerics import lowest_finite, safe_divide, weigh
from cll_jax.methods.contract import Context, Loss, Method, mean_over_labels, with_counts

# PC and OVA are unbiased, up to a scale and a constant, for a loss with φ(z) + φ(−z) = 1.
_BINARY_LOSSES: dict[str, Callable[[jax.Array], jax.Array]] = {
    "sigmoid": lambda margin: jax.nn.sigmoid(-margin),
    "ramp": lambda margin: jnp.clip(1 - margin, 0, 2) / 2,
}


def pc(logits: ArrayLike, loss: str = "sigmoid") -> jax.Array:
    """PC, the pairwise-comparison loss.

        Σ_{k≠j} φ(g_k − g_j)

    The factor and the constant that make it unbiased are left out.

    Args:
        logits: `[..., K]` outputs g of the model.
        loss: The binary loss φ: `"sigmoid"` for 1/(1 + e^z), or `"ramp"` for clip(1 − z, 0, 2)/2.

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Ishida, Niu, Hu and Sugiyama (NeurIPS 2017).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.pc([1, 0, -1], "ramp"))
        [2. 1. 0.]
    """
    logits = lowest_finite(as_per_class(logits, "logits"))
    margins = logits[..., None, :] - logits[..., :, None]
    # The sum includes k = j, whose term is φ(0) = 1/2.
    return _binary_loss(loss)(margins).sum(-1) - 0.5


def ova(logits: ArrayLike, loss: str = "sigmoid") -> jax.Array:
    """OVA, the one-versus-all loss.

        φ(−g_j) + Σ_{k≠j} φ(g_k)/(K − 1)

    The factor and the constant that make it unbiased are left out.

    Args:
        logits: `[..., K]` outputs g of the model.
        loss: The binary loss φ: `"sigmoid"` for 1/(1 + e^z), or `"ramp"` for clip(1 − z, 0, 2)/2.

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Ishida, Niu, Hu and Sugiyama (NeurIPS 2017).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.ova([1, 0, -1], "ramp"))
        [1.75 1.   0.25]
    """
    logits, phi = as_per_class(logits, "logits"), _binary_loss(loss)
    positive = phi(logits)
    others = positive.sum(-1, keepdims=True) - positive
    return phi(-logits) + others / (logits.shape[-1] - 1)


def scarce(
    logits: ArrayLike,
    labels: LabelsLike,
    class_shares: ArrayLike,
    *,
    weights: ArrayLike | None = None,
) -> jax.Array:
    """SCARCE, which learns each class from the rows that rule it out and from all the rows.

        |A_k| + (1 − π_k)·mean_{not k} φ(−g_k)
        A_k = mean φ(g_k) − (1 − π_k)·mean_{not k} φ(g_k)

    φ is the logistic loss.

    Args:
        logits: `[batch, K]` outputs g of the model.
        labels: The classes that each row rules out, in any form that `label_mean` takes.
        class_shares: `[K]`, the class prior π.
        weights: `[batch]` weights. A weight of 2 repeats a row, and 0 drops it.

    Returns:
        `[K]` risks, whose sum is the batch's loss.

    References:
        Wang et al. (ICML 2024).

    Examples:
        With logits of 0, every φ is log 2:

        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.scarce(jnp.zeros((2, 2)), [0, 1], [0.5, 0.5]))
        [0.693 0.693]
    """
    logits, counts = with_counts(logits, "logits", labels)
    shares = as_floats(class_shares, "class_shares")
    row_weights = jnp.ones(len(counts)) if weights is None else as_floats(weights, "weights")
    check_shape(shares, counts.shape[1:], "class_shares")
    check_shape(row_weights, counts.shape[:1], "weights")
    if weights is not None and is_concrete(weights):
        check_row_weights(weights)

    def mean(values: jax.Array, row_weights: jax.Array) -> jax.Array:
        return safe_divide(jnp.sum(weigh(row_weights, values), axis=0), row_weights.sum(0))

    all_rows = row_weights[:, None]
    # A repeated label counts once, and a count of NaN stays NaN.
    labelled_rows = jnp.where(counts > 0, 1, counts) * all_rows
    negative_share = 1 - shares
    positive, negative = jax.nn.softplus(-logits), jax.nn.softplus(logits)
    positive_risk = mean(positive, all_rows) - negative_share * mean(positive, labelled_rows)
    return jnp.abs(positive_risk) + negative_share * mean(negative, labelled_rows)


def _binary_loss(name: str) -> Callable[[jax.Array], jax.Array]:
    if name not in _BINARY_LOSSES:
        raise unknown_name("binary loss", name, _BINARY_LOSSES)
    return _BINARY_LOSSES[name]


def _as_loss(name: str) -> Loss:
    return Loss(name, lambda margin, assumptions: _BINARY_LOSSES[name](margin))


def _with_binary_loss(table: Callable[[jax.Array, str], jax.Array]) -> Method:
    def per_label(logits: jax.Array, context: Context) -> jax.Array:
        assert context.loss is not None
        return table(logits, context.loss.name)

    objective = mean_over_labels(per_label)
    return Method(table.__name__, objective, default_loss="sigmoid", losses=tuple(_BINARY_LOSSES))


def _scarce(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    return scarce(logits, labels, context.assumptions.class_shares, weights=weights)


LOSSES = tuple(map(_as_loss, _BINARY_LOSSES))
METHODS = (_with_binary_loss(pc), _with_binary_loss(ova), Method("scarce", _scarce))
