"""The first guess from what the classes are called, through TF-IDF."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from cll_jax._base.notices import InputWarning
from cll_jax.inputs import embedded
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.inputs.stored import describe_preprocessor, rebuild_preprocessor

NAMES = ["card_refund", "AppCrash", "a quote, please"]
SUBJECTS = ["my card", "my app", "my quote", "a refund", "a crash", "quote please"] * 2
BODIES = ["refund my card", "the app will crash", "a quote, please"] * 4


def guess(columns, names=NAMES):
    kinds = ColumnKinds(text_column=[name for name in columns if name != "hour"])
    preprocessor, inputs = fit_preprocessor(pd.DataFrame(columns), kinds, encoder="tfidf")
    return preprocessor.first_guess(inputs, names)


def test_the_guess_is_the_cosine_of_centred_rows_and_centred_names():
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    texts = [*SUBJECTS, "card", "card", "app", "app"]  # These give the rows full rank.
    rows = words.fit_transform(texts).toarray()
    names = words.transform(["card refund", "app crash", "a quote please"]).toarray()
    expected = cosine_similarity(rows - rows.mean(0), names - names.mean(0))
    found = guess({"subject": texts})
    assert found.dtype == np.float32
    assert np.allclose(found, expected, atol=2e-3)
    assert found[:12].argmax(1).tolist() == [0, 1, 2] * 4


def test_columns_are_averaged_over_those_that_a_row_fills(monkeypatch):
    monkeypatch.setattr(embedded, "_BATCH_ROWS", 5)
    bodies = [None, *BODIES[1:]]
    with pytest.warns(InputWarning, match="is empty in 1 row"):
        together = guess({"subject": SUBJECTS, "hour": np.linspace(0.5, 9, 12), "body": bodies})
        body = guess({"body": bodies})
    subject = guess({"subject": SUBJECTS})
    assert not body[0].any()
    assert np.allclose(together[0], subject[0], atol=1e-6)
    assert np.allclose(together[1:], (subject + body)[1:] / 2, atol=1e-6)


def test_a_column_that_knows_none_of_the_names_is_passed_over():
    towns = ["in Leeds", "in York"] * 6
    assert np.array_equal(guess({"town": towns, "body": BODIES}), guess({"body": BODIES}))


@pytest.mark.parametrize("names", [["0", "1", "2"], ["card", "Card"], ["", "\ud83d"]])
def test_names_that_the_encoder_cannot_tell_apart_give_no_guess(names):
    assert guess({"body": BODIES}, names) is None


@pytest.mark.parametrize("x", [np.eye(3), np.ones((3, 4, 4, 1)), pd.DataFrame({"a": [0.5, 2, 9]})])
def test_inputs_without_an_encoder_give_no_guess(x):
    preprocessor, inputs = fit_preprocessor(x)
    assert preprocessor.first_guess(inputs, NAMES) is None


def test_a_stored_preprocessor_guesses_the_same_for_new_rows():
    preprocessor, inputs = fit_preprocessor(pd.Series(BODIES), encoder="tfidf")
    rebuilt = rebuild_preprocessor(*describe_preprocessor(preprocessor))
    again = rebuilt.first_guess(rebuilt.transform(pd.Series(BODIES[1:2])), NAMES)
    assert np.allclose(again, preprocessor.first_guess(inputs, NAMES)[1:2], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lost_or_stolen_card", "lost or stolen card"),
        (" billing.late-fee ", "billing late fee"),
        ("PlayMusic", "Play Music"),
        ("iPhone", "iPhone"),
        ("Sci/Tech", "Sci/Tech"),
        ("an e-mail about PayPal.", "an e-mail about PayPal."),
    ],
)
def test_identifiers_are_spelled_out_and_phrases_are_not(name, words):
    assert embedded.in_words(name) == words
