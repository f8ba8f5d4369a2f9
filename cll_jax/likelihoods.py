"""log P(what was said about a row | its class), for every class at once.

Each function gives `[n, K]` values, where column k holds if k is the true class. Given the class,
statements are independent, so their values add. `marginal_loss` turns the sum into a loss:

    −log Σ_k p_k·P(what was said | k), with p = softmax(logits)

Every rate is a number, or has a value for each row, such as that of the row's annotator. The
functions are differentiable in the rates, so those can be learned with the model.
"""

import jax
import jax.numpy as jnp

from cll_jax._base.errors import InputError
from cll_jax.maths import chances
from cll_jax.maths.arguments import (
    Array,
    ArrayLike,
    as_array,
    as_floats,
    as_integer,
    as_per_class,
    check_broadcasts,
    check_shape,
    is_concrete,
)
from cll_jax.maths.counts import rows_of_classes
from cll_jax.maths.numerics import log_sum_exp, safe_log

__all__ = ["answer", "candidate_set", "marginal_loss", "named_class", "reaction"]


def answer(
    asked: ArrayLike, yes: ArrayLike, num_classes: int, miss: ArrayLike, false_yes: ArrayLike
) -> jax.Array:
    """The answer to "is it this class?", however the question was chosen.

        P(yes | k) = 1 − miss if k is the class that was asked about, and false_yes otherwise

    Args:
        asked: `[n]` indices of the classes that were asked about.
        yes: `[n]`, true where the answer was "yes".
        num_classes: K.
        miss: The chance of "no" to the true class.
        false_yes: The chance of "yes" to a wrong class.

    Returns:
        `[n, K]` log-likelihoods.

    References:
        The two rates are those of Dawid and Skene (1979) for a question with two answers.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import likelihoods
        >>> with jnp.printoptions(precision=3):
        ...     print(jnp.exp(likelihoods.answer([0], [False], 3, miss=0.1, false_yes=0.2)))
        [[0.1 0.8 0.8]]
    """
    is_asked = _one_hot(asked, num_classes, "asked")
    values = _per_row(len(is_asked), yes=yes, miss=miss, false_yes=false_yes)
    return _log_by_class(is_asked, *chances.of_answer(*values))


def named_class(named: ArrayLike, num_classes: int, noise: ArrayLike) -> jax.Array:
    """An ordinary label, which is a random class with chance `noise`.

        P(j | k) = (1 − noise)·[j = k] + noise/K

    Args:
        named: `[n]` indices of the classes that were named.
        num_classes: K.
        noise: The chance that the label is drawn at random from all K classes.

    Returns:
        `[n, K]` log-likelihoods.

    References:
        Dawid and Skene (1979), with one rate in place of a confusion matrix.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import likelihoods
        >>> with jnp.printoptions(precision=3):
        ...     print(jnp.exp(likelihoods.named_class([1], 3, noise=0.3)))
        [[0.1 0.8 0.1]]
    """
    is_named = _one_hot(named, num_classes, "named")
    (rate,) = _per_row(len(is_named), noise=noise)
    return _log_by_class(is_named, *chances.of_name(rate, num_classes))


def candidate_set(candidates: ArrayLike, noise: ArrayLike) -> jax.Array:
    """A set S that should hold the true class, such as the classes that a rule leaves.

        P(S | k) ∝ (1 − noise)·[k ∈ S]·K/|S| + noise

    The values are relative to a random set of that size. So a row with every class in its set,
    where a rule abstains, gets 0.

    Args:
        candidates: An `[n, K]` mask that is true for the classes in the set.
        noise: The chance that the set is a random one of its size.

    Returns:
        `[n, K]` log-likelihoods.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import likelihoods
        >>> with jnp.printoptions(precision=3):
        ...     print(jnp.exp(likelihoods.candidate_set([[True, True, False]], noise=0.2)))
        [[1.4 1.4 0.2]]
    """
    mask = as_array(candidates, "candidates")
    check_shape(mask, (None, None), "candidates")
    excluded, (rate,) = (mask == 0).astype(float), _per_row(len(mask), noise=noise)
    sizes = excluded.sum(1)
    return _log_by_class(excluded, *chances.of_exclusion(rate, sizes, mask.shape[1]))


