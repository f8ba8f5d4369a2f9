"""MCL: the losses for multiple complementary labels, which take a row's labels as one set."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from cll_jax.maths.arguments import ArrayLike
from cll_jax.maths.counts import LabelsLike
from cll_jax.maths.numerics import log_sum_exp, weigh
from cll_jax.methods.contract import Context, Method, mean_over_sets, set_losses, with_counts

# It maps a [batch, K] table and a [batch, K] mask of excluded classes to [batch] losses.
_PerRow = Callable[[jax.Array, jax.Array], jax.Array]


def mcl_unbiased(per_class: ArrayLike, labels: LabelsLike) -> jax.Array:
    """The unbiased estimate of any base loss from a uniformly drawn set of labels.

        Σ_{k∉S} ℓ_k − (K − 1 − |S|)/|S|·Σ_{k∈S} ℓ_k

    Args:
        per_class: `[batch, K]` values ℓ_k of a base loss.
        labels: Each row's set S of ruled-out classes, in any form that `label_mean` takes.

    Returns:
        `[batch]` losses. A row that rules out no class, or all of them, has 0.

    References:
        Feng et al. (ICML 2020).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.mcl_unbiased([[1, 2, 4], [1, 2, 4]], [[2], [1, 2]]))
        [-1.  1.]
    """
    return _by_row(_unbiased, per_class, "per_class", labels)


def mcl_mae(logits: ArrayLike, labels: LabelsLike) -> jax.Array:
    """MCL-MAE, which is `mcl_unbiased` with the base loss MAE.

        c·(1 − P), with P = Σ_{k∉S} p_k and c = (2K − 2)/|S|

    Args:
        logits: `[batch, K]` outputs g of the model, with p = softmax(g).
        labels: Each row's set S of ruled-out classes, in any form that `label_mean` takes.

    Returns:
        `[batch]` losses. A row that rules out no class, or all of them, has 0.

    References:
        Feng et al. (ICML 2020).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.mcl_mae(logits, [[2], [1, 2]]))
        [0.8 1. ]
    """
    return _by_row(_mae, logits, "logits", labels)


def mcl_exp(logits: ArrayLike, labels: LabelsLike) -> jax.Array:
    """MCL-EXP, an upper bound of `mcl_mae`.

        c·exp(−P), with P = Σ_{k∉S} p_k and c = (2K − 2)/|S|

    Args:
        logits: `[batch, K]` outputs g of the model, with p = softmax(g).
        labels: Each row's set S of ruled-out classes, in any form that `label_mean` takes.

    Returns:
        `[batch]` losses. A row that rules out no class, or all of them, has 0.

    References:
        Feng et al. (ICML 2020).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.mcl_exp(logits, [[2], [1, 2]]))
        [1.797 1.213]
    """
    return _by_row(_exp, logits, "logits", labels)


def mcl_log(logits: ArrayLike, labels: LabelsLike) -> jax.Array:
    """MCL-LOG, an upper bound of `mcl_mae`.

        −c·log P, with P = Σ_{k∉S} p_k and c = (2K − 2)/|S|

    Args:
        logits: `[batch, K]` outputs g of the model, with p = softmax(g).
        labels: Each row's set S of ruled-out classes, in any form that `label_mean` takes.

    Returns:
        `[batch]` losses. A row that rules out no class, or all of them, has 0.

    References:
        Feng et al. (ICML 2020).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.mcl_log(logits, [[2], [1, 2]]))
        [0.893 1.386]
    """
    return _by_row(_log, logits, "logits", labels)


def _by_row(per_row: _PerRow, table: ArrayLike, name: str, labels: LabelsLike) -> jax.Array:
    checked, counts = with_counts(table, name, labels)
    return set_losses(lambda excluded: per_row(checked, excluded), counts)


def _unbiased(per_class: jax.Array, excluded: jax.Array) -> jax.Array:
    size = excluded.sum(-1, keepdims=True)
    factors = jnp.where(excluded, -(per_class.shape[-1] - 1 - size) / size, 1)
    return jnp.sum(weigh(factors, per_class), axis=-1)


def _mae(logits: jax.Array, excluded: jax.Array) -> jax.Array:
    return -_scale(excluded) * jnp.expm1(_log_remaining(logits, excluded))


def _exp(logits: jax.Array, excluded: jax.Array) -> jax.Array:
    return _scale(excluded) * jnp.exp(-jnp.exp(_log_remaining(logits, excluded)))


def _log(logits: jax.Array, excluded: jax.Array) -> jax.Array:
    return -_scale(excluded) * _log_remaining(logits, excluded)


def _scale(excluded: jax.Array) -> jax.Array:
    """Returns c."""
    return (2 * excluded.shape[-1] - 2) / excluded.sum(-1)


def _log_remaining(logits: jax.Array, excluded: jax.Array) -> jax.Array:
    """Returns log P, the log-probability of the classes that are not ruled out."""
    return log_sum_exp(jnp.where(excluded, -jnp.inf, jax.nn.log_softmax(logits)))


def _method(name: str, per_row: _PerRow, default_loss: str | None = None) -> Method:
    def of_logits(logits: jax.Array, excluded: jax.Array, context: Context) -> jax.Array:
        return per_row(context.base_loss(logits) if default_loss else logits, excluded)

    return Method(name, mean_over_sets(of_logits), default_loss=default_loss)


METHODS = (
    _method("mcl_unbiased", _unbiased, default_loss="cce"),
    _method("mcl_mae", _mae),
    _method("mcl_exp", _exp),
    _method("mcl_log", _log),
)
