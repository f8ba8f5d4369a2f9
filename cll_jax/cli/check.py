"""`cll-jax check`."""

from collections.abc import Sequence

import numpy as np

from cll_jax import theory
from cll_jax._base.errors import InputError
from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.shared.setting_flags import add_setting_flags
from cll_jax.maths.transition import check_positive_weights
from cll_jax.sweeps.settings import Settings, parse_options
from cll_jax.sweeps.simulation import assumed_matrix, clean_matrix, true_matrix

_SETTINGS = (
    "transition",
    "assume",
    "noise",
    "noise_rate",
    "noise_pairs",
    "gce_q",
    "class_shares",
    "seed",
)


def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax check [flags]",
        "Says which theorems hold when labels are drawn from T = transition · noise and the\n"
        "learner assumes T̂, or where their conditions fail. The flags are those of `cll-jax run`.",
    )
    flags.add("loss", "mae, cce, wmae, gce, sl or mse.", "mae")
    add_setting_flags(flags, _SETTINGS, lists=False)
    flags.add("num_classes", "K: that of a matrix file, or else 10.", kind=int)
    values = flags.parse(arguments)
    options = parse_options({name: values[name] for name in _SETTINGS})
    if listed := [name for name, given in options.items() if len(given) > 1]:
        raise InputError(f"check takes one value of --{listed[0]}, not a list.")
    settings = Settings(**{name: given[0] for name, given in options.items()})
    size = values["num_classes"]
    if size is None:
        source = settings.assume if settings.transition == "uniform" else settings.transition
        size = 10 if source in (None, "true") else len(clean_matrix(source, None, settings.seed))
    t_hat, t = assumed_matrix(settings, size), true_matrix(settings, size)
    loss = values["loss"]
    found = theory.check(t_hat, t, loss, q=settings.gce_q, class_shares=settings.class_shares)
    if loss == "wmae":
        check_positive_weights(found.weights)
    _show(found, loss, t)


def _show(found: theory.Conditions, loss: str, t: np.ndarray) -> None:
    print(f"{len(t)} classes, loss {loss}; on average {np.diag(t).mean():.2%} of labels are wrong.")
    print("Weights:", " ".join(f"{weight:.3f}" for weight in found.weights))
    if found.bounds is None:
        print("C1, C2: none, as the weighted sum of the loss is unbounded or a weight is ≤ 0.")
    else:
        print("C1 = {:.5g}, C2 = {:.5g}".format(*found.bounds))
    if found.symmetric_shift is not None:
        print(f"The shift from T̂ to T is symmetric, with η = {found.symmetric_shift:.4g}.")
    print()
    for verdict in found.verdicts.values():
        if not verdict.holds:
            print(f"{verdict.theorem} does not apply:", *verdict.failures, sep="\n  - ")
            continue
        claim = "the clean minimiser also minimises the risk on these labels"
        if verdict.gap is not None and verdict.gap > 1e-6:
            claim = f"the gap R̃(f*) − R̃(f̃*) is at most {verdict.gap:.4g}"
        given = f", given {verdict.assumes}" if verdict.assumes else ""
        print(f"{verdict.theorem} holds{given}: {claim}.")
