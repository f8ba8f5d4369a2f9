"""What must hold for every candidate."""

import dataclasses

import numpy as np
import pytest

from cll_jax._base.notices import quietly
from cll_jax.auto.candidates import CANDIDATES
from cll_jax.auto.recipe import teach
from cll_jax.auto.tuning import TUNING
from cll_jax.labels.statements import Labels

UNIFORM = (1 - np.eye(4)) / 3
# The choice of questions is no fit to the inputs, and has tests of its own.
FITTED = [candidate for candidate in CANDIDATES if candidate.name != "questions"]


@pytest.mark.parametrize("candidate", FITTED, ids=lambda candidate: candidate.name)
def test_scores_know_the_classes_and_never_their_own_folds_labels(
    candidate, pose, draw_labels, blobs
):
    x, y = blobs["x_train"], blobs["y_train"]
    # Some true classes, a first guess and an embedding give every candidate something to do.
    known = np.where(np.arange(600) % 7 == 0, y, -1)
    labels = Labels.from_counts(np.arange(4), draw_labels(y, UNIFORM).counts, known)
    x, blocks = np.hstack([x[:, :4], x[:, :4]]), (("columns", 4), ("embedding", 4))
    given = {"blocks": blocks, "first_guess": x[:, :4]}
    # Held-out labels choose when boosting ends, so it gets only rounds that they would all keep.
    given["tuning"] = dataclasses.replace(TUNING, most_rounds=2)
    problem = pose(x, labels, **given)
    before = [other for other in CANDIDATES if other.stage < candidate.stage]
    earlier = teach(problem, before, quietly) if before else None
    counts = np.where(problem.fold_of[:, None] == 0, np.eye(4)[3], labels.counts)
    known = np.where((problem.fold_of == 0) & (known >= 0), 1, known)
    changed = pose(x, Labels.from_counts(labels.classes, counts, known), **given)

    proposals, after = (list(candidate.propose(p, earlier, quietly)) for p in (problem, changed))
    assert proposals
    for proposal, other in zip(proposals, after, strict=True):
        scores = proposal.scores
        assert scores.shape == (600, 6, 4) and scores.dtype == np.float32
        assert proposal.prior_weight > 0 and proposal.comparisons >= 1 and proposal.description
        assert np.allclose(scores.mean(2), 0, atol=1e-4)
        assert np.allclose(np.square(scores).mean((0, 2)), 1, atol=1e-3)
        assert np.mean(scores[np.arange(600), problem.fold_of].argmax(1) == y) > 0.8
        assert np.allclose(scores[:, 0], other.scores[:, 0], atol=1e-4)
