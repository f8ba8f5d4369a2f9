import jax
import numpy as np
from scipy import stats

from cll_jax.auto.features import skew


def test_a_skewed_column_becomes_its_ranks_and_the_others_stay():
    generator = np.random.default_rng(0)
    normal = generator.normal(size=2000)
    with_tails = [np.exp(2 * normal), np.where(normal > 1, np.exp(normal), 0)]
    rarely_lit = (normal > 1.5) * generator.integers(16, size=2000)
    x = np.float32(np.stack([*with_tails, normal, normal > 2, rarely_lit, 0 * normal], 1))
    ranked = np.asarray(skew.to_ranks(x, *skew.fit_ranks(x, least_skew=1.5)))
    for column in (0, 1):
        assert np.corrcoef(ranked[:, column], stats.rankdata(x[:, column]))[0, 1] > 0.99
    assert np.allclose(ranked.mean(0), x.mean(0), atol=1e-3)
    assert np.allclose(ranked.std(0), x.std(0), rtol=1e-3)
    assert np.array_equal(ranked[:, 2:], x[:, 2:])


def test_numpy_and_jax_give_the_same_ranks_also_beyond_the_knots():
    normal = np.random.default_rng(0).normal(size=(600, 3))
    x = np.float32([np.exp(2 * normal[:, 0]), np.exp(normal[:, 1]).round(), normal[:, 2]]).T
    fitted, new = skew.fit_ranks(x[:300], least_skew=1.5), np.vstack([x, -x, 2 * x])
    ranked = skew.to_ranks(new, *fitted)
    assert isinstance(ranked, np.ndarray) and ranked.dtype == np.float32
    assert np.allclose(ranked, jax.jit(skew.to_ranks)(new, *fitted), atol=1e-4)
