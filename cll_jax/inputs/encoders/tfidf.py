"""Texts as vectors without a pretrained model: TF-IDF, reduced by a truncated SVD."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from cll_jax._base.errors import InputError
from cll_jax._base.progress import Progress

NAME = "tfidf"
_MOST_TERMS, _MOST_TEXTS, _COMPONENTS = 20_000, 100_000, 256
# In scripts without spaces, each pair of neighbouring characters stands for a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# \w leaves out accents that combine and the vowel signs of India's scripts.
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")
_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")


@dataclasses.dataclass(frozen=True, eq=False)
class Tfidf:
    """V `terms`, their [V] `idf`, and a [V, width] `projection` in float16, to keep files small."""

    terms: tuple[str, ...]
    idf: np.ndarray
    projection: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[str], column: str) -> "Tfidf":
        sample = texts[:: len(texts) // _MOST_TEXTS + 1]
        # A word of one text alone says nothing about any other.
        counter = CountVectorizer(analyzer=_terms, min_df=2, max_features=_MOST_TERMS)
        try:
            counts = sparse.csr_array(counter.fit_transform(sample))
        except ValueError:
            raise InputError(
                f"No word occurs in two texts of column {column!r}, so TF-IDF learns nothing."
            ) from None
        idf = (1 + np.log((1 + len(sample)) / (1 + (counts > 0).sum(0)))).astype(np.float32)
        rank = min(_COMPONENTS, *counts.shape)
        axes = randomized_svd(_weighted(counts, idf), rank, n_iter=3, random_state=0)[2]
        terms = tuple(counter.get_feature_names_out())
        return cls(terms, idf, np.ascontiguousarray(axes.T, np.float16))

    def __str__(self) -> str:
        return f"TF-IDF of {len(self.terms):,} words"

    def embed(self, texts: Sequence[str], on_progress: Progress) -> np.ndarray:
        """[n, width] unit vectors, or 0 for a text with no known word."""
        counts = CountVectorizer(analyzer=_terms, vocabulary=self.terms).transform(texts)
        return normalize(_weighted(counts, self.idf) @ self.projection.astype(np.float32))


def _terms(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(folded) + _PAIR.findall(folded)


def _weighted(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    weights = sparse.csr_array(counts, dtype=np.float32)
    weights.data = (1 + np.log(weights.data)) * idf[weights.indices]
    return normalize(weights)
