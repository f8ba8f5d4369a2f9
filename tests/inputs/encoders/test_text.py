"""Text through TF-IDF, as the core install has it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import cll_jax
from cll_jax import InputError
from cll_jax._base.notices import InputWarning, quietly
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.encoders import checkpoints
from cll_jax.inputs.encoders.tfidf import Tfidf
from cll_jax.inputs.preprocessing import fit_preprocessor

QUICK = {"method": "forward", "model": "linear", "epochs": 30, "learning_rate": 0.05, "folds": 2}
WORDS = {
    "billing": ["invoice", "refund", "charge", "card", "paid"],
    "bug": ["crash", "error", "freeze", "broken", "blank"],
    "sales": ["quote", "discount", "demo", "licence", "seats"],
}
NEW = [
    "I paid the invoice by card: REFUND, please!",
    "error, crash, then blank and broken",
    "a quote with a discount on licence seats?",
]


@pytest.fixture(scope="module")
def tickets():
    rng, classes = np.random.default_rng(0), list(WORDS)
    return pd.DataFrame(
        {
            "text": " ".join(["about the", *rng.choice(WORDS[classes[row % 3]], 4)]),
            "hour": rng.uniform(0, 24),
            "not": classes[(row + rng.integers(1, 3)) % 3],
        }
        for row in range(120)
    )


@pytest.fixture
def core_only(monkeypatch):
    monkeypatch.setattr(checkpoints, "is_installed", lambda: False)


def test_at_full_rank_the_similarities_are_scikit_learns(tickets):
    texts = tickets.text.tolist()
    ours = Tfidf.fit(texts, "text").embed(texts, quietly)
    theirs = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(texts).toarray()
    assert np.allclose(ours @ ours.T, theirs @ theirs.T, atol=2e-3)


def test_words_in_other_scripts():
    found = Tfidf.fit(["返金して हिन्दी Café", "返金 हिन्दी CAFE\u0301"], "text")
    assert set(found.terms) == {"返金", "हिन्दी", "café"}


def test_the_blocks_are_columns_and_then_embeddings_scaled_as_a_whole(tickets):
    x = tickets[["text", "hour"]].assign(title=tickets.text.str[:16])
    x.loc[5, "text"] = None
    kinds = ColumnKinds(text_column=["Text", "title"])
    with pytest.warns(InputWarning, match="'text' is empty in 1 row, first in row 5"):
        preprocessor, rows = fit_preprocessor(x, kinds, encoder="tfidf")
        again = preprocessor.transform(x[["title", "hour", "text"]])
    assert [kind for kind, _ in rows.blocks] == ["columns", "embedding", "embedding"]
    inputs = rows[np.arange(120)]
    assert np.array_equal(inputs, again[np.arange(120)])
    assert np.corrcoef(inputs[:, 0], x.hour)[0, 1] > 0.999
    block = inputs[:, 1 : 1 + rows.blocks[1][1]]
    assert not block[5].any()
    assert np.abs(block.mean(0)).max() < 1e-4
    variances = np.delete(block, 5, 0).var(0)
    assert variances.mean() == pytest.approx(1, abs=1e-4)
    assert variances.max() > 5 * variances.min()


def test_a_list_of_texts_without_the_extra(tickets, core_only, tmp_path):
    with pytest.warns(InputWarning, match=r"TF-IDF.*pip install 'cll-jax\[encoders\]'"):
        clf = cll_jax.ComplementaryClassifier(**QUICK).fit(tickets.text.tolist(), tickets["not"])
    clf.save(tmp_path / "m.cll")
    loaded = cll_jax.load(tmp_path / "m.cll")
    assert loaded.predict(NEW).tolist() == list(WORDS)
    assert np.array_equal(loaded.predict_proba(pd.DataFrame({"text": NEW})), clf.predict_proba(NEW))
    assert np.isfinite(loaded.predict_proba(["unheard-of words \ud83d"])).all()


def test_the_commands_find_a_text_column_and_read_it(cli, tickets):
    tickets.to_csv("tickets.csv", index=False)
    pd.DataFrame({"hour": 9, "text": NEW}).to_csv("new.csv", index=False)
    fit = ("fit", "tickets.csv", "--not_column=not", *(f"--{k}={v}" for k, v in QUICK.items()))
    assert "TF-IDF of 17 words" in cli(*fit, "--ignore=hour", "--encoder=tfidf")[1]
    assert "cannot be an input and also" in cli(*fit, "--text_column=not")[2]
    assert "TF-IDF of 17 words" in cli(*fit, "--text_column=text", "--encoder=tfidf")[1]
    assert cli("predict", "model.cll", "new.csv")[0] == 0
    assert pd.read_csv("predictions.csv").prediction.tolist() == list(WORDS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image_column": "text"}, r"dinov2-small needs PyTorch.*cll-jax\[encoders\]"),
        ({"text_column": "text", "encoder": "some/model"}, "some/model needs PyTorch"),
        ({"text_column": "txet"}, "no column 'txet'. Did you mean 'text'"),
        ({"encoder": "tfidf", "ignore": "text"}, "Say what the encoder reads"),
        ({"image_column": "text", "encoder": "tfidf"}, "reads texts, and none are given"),
        ({"text_column": "text", "image_column": "text"}, "named twice"),
        ({"text_column": "text", "encoder": ["tfidf", "tfidf"]}, "Give one encoder for texts"),
        ({"text_column": "text", "encoder": 3}, "encoder must be"),
        ({"text_column": "code", "encoder": "tfidf"}, "No word occurs in two texts"),
        ({"text_column": "blank", "encoder": "tfidf"}, "'blank' is empty, so it has no texts"),
    ],
)
@pytest.mark.filterwarnings("ignore::cll_jax._base.notices.InputWarning")
def test_bad_settings_name_their_cause(tickets, core_only, settings, message):
    x = tickets[["text"]].assign(code=[f"c{row}" for row in range(120)], blank="")
    with pytest.raises(InputError, match=message):
        cll_jax.ComplementaryClassifier(**settings).fit(x, tickets["not"])


def test_a_format_2_file_predicts_as_the_manual_says():
    """The file was written from `tickets`. Never regenerate it: later releases have to open it."""
    path = Path(__file__).parents[2] / "files" / "format-2.cll"
    arrays = np.load(path)
    inputs = json.loads(arrays["model.json"])["inputs"]
    (_, hour), (text,) = inputs["columns"], inputs["embeddings"]
    counts = {"refund": 2, "card": 1}
    weights = np.array([1 + np.log(counts[t]) if t in counts else 0 for t in text["terms"]])
    vector = (weights * arrays["embeddings/0/idf"]) @ arrays["embeddings/0/projection"]
    block = (vector / np.linalg.norm(vector) - arrays["embeddings/0/centre"]) / text["spread"]
    x = np.append((9 - hour["centre"]) / hour["spread"], block)
    layer = {name: arrays[f"weights/params/Dense_0/{name}"] for name in ("kernel", "bias")}
    scores = np.exp(layer["kernel"] @ x + layer["bias"] + arrays["offsets"])
    row = pd.DataFrame({"text": ["Refund my card: refund!"], "hour": [9]})
    found = cll_jax.load(path).predict_proba(row)[0]
    assert found.argmax() == 0
    assert np.allclose(np.log(found), np.log(scores / scores.sum()), atol=1e-3)
