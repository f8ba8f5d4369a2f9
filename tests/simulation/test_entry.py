import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError, read_labels, simulate_labels
from cll_jax.cli.shared import own_data
from cll_jax.cli.usage import fit_flags
from cll_jax.labels.statements import Origin
from cll_jax.tables import read_table

CLASSES = ["ant", "bee", "cat", "dog"]
Y = np.arange(8000) % 4
X = np.eye(4)[Y] + 0.6 * np.random.default_rng(0).normal(size=(8000, 4))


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
        ({"kind": "rule"}, "Did you mean 'rules'"),
        ({"kind": "rules"}, "so give X"),
        ({"kind": "rules", "X": X}, "y has 4 entries, but X has 8,000"),
        ({"annotators": [0.1]}, "a setting of the kind 'answers', not of 'not'"),
        ({"kind": "answers", "annotators": 3}, "must list each one's share"),
        ({"kind": "candidates", "per_row": 3}, "at most 2"),
        ({"coverage": 0}, "coverage must be"),
        ({"seed": -1}, "seed must be"),
        ({"noise_rate": 1}, "noise_rate must be"),
        ({"per_row": 4}, "1 to 3 labels"),
        ({"transition": np.eye(3)}, "for 3 classes"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate_labels(CLASSES, **arguments)


def test_each_annotator_flips_their_own_share_of_answers_to_random_questions():
    sheet = simulate_labels(Y, kind="answers", annotators=[0.05, 0.5], per_row=2, coverage=0.5)
    assert len(sheet) == 8000 and not sheet.duplicated(["id", "class"]).any()
    is_right = sheet["class"] == Y[sheet["id"].str[4:].astype(int) - 1]
    flipped = (is_right != (sheet["answer"] == "yes")).groupby(sheet["annotator"]).mean()
    assert [is_right.mean(), *flipped] == pytest.approx([0.25, 0.05, 0.5], abs=0.025)


def test_a_weak_models_suggestions_get_reactions_at_the_given_rates():
    log = simulate_labels(Y, kind="suggestions", X=X, accept_rate=0.2, reject_rate=0.6)
    is_right = log["class"] == Y
    assert 0.35 < is_right.mean() < np.mean(X.argmax(1) == Y)
    shares = pd.crosstab(is_right, log["answer"], normalize="index")[["accept", "reject", ""]]
    assert np.allclose(shares, [[0, 0.6, 0.4], [0.2, 0, 0.8]], atol=0.03)


def test_a_rule_is_a_function_of_the_inputs_with_its_coverage_and_reliability():
    twice, y = np.tile(X, (2, 1)), np.tile(Y, 2)
    rules = simulate_labels(y, kind="rules", X=twice, num_rules=5, coverage=0.1, noise_rate=0.25)
    assert (
        rules.shape == (16_000, 5) and rules[:8000].values.tolist() == rules[8000:].values.tolist()
    )
    for _, rule in rules.items():
        votes = [(label, cell) for label, cell in zip(y, rule, strict=True) if cell]
        assert len(votes) == 1600 and len({tuple(cell) for _, cell in votes}) == 1
        assert 0 < np.mean([label in cell for label, cell in votes]) <= 0.25


def test_candidates_miss_the_true_class_at_the_noise_rate():
    sets = simulate_labels(Y, kind="candidates", per_row=2, noise_rate=0.1)
    assert set(map(len, sets)) == {3}
    assert np.mean([y not in s for y, s in zip(Y, sets, strict=True)]) == pytest.approx(
        0.1, abs=0.01
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_printed_command_reads_the_labels_that_python_draws(cli, suffix):
    y = np.array(["a, b", "it's", "c", "d"])[Y[:60]]
    table = pd.DataFrame(X[:60].round(2), columns=[*"wxyz"]).assign(key=range(100, 160))
    table.assign(truth=y).to_csv("data.csv", index=False)
    kinds = ["not", "answers", "suggestions", "rules", "candidates"]
    flags = "--label_column=truth", f"--kind={','.join(kinds)}", "--id_column=key"
    status, out, err = cli("simulate", "data.csv", *flags, f"--out=m, n.{suffix}")
    assert status == 0, err
    values = fit_flags().parse(shlex.split(re.search("cll-jax fit (.*)", out)[1]))
    marked = read_table(values["data"])
    labels = read_labels(marked, classes=sorted(set(y)), **own_data.label_arguments(values))
    assert labels.inputs(marked).columns.tolist() == [*"wxyz"]

    drawn = {kind: simulate_labels(y, kind=kind, X=table, id_column="key") for kind in kinds}
    drawn["not_labels"] = drawn.pop("not")
    expected = read_labels(table, classes=sorted(set(y)), id_column="key", **drawn)
    said, expected_said = (
        sorted(zip(s.row, s.label, s.yes, s.origin, strict=True))
        for s in (labels.statements, expected.statements)
    )
    assert said == expected_said and Origin.RULE in labels.statements.origin


def test_a_simulated_sheet_is_written_again_until_someone_answers_on_it(cli):
    pd.DataFrame({"x": range(8), "y": CLASSES * 2}).to_csv("data.csv", index=False)
    command = "simulate", "data.csv", "--label_column=y", "--kind=answers"
    assert cli(*command)[0] == cli(*command, "--noise_rate=0.1")[0] == 0
    with Path("marked_answers.csv").open("a") as sheet:
        sheet.write("row-1,ant,yes,desk\n")
    assert "holds answers" in cli(*command)[2]
