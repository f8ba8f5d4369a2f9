"""The papers' networks. Each maps a batch of inputs to [batch, K] logits."""

import flax.linen as nn
import jax

from cll_jax._base.errors import InputError
from cll_jax.models.layers import Dense, PooledBatchNorm, batch_norm, conv
from cll_jax.models.max_pooling import max_pool


class Linear(nn.Module):
    """One dense layer."""

    num_classes: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return Dense(self.num_classes)(x.reshape(len(x), -1))


class MLP(nn.Module):
    """Ishiguro's d–500–K network for the MNIST-like sets."""

    num_classes: int
    hidden: int = 500

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(Dense(self.hidden)(x.reshape(len(x), -1)))
        return Dense(self.num_classes)(x)


class CNN(nn.Module):
    """Ishiguro's CIFAR-10 network: four 3 × 3 convolutions with batch norm, ReLU and pooling.

    The convolutions have no bias, which batch norm would cancel.
    """

    num_classes: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        _check_images(x, "cnn", smallest=8)
        for _ in range(3):
            x = nn.relu(PooledBatchNorm()(conv(x, 32), train))
        x = nn.relu(batch_norm(conv(x, 32), train))
        return Dense(self.num_classes)(x.mean((1, 2)))


class ExclusionNet(nn.Module):
    """The exclusion paper's network: one convolution, 3 × 3 pooling, two dense layers of 1024."""

    num_classes: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        _check_images(x, "exclusion_net", smallest=3)
        x = nn.relu(max_pool(conv(x, 32, use_bias=True), 3, 2)).reshape(len(x), -1)
        for _ in range(2):
            x = nn.relu(Dense(1024)(x))
        return Dense(self.num_classes)(x)


class PreActResNet18(nn.Module):
    """The pre-activation ResNet-18 for small images (He et al. 2016), which POCR uses."""

    num_classes: int
    width: int = 64

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        _check_images(x, "preact_resnet18", smallest=1)
        x = conv(x, self.width)
        for stage in range(4):
            features = self.width * 2**stage
            for stride in (2 if stage else 1, 1):
                activated = nn.relu(batch_norm(x, train))
                shortcut = x if stride == 1 else conv(activated, features, 1, stride)
                x = conv(activated, features, 3, stride)
                x = conv(nn.relu(batch_norm(x, train)), features) + shortcut
        return Dense(self.num_classes)(nn.relu(batch_norm(x, train)).mean((1, 2)))


def _check_images(x: jax.Array, model: str, smallest: int) -> None:
    if x.ndim != 4 or min(x.shape[1:3]) < smallest:
        raise InputError(
            f"The model {model} needs images [height, width, channels] of at least "
            f"{smallest} × {smallest} pixels, but an example has shape {x.shape[1:]}. "
            "Use the model mlp."
        )
