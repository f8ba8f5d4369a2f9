"""The network that `auto` ends in: fixed features, a fixed projection and a small trained head."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cll_jax.auto.features import image_features, skew
from cll_jax.models import MLP, Linear


class Projected(nn.Module):
    """head((features(x) − centre) @ projection), where the features are an image's, or ranks.

    The head is linear if `hidden` is 0, and no column is ranked if `knots` is 0. The collection
    "fixed" holds what no label has touched.
    """

    num_classes: int
    hidden: int
    width: int
    knots: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def fixed(name: str, *shape: int) -> jax.Array:
            return self.variable("fixed", name, jnp.zeros, shape).value

        if image_features.is_image(x.shape[1:]):
            filters = fixed("filters", *image_features.filter_shape(x.shape[-1]))
            x = image_features.describe(x, filters)
        x = x.reshape(len(x), -1)
        if self.knots:
            shape = x.shape[1], self.knots
            x = skew.to_ranks(x, fixed("knots", *shape), fixed("shifts", *shape))
        x = (x - fixed("centre", 1, x.shape[1])) @ fixed("projection", x.shape[1], self.width)
        if self.hidden:
            return MLP(self.num_classes, self.hidden, name="head")(x)
        return Linear(self.num_classes, name="head")(x)
