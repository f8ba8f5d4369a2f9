"""`cll-jax check`: which of the papers' theorems hold for two matrices and a loss."""

import numpy as np

from cll_jax import theory
from cll_jax._base.errors import InputError
from cll_jax.cli.shared.flags import Values
from cll_jax.cli.usage import CHECK_SETTINGS
from cll_jax.maths.transition import check_positive_weights
from cll_jax.sweeps.labelling import assumed_matrix, implied_num_classes, true_matrix
from cll_jax.sweeps.settings import Settings, parse_grid

# A smaller bound on the gap is rounding, and means that there is none.
_LEAST_GAP = 1e-6


def main(values: Values) -> None:
    settings, loss = _settings(values), values["loss"]
    num_classes = values["num_classes"]
    if num_classes is None:
        num_classes = implied_num_classes(settings)
    t_hat, t = assumed_matrix(settings, num_classes), true_matrix(settings, num_classes)
    assert settings.gce_q is not None  # Only a sweep blanks it.
    conditions = theory.check(t_hat, t, loss, q=settings.gce_q, class_shares=settings.class_shares)
    if loss == "wmae":
        check_positive_weights(conditions.weights)
    print(f"{len(t)} classes, loss {loss}; on average {np.diag(t).mean():.2%} of labels are wrong.")
    _show_constants(conditions)
    print()
    for verdict in conditions.verdicts.values():
        _show_verdict(verdict)


def _settings(values: Values) -> Settings:
    grid = parse_grid({name: values[name] for name in (*CHECK_SETTINGS, "seed")})
    if lists := [name for name in grid if len(grid[name]) > 1]:
        raise InputError(f"check takes one value of --{lists[0]}, not a list.")
    return Settings(**{name: value for name, (value,) in grid.items()})


def _show_constants(conditions: theory.Conditions) -> None:
    print("Weights:", " ".join(f"{weight:.3f}" for weight in conditions.weights))
    if conditions.bounds is None:
        print("C1, C2: none, as the weighted sum of the loss is unbounded or a weight is ≤ 0.")
    else:
        print("C1 = {:.5g}, C2 = {:.5g}".format(*conditions.bounds))
    if conditions.symmetric_shift is not None:
        print(f"The shift from T̂ to T is symmetric, with η = {conditions.symmetric_shift:.4g}.")


def _show_verdict(verdict: theory.Verdict) -> None:
    if not verdict.holds:
        print(f"{verdict.theorem} does not apply:", *verdict.failures, sep="\n  - ")
        return
    claim = "the clean minimiser also minimises the risk on these labels"
    if verdict.gap is not None and verdict.gap > _LEAST_GAP:
        claim = f"the gap R̃(f*) − R̃(f̃*) is at most {verdict.gap:.4g}"
    given = f", given {verdict.assumes}" if verdict.assumes else ""
    print(f"{verdict.theorem} holds{given}: {claim}.")
