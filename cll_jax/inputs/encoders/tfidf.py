"""Texts as vectors without a pretrained model: TF-IDF, reduced by a truncated SVD.

Only fitting needs scikit-learn, which takes a second to import and which an exported model lacks.
"""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, quietly
from cll_jax.inputs.scaling import truncated_svd
from cll_jax.tables.names import UNSPACED

NAME = "tfidf"
_MAX_TERMS = 20_000
_SAMPLE_TEXTS = 100_000
# Model files before format 5 find their words so. It cuts up those of some scripts.
_FIRST_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_FIRST_WORD = rf"(?:[^\W{_FIRST_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+"


@dataclasses.dataclass(frozen=True, eq=False)
class Tfidf:
    """An encoder in which a word that occurs c times weighs (1 + log c)·idf.

    Attributes:
        terms: the V words that it knows.
        idf: their [V] inverse document frequencies.
        projection: [V, width], in float16 to keep model files small.
        any_script: whether words are kept whole in every script.
    """

    terms: tuple[str, ...]
    idf: np.ndarray
    projection: np.ndarray
    any_script: bool = True

    kind: ClassVar[str] = "text"

    @classmethod
    def fit(cls, texts: Sequence[str], column: str) -> "Tfidf":
        from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

        sample = texts[:: len(texts) // _SAMPLE_TEXTS + 1]
        # A word that only one text has says nothing about any other text.
        counter = CountVectorizer(analyzer=_terms, min_df=2, max_features=_MAX_TERMS)
        try:
            counts = counter.fit_transform(sample)
        except ValueError:
            raise InputError(
                f"No word occurs in two texts of column {column!r}, so TF-IDF learns nothing."
            ) from None
        weigher = TfidfTransformer(sublinear_tf=True)
        _, axes = truncated_svd(weigher.fit_transform(counts.astype(np.float32)))
        idf = weigher.idf_.astype(np.float32)
        return cls(tuple(counter.get_feature_names_out()), idf, axes.astype(np.float16, order="C"))

    def __str__(self) -> str:
        return f"TF-IDF of {len(self.terms):,} words"

    def embed(self, texts: Sequence[object], on_progress: OnProgress) -> np.ndarray:
        """Returns [n, width] vectors of length 1, or 0 for a text with no known word."""
        places, word_vectors = self._words
        vectors = np.zeros((len(texts), word_vectors.shape[1]), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            words = _terms(str(text), self.any_script)
            if counts := collections.Counter(places[word] for word in words if word in places):
                weights = 1 + np.log(np.fromiter(counts.values(), np.float32))
                vector[:] = weights @ word_vectors[list(counts)]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.divide(vectors, lengths, out=vectors, where=lengths > 0)

    @functools.cached_property
    def _words(self) -> tuple[dict[str, int], np.ndarray]:
        """Each word's place, and the [V, width] vectors of one occurrence."""
        places = {term: place for place, term in enumerate(self.terms)}
        return places, self.idf[:, None].astype(np.float32) * self.projection

    def embed_descriptions(self, texts: Sequence[str]) -> np.ndarray:
        """Returns [K, width] vectors for what the classes are called."""
        return self.embed(texts, quietly)


def _terms(text: str, any_script: bool = True) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return [term for pattern in _patterns(any_script) for term in pattern.findall(folded)]


@functools.cache
def _patterns(any_script: bool) -> list[re.Pattern[str]]:
    """In a script without spaces, each pair of characters is a word, as is a lone one."""
    if not any_script:
        return [re.compile(_FIRST_WORD), re.compile(rf"(?=([{_FIRST_UNSPACED}]{{2}}))")]
    # \w leaves out the accents and vowel signs that combine, and the joiners of Persian and
    # Sinhala.
    signs = "".join(c for c in map(chr, range(0x1F000)) if unicodedata.category(c)[0] == "M")
    unspaced = f"[{UNSPACED}]"
    word = rf"(?!{unspaced})\w(?:(?!{unspaced})[\w{signs}\u200c\u200d])*"
    alone = rf"(?<!{unspaced}){unspaced}(?!{unspaced})"
    return list(map(re.compile, (word, rf"(?=({unspaced}{{2}}))", alone)))
