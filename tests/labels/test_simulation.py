import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError
from cll_jax.labels.simulation import simulate_labels

CLASSES = ["ant", "bee", "cat", "dog"]


def test_labels_follow_the_noisy_matrix():
    y = np.arange(30_000) % 3
    clean = np.array([[0, 0.9, 0.1], [0.5, 0, 0.5], [1, 0, 0]])
    labels = np.ravel(simulate_labels(y, transition=clean, noise_rate=0.2))
    # Noise keeps a label with chance 0.8, and turns it into each other one with chance 0.1.
    expected = 0.8 * clean + 0.1 * (1 - clean)
    assert np.abs(pd.crosstab(y, labels, normalize="index").to_numpy() - expected).max() < 0.015


def test_a_seed_gives_the_labels_of_the_first_release():
    labels = simulate_labels(CLASSES * 2, transition="random", noise_rate=0.3, per_row=2, seed=5)
    released = "cat|dog cat|dog bee|dog ant|bee cat|dog cat|dog ant|bee ant|bee"
    assert " ".join("|".join(row) for row in labels) == released


def test_the_command_writes_the_labels_of_the_function(cli):
    y = [*CLASSES, None, *CLASSES]
    pd.DataFrame({"x": range(9), "kind": y}).to_csv("data.csv", index=False)
    assert cli("simulate", "data.csv", "--label_column=kind", "--per_row=2", "--seed=3")[0] == 0
    written = pd.read_csv("marked.csv", keep_default_na=False)
    assert list(written.columns) == ["x", "not"]
    assert list(written["not"]) == ["|".join(row) for row in simulate_labels(y, per_row=2, seed=3)]
    assert written["not"][4] == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "seed must be"),
        ({"noise_rate": 1}, "noise_rate must be"),
        ({"per_row": 4}, "1 to 3 labels"),
        ({"transition": np.eye(3)}, "for 3 classes"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate_labels(CLASSES, **arguments)
