"""How large a network to train, and for how long, from the data's shape and the hardware."""

import math
from typing import NamedTuple, Self

import jax

from cll_jax.auto.deep.network import ConvNet
from cll_jax.training.choices import Choices


class _Scale(NamedTuple):
    """Larger images shrink to about side × side pixels, and training looks at `views` of them."""

    side: int
    channels: int
    views: int
    most_epochs: int
    batch_size: int


_ON_CPU = _Scale(side=32, channels=32, views=2_200_000, most_epochs=100, batch_size=128)
_ON_ACCELERATOR = _Scale(side=64, channels=128, views=15_000_000, most_epochs=300, batch_size=512)
_FEWEST_EPOCHS = 3
# The network halves each side three times, and needs two pixels left.
_SIDE_MULTIPLE, _SMALLEST_SIDE = 8, 16
# Small data gets smaller batches, so that an epoch still has about this many steps.
_STEPS_PER_EPOCH, _SMALLEST_BATCH = 16, 32
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05


class Budget(NamedTuple):
    """The network and its training. The user's own settings come before the defaults."""

    network: ConvNet
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float

    @classmethod
    def of(cls, shape: tuple[int, ...], choices: Choices) -> Self:
        """For [n, height, width, channels] images."""
        count, height, width, _ = shape
        scale = _ON_CPU if jax.default_backend() == "cpu" else _ON_ACCELERATOR
        zoom = min(1, scale.side / math.sqrt(height * width))
        rows, columns = (
            max(_SMALLEST_SIDE, _SIDE_MULTIPLE * round(zoom * side / _SIDE_MULTIPLE))
            for side in (height, width)
        )
        epochs = min(max(round(scale.views / count), _FEWEST_EPOCHS), scale.most_epochs)
        batch_size = 2 ** round(math.log2(max(count / _STEPS_PER_EPOCH, _SMALLEST_BATCH)))
        return cls(
            ConvNet(len(choices.assumptions.t_hat), rows, columns, scale.channels),
            choices.epochs or epochs,
            choices.batch_size or min(batch_size, scale.batch_size),
            choices.learning_rate or _LEARNING_RATE,
            _WEIGHT_DECAY if choices.weight_decay is None else choices.weight_decay,
        )

    def steps(self, rows: int) -> int:
        """How many updates the whole training on so many rows takes."""
        return math.ceil(self.epochs * rows / self.batch_size)
