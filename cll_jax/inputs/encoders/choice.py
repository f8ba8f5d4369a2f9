"""From the parameter `encoder` to one encoder for pictures and one for texts."""

import os
import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed, warn
from cll_jax.inputs.encoders import checkpoints, tfidf
from cll_jax.inputs.encoders.checkpoints import EncoderFiles
from cll_jax.inputs.encoders.pretrained import DEFAULTS, MULTILINGUAL, Item, Pretrained

# Each has `kind`, `embed` and `embed_descriptions`, and describes itself as text.
Encoder: TypeAlias = Pretrained | tfidf.Tfidf
EncoderNames: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None

# The kinds of input that an encoder reads, and what a message calls one item of each.
NOUNS = {"image": "picture", "text": "text"}
# These are the commonest words of English, and of other languages that have few accents.
_ENGLISH = re.compile("the|and|is|are|was|to|of|it|my|you|for|with|this|that|not|have|has")
_FOREIGN = re.compile(
    "el|los|las|que|por|una|mi|der|das|und|ich|ist|nicht|mein|le|les|est|une|pas|je|il|che|di|non|"
    "het|een|niet|ik|van|och|att|jag|ikke|uma|meu|nie|jest|yang|dan|tidak|saya|bir|ve|de"
)
# So large a share of the texts in other languages is worth an encoder that reads them all.
_FOREIGN_SHARE = 0.2


def encoder_names(encoder: EncoderNames) -> list[str]:
    """Lists the names and folders in the parameter, which may have commas between them."""
    if encoder is None:
        return []
    if isinstance(encoder, str) and not os.path.isdir(os.path.expanduser(encoder)):
        return [name.strip() for name in encoder.split(",") if name.strip()]
    names = encoder if isinstance(encoder, list | tuple | np.ndarray | pd.Index) else [encoder]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"encoder must be a model's name or folder, or tfidf; got {encoder!r}.")
    return [str(name) for name in names]


def find_checkpoints(
    names: list[str], kinds: set[str], texts: Sequence[str] = ()
) -> dict[str, EncoderFiles | None]:
    """Finds the model for each kind of input: one of `names`, or else the default.

    The default for text suits the language of `texts`. None stands for TF-IDF, which has no files.
    """
    chosen: dict[str, EncoderFiles | None] = {}
    for name in names:
        checkpoint = None if name.casefold() == tfidf.NAME else checkpoints.locate(name)
        kind = checkpoint.kind if checkpoint else "text"
        if kind not in kinds:
            raise InputError(f"The encoder {name} reads {NOUNS[kind]}s, and none are given.")
        if kind in chosen:
            raise InputError(f"Give one encoder for {NOUNS[kind]}s, not {listed(names)}.")
        chosen[kind] = checkpoint
    for kind in sorted(kinds - chosen.keys()):
        if kind == "text" and not checkpoints.is_installed():
            warn(f"Texts are read by TF-IDF. For a pretrained encoder, {checkpoints.INSTALL}.")
            chosen[kind] = None
        else:
            is_foreign = kind == "text" and _are_foreign(texts)
            chosen[kind] = checkpoints.locate(MULTILINGUAL if is_foreign else DEFAULTS[kind])
    return chosen


def _are_foreign(texts: Sequence[str]) -> bool:
    def is_foreign(words: list[str]) -> bool:
        foreign = [word for word in words if not word.isascii() or _FOREIGN.fullmatch(word)]
        return len(foreign) > len(list(filter(_ENGLISH.fullmatch, words)))

    split = [words for text in texts if (words := re.findall(r"[^\W\d_]+", text.lower()))]
    return sum(map(is_foreign, split)) > _FOREIGN_SHARE * len(split)


def fit_encoder(checkpoint: EncoderFiles | None, sample: Sequence[Item], column: str) -> Encoder:
    """Makes the encoder for a column's training items, from a result of `find_checkpoints`."""
    if checkpoint is None:
        return tfidf.Tfidf.fit([str(text) for text in sample], column)
    if checkpoint.kind == "text":
        encoder = Pretrained.for_texts(checkpoint)
    else:
        pictures = [item for item in sample if not isinstance(item, str)]
        encoder = Pretrained.for_pictures(checkpoint, pictures)
    return encoder.at(encoder.best_precision(sample))