def reaction(
    suggested: ArrayLike,
    accepted: ArrayLike,
    rejected: ArrayLike,
    num_classes: int,
    miss: ArrayLike,
    false_yes: ArrayLike,
    silent_if_right: ArrayLike,
    silent_if_wrong: ArrayLike,
) -> jax.Array:
    """The reaction to a model's suggestion, which may be none.

        P(none | k) = silent_if_right if k is the suggested class, and silent_if_wrong otherwise

    Any other reaction shares the rest, as an `answer` does.

    Args:
        suggested: `[n]` indices of the classes that were suggested.
        accepted: `[n]`, true where the suggestion was accepted.
        rejected: `[n]`, true where it was rejected. A row with neither had no reaction.
        num_classes: K.
        miss: The chance that a reaction to a right suggestion rejects it.
        false_yes: The chance that a reaction to a wrong suggestion accepts it.
        silent_if_right: The chance of no reaction to a right suggestion.
        silent_if_wrong: The chance of no reaction to a wrong one.

    Returns:
        `[n, K]` log-likelihoods.

    Examples:
        People who only ever complain, of 60% of the mistakes, make silence a weak "yes":

        >>> import jax.numpy as jnp
        >>> from cll_jax import likelihoods
        >>> silence = likelihoods.reaction([0], [False], [False], 3, 0, 0, 1, silent_if_wrong=0.4)
        >>> with jnp.printoptions(precision=3):
        ...     print(jnp.exp(silence))
        [[1.  0.4 0.4]]
    """
    is_suggested = _one_hot(suggested, num_classes, "suggested")
    values = _per_row(
        len(is_suggested),
        accepted=accepted,
        rejected=rejected,
        miss=miss,
        false_yes=false_yes,
        silent_if_right=silent_if_right,
        silent_if_wrong=silent_if_wrong,
    )
    _per_row(len(is_suggested), **{"accepted + rejected": values[0] + values[1]})
    return _log_by_class(is_suggested, *chances.of_reaction(*values))


def marginal_loss(logits: ArrayLike, log_likelihood: ArrayLike) -> jax.Array:
    """The loss of a model for any labels whose likelihood is known.

        ℓ = −log Σ_k p_k·P(what was said | k), with p = softmax(logits)

    For a complementary label j the likelihood is T[k, j], and this is the forward correction.

    Args:
        logits: `[..., K]` outputs of the model.
        log_likelihood: `[..., K]`, such as a sum of this module's other functions.

    Returns:
        `[...]` losses, one for each row.

    References:
        For complementary labels, Yu, Liu, Gong and Tao (ECCV 2018), arXiv:1711.09535.

    Examples:
        A model with no opinion expects "yes" from a faultless annotator once in four times:

        >>> import jax.numpy as jnp
        >>> from cll_jax import likelihoods
        >>> said = likelihoods.answer([2], [True], 4, miss=0, false_yes=0)
        >>> with jnp.printoptions(precision=3):
        ...     print(jnp.exp(-likelihoods.marginal_loss(jnp.zeros((1, 4)), said)))
        [0.25]
    """
    logits = as_per_class(logits, "logits")
    log_likelihood = as_per_class(log_likelihood, "log_likelihood")
    check_broadcasts(log_likelihood.shape, logits.shape, "log_likelihood")
    return -log_sum_exp(jnp.add(*jnp.broadcast_arrays(jax.nn.log_softmax(logits), log_likelihood)))


def _one_hot(indices: ArrayLike, num_classes: int, name: str) -> jax.Array:
    check_shape(as_array(indices, name), (None,), name)
    return rows_of_classes(jnp.eye(as_integer(num_classes, "num_classes")), indices)


def _per_row(rows: int, **chances_by_name: ArrayLike) -> list[jax.Array]:
    """Each flag or rate as `[rows]` floats from 0 to 1."""
    arrays = []
    for name, value in chances_by_name.items():
        array = as_floats(value, name)
        check_shape(array, (rows,)[: array.ndim], name)
        if is_concrete(array) and not ((array >= 0) & (array <= 1)).all():
            raise InputError(f"{name} must be from 0 to 1.")
        arrays.append(jnp.broadcast_to(array, (rows,)))
    return arrays


def _log_by_class(is_named: Array, if_named: Array, otherwise: Array) -> jax.Array:
    return safe_log(is_named * if_named[:, None] + (1 - is_named) * otherwise[:, None])
