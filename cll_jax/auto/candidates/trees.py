"""Boosted trees fitted to the labels' likelihood, for tables whose classes follow thresholds."""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.notices import OnProgress
from cll_jax._base.threads import across_cores
from cll_jax.auto.blend import Blend
from cll_jax.auto.numerics import sample_rows
from cll_jax.auto.problem import Problem, Proposal, to_unit_size
from cll_jax.auto.trees import Forest, boost
from cll_jax.labels.statements import held_out_weights

# Trees grow on a sample of at least so many labelled rows, and beyond that on as many as let one
# round read so many values. Further labels are left to the other candidates.
_FEWEST_ROWS, _MOST_VALUES = 5_000, 100_000_000


def propose_trees(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
    """One forest for each fold, on the table's columns, under the earlier blend's bias."""
    assert earlier is not None
    if not (len(problem.columns) and problem.label_share):
        return
    tuning, labelled = problem.tuning, problem.labels.labelled_rows
    values_per_row = problem.signal[0].size * len(problem.columns)
    rows = labelled[sample_rows(len(labelled), max(_FEWEST_ROWS, _MOST_VALUES // values_per_row))]
    labels, folds = problem.labels.select(rows), np.arange(len(problem.fold_weights))
    x = problem.features[np.ix_(rows, problem.columns)]
    # Trees learn by heart the mistakes that a source repeats on similar rows, as a rule does.
    overstatement = max(model.overstatement(labels) for model in problem.label_models)
    if overstatement > tuning.most_tree_overstatement or not np.ptp(x, axis=0).any():
        return
    forests = boost(
        x,
        problem.chances(earlier.label_fit.with_noise(tuning.tree_noise), rows),
        problem.fold_weights[:, rows].astype(np.float32),
        held_out_weights(labels) * (problem.fold_of[rows] == folds[:, None]),
        tuning,
        problem.choices.seed,
        on_progress,
    )
    # Weak labels make each forest partly chance, so that of all labels is averaged with the folds'.
    averaged = max(tuning.most_kept_rounds // forests[-1].values.shape[1], 1)
    forests[-1] = Forest.mean(forests[-averaged:])
    forests = [forest._replace(columns=problem.columns[forest.columns]) for forest in forests]
    # The scores are not centred over the rows, since trees also learn how common each class is.
    logits = across_cores(lambda forest: forest.logits(problem.features), forests)
    scores, factors = to_unit_size(np.stack(logits, 1))
    forests = [forest.scaled(factor) for forest, factor in zip(forests, factors, strict=True)]
    weight = tuning.tree_weight * problem.label_share / overstatement
    # Held-out labels have also chosen the number of rounds.
    yield Proposal("boosted trees", scores, weight, comparisons=2, forests=forests)
