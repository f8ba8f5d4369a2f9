import numpy as np

from cll_jax.auto.label_models.contract import SourceRates
from cll_jax.auto.noise import LabelNoise
from cll_jax.labels.statements import Labels, Origin, Statements

UNIFORM = (1 - np.eye(3)) / 2
NOISE = LabelNoise(
    (
        SourceRates("careful", "answers", 9, {"miss": 0.1, "false_yes": 0.05}, 0.85),
        SourceRates("hasty", "answers", 9, {"miss": 0.3, "false_yes": 0.15}, 0.55),
        SourceRates("spammer", "answers", 9, {"miss": 0.5, "false_yes": 0.5}, 0.0),
    ),
    0.7 * UNIFORM + 0.1,
)


def posterior(p, *said, sources=("careful", "hasty", "spammer", "new")):
    """Each statement is (class, yes, source, origin), about one row."""
    statements = Statements(np.zeros(len(said), int), *map(np.array, zip(*said, strict=True)))
    labels = Labels(np.arange(3), statements, np.ones(1), sources=sources)
    return NOISE.posterior(np.log([p]), labels)[0]


def proportional(values, expected):
    # The floor on the noise moves each chance by up to 0.01.
    return np.allclose(values, np.divide(expected, np.sum(expected)), atol=0.012)


def test_each_annotator_counts_as_fitted_and_a_new_one_as_the_median():
    even = [1 / 3] * 3
    assert proportional(posterior(even, (0, True, 0, Origin.ASKED)), [0.9, 0.05, 0.05])
    assert proportional(posterior(even, (0, True, 2, Origin.ASKED)), even)
    assert proportional(posterior(even, (0, False, 3, Origin.CHOSEN)), [0.3, 0.85, 0.85])


def test_a_second_opinion_counts_and_a_repeat_does_not():
    even, yes = [1 / 3] * 3, (0, True, 1, Origin.ASKED)
    assert np.allclose(posterior(even, yes, yes, yes), posterior(even, yes))
    both = posterior(even, yes, (0, True, 3, Origin.ASKED))
    assert proportional(both, np.square([0.7, 0.15, 0.15]))


def test_a_strong_prediction_overrules_a_label_unless_the_user_vouches_for_it():
    sure = [0.999, 0.0005, 0.0005]
    assert posterior(sure, (0, False, 0, Origin.GIVEN)).argmax() == 0
    assert posterior(sure, (1, True, 0, Origin.GIVEN)).argmax() == 0
    assert posterior([0.6, 0.3, 0.1], (1, True, 0, Origin.GIVEN)).argmax() == 1
    assert posterior(sure, (1, True, 0, Origin.CERTAIN)).tolist() == [0, 1, 0]
