"""The deep student's network. A model file holds only its fields and weights: never change it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view

from cll_jax.models.layers import Dense, batch_norm, conv
from cll_jax.models.pooling import max_pool

# The first layer keeps at most this many principal components of the patches of this side.
_COMPONENTS, _PATCH = 32, 4
# It is added to each component's variance, as a share of the pixels', so that noise stays small.
_DAMPING = 0.008


class ConvNet(nn.Module):
    """Whitened patches, blocks of convolutions with batch norm, and the mean over the image.

    Attributes:
        rows, columns: every image is first resized to these.
        channels: those of the first layer. Each of two blocks doubles them and halves the sides.
        mirror: whether a prediction is the mean of an image's logits and its mirror image's.
    """

    num_classes: int
    rows: int
    columns: int
    channels: int
    mirror: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        def activated(x: jax.Array) -> jax.Array:
            return nn.relu(batch_norm(x, train))

        x = resized(x, self.rows, self.columns)
        both_ways = self.mirror and not train
        if both_ways:
            x = jnp.concatenate([x, x[:, :, ::-1]])
        # Pooling comes before batch norm, which then has a quarter of the values to work on.
        x = activated(max_pool(conv(self._whitened(x), self.channels, size=1), 2, 2))
        for _ in range(2):
            x = activated(max_pool(conv(x, 2 * x.shape[-1]), 2, 2))
            x = activated(conv(x, x.shape[-1]))
        x += activated(conv(x, x.shape[-1]))
        logits = Dense(self.num_classes)(x.mean((1, 2)))
        return logits.reshape(2, -1, self.num_classes).mean(0) if both_ways else logits

    def _whitened(self, x: jax.Array) -> jax.Array:
        """The collection "fixed" holds the result of `whitening`."""
        components = min(_COMPONENTS, _PATCH**2 * x.shape[-1])
        shape = _PATCH, _PATCH, x.shape[-1], components
        filters = self.variable("fixed", "filters", jnp.zeros, shape).value
        centre = self.variable("fixed", "centre", jnp.zeros, (1, 1, 1, x.shape[-1])).value
        return lax.conv_general_dilated(
            x - centre, filters, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )


def resized(images: jax.Array, rows: int, columns: int) -> jax.Array:
    """[n, rows, columns, channels]. Images of that size stay as they are."""
    return jax.image.resize(images, (len(images), rows, columns, images.shape[3]), "linear")


def whitening(images: np.ndarray) -> dict[str, np.ndarray]:
    """The first layer, under which these images' patches have components of about variance 1."""
    channels, centre = images.shape[3], images.mean((0, 1, 2), np.float64, keepdims=True)
    windows = sliding_window_view(images - centre, (_PATCH, _PATCH), (1, 2))[:, ::_PATCH, ::_PATCH]
    patches = np.moveaxis(windows, 3, -1).reshape(-1, _PATCH**2 * channels)
    variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    filters = axes / np.sqrt(variances + _DAMPING * (variances.mean() or 1))
    filters = filters[:, -_COMPONENTS:].reshape(_PATCH, _PATCH, channels, -1)
    return {"filters": filters.astype(np.float32), "centre": centre.astype(np.float32)}
