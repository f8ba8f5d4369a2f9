"""`fit` at the limits on size needs the memory of the table that it has read."""

import gc
import weakref
from pathlib import Path

import pandas as pd
import pytest

import cll_jax
from cll_jax import InputError
from cll_jax._base import limits
from cll_jax.classifier import estimator
from cll_jax.inputs import frames

TABLE = "size,colour,not\n" + "1.5,red car,a\n2.5,blue car,b\n" * 10


def test_the_command_frees_the_table_before_it_trains(cli, monkeypatch):
    tables, fit_column = [], frames.fit_column

    def watch(cells, *arguments):
        tables.append(weakref.ref(cells.array._pa_array))
        return fit_column(cells, *arguments)

    def learn(*arguments):
        gc.collect()
        raise InputError(f"{sum(table() is not None for table in tables)} of {len(tables)} held")

    monkeypatch.setattr(frames, "fit_column", watch)
    monkeypatch.setattr(estimator, "learn", learn)
    Path("data.csv").write_text(TABLE)
    assert "0 of 2 held" in cli("fit", "data.csv", "--not_column=not")[2]


def test_too_many_texts_are_refused(monkeypatch):
    """Three words give each of two columns of 20 rows a vector of length 3."""
    monkeypatch.setitem(limits.LIMITS, "embedded numbers (rows × width)", 119)
    texts = ["red car", "blue car"] * 10
    classifier = cll_jax.ComplementaryClassifier(text_column=["a", "b"], encoder="tfidf")
    with pytest.raises(InputError, match=r"has 120 embedded numbers .* the limit is 119"):
        classifier.fit(pd.DataFrame({"a": texts, "b": texts}), [0, 1] * 10)
