"""Models fitted to the labels' likelihood, for tables in which nearness may mean little."""

import math
from collections.abc import Iterator

from cll_jax._base.progress import Progress, between
from cll_jax.auto.blend import Blend
from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.networks import Architecture, FoldModels, Networks
from cll_jax.auto.problem import Problem, Proposal, standardised


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """Each architecture at its best weight decay, under the bias that the earlier blend found."""
    assert earlier is not None
    if not (problem.has_columns and problem.label_share):
        return
    networks, tuning = problem.networks, problem.tuning
    label_fit = earlier.label_fit.with_noise(tuning.fitted_noise)
    count = len(networks.architectures)
    for index, architecture in enumerate(networks.architectures):
        progress = between(on_progress, index / count, (index + 1) / count)
        models, tried = _at_best_decay(networks, architecture, label_fit, progress)
        yield Proposal(
            f"{models.description} fitted to the labels",
            standardised(models.scores(networks.crossfit.inputs, problem.rows)),
            tuning.fitted_weight * problem.label_share,
            comparisons=tried + 1,
            models=models,
        )


def _at_best_decay(
    networks: Networks, architecture: Architecture, label_fit: LabelFit, on_progress: Progress
) -> tuple[FoldModels, int]:
    """Weakens the decay until held-out labels fit worse. Also returns how many it tried."""
    tuning, labels = networks.tuning, networks.labels
    decays = [precision / len(labels.labelled_rows) for precision in tuning.fitted_precisions]
    if networks.choices.weight_decay is not None:
        decays = [networks.choices.weight_decay]
    losses = networks.held_out_losses(label_fit)
    best, lowest = None, math.inf
    for tried, decay in enumerate(decays, 1):
        progress = between(on_progress, (tried - 1) / len(decays), tried / len(decays))
        models = networks.train(architecture, decay, label_fit, progress)
        loss = losses(models.held_out).mean()
        if best is None or loss < lowest:
            best, lowest = models, loss
        elif loss > lowest + tuning.fitted_search_margin / len(labels.classes):
            break
    assert best is not None
    return best, tried
