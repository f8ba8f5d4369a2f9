import numpy as np
import pytest

from cll_jax._base.notices import InputWarning
from cll_jax.inputs.encoders.pretrained import Cache

VECTORS = np.float32([[1, 2], [3, 1e-30]])


def test_vectors_come_back_exactly_and_only_for_their_recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path))
    Cache("one").add([b"a", b"b"], VECTORS)
    found = Cache("one").find([b"b", b"c"])
    assert (list(found), found[b"b"].tolist()) == ([b"b"], VECTORS[1].tolist())
    assert Cache("other").find([b"a"]) == {}


@pytest.mark.parametrize("obstacle", ["embeddings", "embeddings/one.sqlite"])
def test_a_cache_that_is_damaged_or_cannot_be_written_only_warns(tmp_path, monkeypatch, obstacle):
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path))
    (tmp_path / obstacle).parent.mkdir(exist_ok=True)
    (tmp_path / obstacle).write_text("something else" * 20)
    cache = Cache("one")
    with pytest.warns(InputWarning, match="Cannot use the cache") as caught:
        cache.add([b"a", b"b"], VECTORS)
        assert cache.find([b"a"]) == {}
    assert len(caught) == 1
