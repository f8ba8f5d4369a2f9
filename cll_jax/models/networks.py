"""The papers' networks. Each maps a batch of inputs to `[batch, K]` logits.

Stored weights are found by the names of these classes and of their layers, so those must stay.
"""

import flax.linen as nn
import jax

from cll_jax._base.errors import InputError
from cll_jax.maths.arguments import ArrayLike, as_array
from cll_jax.models.layers import Dense, batch_norm, conv
from cll_jax.models.pooling import max_pool, pooled_block


class Linear(nn.Module):
    """One dense layer, on inputs of any shape, which it flattens. Its name is `linear`.

    Attributes:
        num_classes: K, the number of logits.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from cll_jax import models
        >>> model, x = models.Linear(num_classes=3), jnp.ones((2, 8))
        >>> variables = model.init(jax.random.key(0), x)
        >>> model.apply(variables, x).shape
        (2, 3)
    """

    num_classes: int

    @nn.compact
    def __call__(self, x: ArrayLike) -> jax.Array:
        return Dense(self.num_classes)(_flattened(x))


class MLP(nn.Module):
    """One hidden layer with ReLU, on inputs of any shape, which it flattens. Its name is `mlp`.

    By default it is Ishiguro's d–500–K network for the MNIST-like data sets.

    Attributes:
        num_classes: K, the number of logits.
        hidden: The number of hidden units.

    References:
        Ishiguro, Ishida and Sugiyama (2022).

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from cll_jax import models
        >>> model, x = models.MLP(num_classes=3, hidden=16), jnp.ones((2, 28, 28, 1))
        >>> variables = model.init(jax.random.key(0), x)
        >>> model.apply(variables, x).shape
        (2, 3)
    """

    num_classes: int
    hidden: int = 500

    @nn.compact
    def __call__(self, x: ArrayLike) -> jax.Array:
        x = nn.relu(Dense(self.hidden)(_flattened(x)))
        return Dense(self.num_classes)(x)


class CNN(nn.Module):
    """Ishiguro's network for CIFAR-10. Its name is `cnn`.

    It has four 3 × 3 convolutions of 32 filters, each with batch norm and ReLU. The first three are
    followed by 2 × 2 max pooling, and the last by global average pooling and a dense layer. The
    convolutions have no bias, which batch norm would cancel.

    It takes `[batch, height, width, channels]` images of at least 8 × 8 pixels. To train it
    yourself, apply it with `train=True, mutable=["batch_stats"]`.

    Attributes:
        num_classes: K, the number of logits.

    References:
        Ishiguro, Ishida and Sugiyama (2022).

    Examples:
        It has 864 + 3·9,216 parameters in its convolutions, 4·64 in batch norm and 330 at the end:

        >>> import jax
        >>> import jax.numpy as jnp
        >>> from cll_jax import models
        >>> model, x = models.CNN(num_classes=10), jnp.ones((1, 32, 32, 3))
        >>> variables = jax.eval_shape(model.init, jax.random.key(0), x)
        >>> sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
        29098
    """

    num_classes: int

    @nn.compact
    def __call__(self, x: ArrayLike, train: bool = False) -> jax.Array:
        x = _checked_images(x, "cnn", smallest=8)
        for number in range(3):
            x = nn.relu(pooled_block(x, 32, train, number))
        x = nn.relu(batch_norm(conv(x, 32, name="Conv_3"), train))
        return Dense(self.num_classes)(x.mean((1, 2)))


class ExclusionNet(nn.Module):
    """The exclusion paper's network. Its name is `exclusion_net`.

    It has a 3 × 3 convolution of 32 filters, 3 × 3 max pooling of stride 2, two dense layers of
    1,024 units and the output layer, with ReLU. The convolution is padded and the pooling is not,
    which gives the published number of parameters.

    It takes `[batch, height, width, channels]` images of at least 3 × 3 pixels.

    Attributes:
        num_classes: K, the number of logits.

    References:
        "Robust Loss Functions for Complementary Labels Learning" (anonymous manuscript).

    Examples:
        On CIFAR-10 it has the paper's 8.43 million parameters:

        >>> import jax
        >>> import jax.numpy as jnp
        >>> from cll_jax import models
        >>> model, x = models.ExclusionNet(num_classes=10), jnp.ones((1, 32, 32, 3))
        >>> variables = jax.eval_shape(model.init, jax.random.key(0), x)
        >>> sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
        8434570
    """

    num_classes: int

    @nn.compact
    def __call__(self, x: ArrayLike) -> jax.Array:
        x = _checked_images(x, "exclusion_net", smallest=3)
        x = nn.relu(max_pool(conv(x, 32, use_bias=True), 3, 2)).reshape(len(x), -1)
        for _ in range(2):
            x = nn.relu(Dense(1024)(x))
        return Dense(self.num_classes)(x)


class PreActResNet18(nn.Module):
    """The pre-activation ResNet-18 for small images. Its name is `preact_resnet18`.

    It has four stages of two residual blocks. Each later stage halves the image's sides and doubles
    the number of filters.

    It takes `[batch, height, width, channels]` images. To train it yourself, apply it with
    `train=True, mutable=["batch_stats"]`.

    Attributes:
        num_classes: K, the number of logits.
        width: The number of filters in the first stage.

    References:
        He et al. (2016). It is the network of POCR: Wang, Feng and Zhang (IJCAI 2021),
        doi:10.24963/ijcai.2021/423.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from cll_jax import models
        >>> model, x = models.PreActResNet18(num_classes=10), jnp.ones((1, 32, 32, 3))
        >>> variables = jax.eval_shape(model.init, jax.random.key(0), x)
        >>> sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
        11172170
    """

    num_classes: int
    width: int = 64

    @nn.compact
    def __call__(self, x: ArrayLike, train: bool = False) -> jax.Array:
        x = _checked_images(x, "preact_resnet18", smallest=1)
        x = conv(x, self.width)
        for stage in range(4):
            features = self.width * 2**stage
            for stride in (2 if stage else 1, 1):
                activated = nn.relu(batch_norm(x, train))
                shortcut = x if stride == 1 else conv(activated, features, 1, stride)
                x = conv(activated, features, 3, stride)
                x = conv(nn.relu(batch_norm(x, train)), features) + shortcut
        return Dense(self.num_classes)(nn.relu(batch_norm(x, train)).mean((1, 2)))


def _flattened(x: ArrayLike) -> jax.Array:
    x = as_array(x, "The inputs")
    return x.reshape(len(x), -1)


def _checked_images(x: ArrayLike, model: str, smallest: int) -> jax.Array:
    x = as_array(x, "The inputs")
    if x.ndim != 4 or min(x.shape[1:3]) < smallest:
        raise InputError(
            f"The model {model} needs images [height, width, channels] of at least "
            f"{smallest} × {smallest} pixels, but an example has shape {x.shape[1:]}. "
            "Use the model mlp."
        )
    return x
