"""ONNX Runtime against JAX, on the layers that people put in their own networks."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

from cll_jax import InputError
from cll_jax.exporting.translation import to_onnx

LAYERS = {
    "attention": lambda x: nn.SelfAttention(2)(nn.LayerNorm()(x.reshape(2, -1, 4))),
    "activations": lambda x: sum(f(x) for f in (nn.gelu, nn.elu, nn.silu, nn.softplus, nn.relu6)),
    "exact gelu": lambda x: nn.gelu(x, approximate=False) ** 3 + nn.leaky_relu(x) / (2 + x**2),
    "softmax": lambda x: nn.log_softmax(nn.glu(x)) + jax.nn.logsumexp(x, -1, keepdims=True),
    "convolution": lambda x: nn.Conv(6, (3, 2), 2, kernel_dilation=2, feature_group_count=2)(x),
    "pooling": lambda x: nn.avg_pool(
        nn.max_pool(x, (3, 3), (2, 2), "SAME"), (2, 2), padding="SAME"
    ),
    "group norm": lambda x: nn.GroupNorm(2)(
        jnp.pad(x[:, ::-1, 1::2], ((0, 0), (1, 0), (0, 2), (0, 0)))
    ),
    "recurrence": lambda x: nn.RNN(nn.GRUCell(3), reverse=True)(x.reshape(2, 6, -1)),
    "embedding": lambda x: nn.Embed(2, 3)((x > 0).astype(int)),
    "resizing": lambda x: jax.image.resize(x, (2, 4, 9, 4), "linear"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_graph_gives_what_jax_does(name):
    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            return LAYERS[name](x)

    x = np.random.default_rng(0).normal(size=(2, 6, 5, 4)).astype(np.float32)
    with jax.numpy_rank_promotion("allow"):
        wanted, variables = Network().init_with_output(jax.random.key(0), jnp.asarray(x))
        graph = to_onnx(lambda x: Network().apply(variables, x), x.shape)
    (found,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"inputs": x})
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_an_operation_that_is_not_covered_is_named():
    with pytest.raises(InputError, match="The model uses sort, which cannot be exported"):
        to_onnx(jnp.sort, (2, 3))
