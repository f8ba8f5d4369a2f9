"""Times the pretrained encoders in both precisions, and compares their vectors."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from unittest import mock

import numpy as np
from sklearn.metrics.pairwise import paired_cosine_distances

from cll_jax._base.notices import quietly
from cll_jax.cli.main import guarded
from cll_jax.inputs.encoders.checkpoints import locate
from cll_jax.inputs.encoders.devices import BFLOAT16, PRECISIONS
from cll_jax.inputs.encoders.pictures import array_pictures
from cll_jax.inputs.encoders.pretrained import DEFAULTS, Item, Pretrained
from experiments.data import Data
from experiments.tables import markdown
from experiments.trials import new_flags

HEADER = ["input", "items", "float32", "bfloat16", "ratio", "mean cosine", "least", "least, alone"]
_SIGLIP = "google/siglip-base-patch16-224"
_ALONE = 8


def cases(data: Data) -> Iterator[tuple[str, Pretrained, Sequence[Item]]]:
    images = data.images("cifar10").x_train[:256]
    small = array_pictures(images, 0, 255)
    large = array_pictures(images[:32].repeat(7, 1).repeat(7, 2), 0, 255)
    default = locate(DEFAULTS["image"])
    yield "a picture at 98 pixels", Pretrained.for_pictures(default, small), small
    yield "a picture at 224 pixels", Pretrained.for_pictures(default, large), large
    yield f"the same by `{_SIGLIP}`", Pretrained.for_pictures(locate(_SIGLIP), large), large[:16]
    texts = data.news().x_train.text[:256].tolist()
    yield "an AG News text", Pretrained.for_texts(locate(DEFAULTS["text"])), texts


def embed_anew(encoder: Pretrained, items: Sequence[Item]) -> tuple[np.ndarray, float]:
    """The vectors from an empty cache, and the processor's seconds for each."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, CLL_JAX_CACHE=cache):
        start = time.process_time()
        return encoder.embed(items, quietly), (time.process_time() - start) / len(items)


def compare(encoder: Pretrained, items: Sequence[Item]) -> list[str]:
    """A row of the table, but for its name."""
    embed_anew(encoder, items[:1])  # This loads the weights.
    alone = np.vstack([embed_anew(encoder.at(BFLOAT16), [item])[0] for item in items[:_ALONE]])
    (exact, slow), (rounded, fast) = (embed_anew(encoder.at(each), items) for each in PRECISIONS)
    to_exact, to_alone = _cosines(rounded, exact), _cosines(rounded[:_ALONE], alone)
    return [
        str(len(items)),
        *(f"{1000 * seconds:.0f} ms" for seconds in (slow, fast)),
        f"{slow / fast:.1f}",
        *(f"{cosine:.5f}" for cosine in (to_exact.mean(), to_exact.min(), to_alone.min())),
    ]


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 1 - paired_cosine_distances(first, second)


def main(arguments: Sequence[str]) -> None:
    measured = cases(Data(new_flags("encoder_speed", __doc__).parse(arguments)["data_dir"]))
    print(markdown(HEADER, ([name, *compare(encoder, items)] for name, encoder, items in measured)))


if __name__ == "__main__":
    sys.exit(guarded(main, None))
