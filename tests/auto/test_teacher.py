import dataclasses

import numpy as np
import pytest

from cll_jax._base.notices import quietly
from cll_jax.auto.blend import BlendPrior, fit_blend
from cll_jax.auto.candidates import CANDIDATES, Candidate
from cll_jax.auto.problem import Proposal, standardised
from cll_jax.auto.recipe import teach
from cll_jax.auto.tuning import TUNING

UNIFORM = (1 - np.eye(4)) / 3


def test_a_new_candidate_is_weighed_and_gets_the_blend_of_the_stages_before(pose, draw_labels):
    y = np.arange(1000) % 4
    problem = pose(np.random.default_rng(0).normal(size=(1000, 8)), draw_labels(y, UNIFORM))
    offered = []

    def oracle(problem, earlier, on_progress):
        offered.extend(proposal.description for proposal in earlier.proposals)
        yield Proposal(
            "oracle", standardised(np.tile(np.float32(np.eye(4)[y, None]), (1, 6, 1))), 1
        )

    blend = teach(problem, [Candidate("oracle", 9, oracle), *CANDIDATES], quietly)
    assert offered == [proposal.description for proposal in blend.proposals[:-1]]
    assert blend.shares()[-1][1] > 0.8
    assert np.mean(blend.probabilities()[:, -1].argmax(1) == y) == 1


def test_an_ablation_is_one_replace(pose, draw_labels, blobs):
    tuning = dataclasses.replace(TUNING, vote_weight=0, tree_weight=0, relevant_weight=0)
    problem = pose(blobs["x_train"], draw_labels(blobs["y_train"], UNIFORM), tuning)
    blend = teach(problem, CANDIDATES, quietly)
    assert {proposal.description for proposal in blend.proposals} == {"the labels of similar rows"}
    assert np.mean(blend.probabilities()[:, -1].argmax(1) == blobs["y_train"]) > 0.99


def test_the_blend_does_not_depend_on_the_order_of_the_rows(pose, draw_labels):
    # The first 5,000 rows are of one class, whose scores are much weaker than the others'.
    generator, y = np.random.default_rng(0), np.repeat(range(4), [5000, 300, 300, 300])
    scores = standardised(
        np.float32(np.eye(4)[y, None] + 0.2 * generator.normal(size=(5900, 3, 4)))
    )
    labels, fold_of = draw_labels(y, 0.5 * UNIFORM + 0.125), np.arange(5900) % 2
    models = pose(np.eye(8), labels.select(np.arange(8))).label_models
    beliefs = BlendPrior(models, np.full((3, 4), 0.25), 10.0, 0.6)
    in_order, shuffled = (
        fit_blend(
            [Proposal("", scores[rows], 1)], labels.select(rows), fold_of[rows], beliefs, TUNING
        )
        for rows in (np.arange(5900), generator.permutation(5900))
    )
    assert in_order.weights == pytest.approx(shuffled.weights, rel=0.01)
