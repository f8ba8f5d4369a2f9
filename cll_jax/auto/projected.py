"""The model that `auto` ends in: fixed features, a fixed projection, a small network and trees.

It runs in NumPy, since compiling it would take longer than scoring most tables.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Self

import jax
import numpy as np

from cll_jax.auto.features import image_features
from cll_jax.auto.open_world import Likeness
from cll_jax.auto.trees import Forest
from cll_jax.maths.arguments import Variables
from cll_jax.training.predictor import HostModel

_describe_images = jax.jit(image_features.describe)


@dataclasses.dataclass(frozen=True)
class Projected(HostModel):
    """head(z) + trees(z) + likeness(z), for z = (features(x) − centre) @ projection.

    The features are an image's, or x itself. The collection "fixed" holds what no label touched.

    Attributes:
        hidden: the head's hidden units, or 0 for the linear head that older model files may have.
        width: the length of z, or 0 if z is x itself.
        knots: the quantiles of each ranked column, which only model files of format 3 have.
        rounds: how many trees each class has.
        centres: how many the likeness has. Only embeddings with the class `other` have one.
    """

    num_classes: int
    hidden: int
    width: int = 0
    knots: int = 0
    rounds: int = 0
    centres: int = 0

    @classmethod
    def of(
        cls, layers: Sequence[np.ndarray], forest: Forest | None, likeness: Likeness | None = None
    ) -> tuple[Self, Variables]:
        """A model of the features and its weights, from layers whose last columns are biases."""
        head = {
            f"Dense_{index}": {"kernel": layer[:, :-1].copy(), "bias": layer[:, -1].copy()}
            for index, layer in enumerate(layers)
        }
        parts = {"head": head, "trees": forest, "likeness": likeness}
        params = {name: part for name, part in parts.items() if part is not None}
        rounds = 0 if forest is None else forest.values.shape[1]
        centres = 0 if likeness is None else len(likeness.centres)
        model = cls(len(layers[1]), len(layers[0]), rounds=rounds, centres=centres)
        return model, {"params": params, "collections": {}, "method": None}

    def logits(self, weights: Variables, x: np.ndarray) -> np.ndarray:
        z = project(weights["collections"]["fixed"], x) if self.width else x.reshape(len(x), -1)
        logits = self.smooth_logits(weights, z)
        return logits + weights["params"]["trees"].logits(z) if self.rounds else logits

    def smooth_logits(self, weights: Variables, z: np.ndarray) -> np.ndarray:
        """All but the trees' part. It takes JAX's arrays too."""
        logits = z
        for index, name in enumerate(("Dense_0", "Dense_1")[: 1 + bool(self.hidden)]):
            layer = weights["params"]["head"][name]
            activations = logits.clip(min=0) if index else logits
            logits = activations @ layer["kernel"].T + layer["bias"][None]
        return logits + weights["params"]["likeness"].logits(z) if self.centres else logits

    def check(self, weights: Variables) -> None:
        """Refuses trees that look at features which there are not."""
        width = weights["params"]["head"]["Dense_0"]["kernel"].shape[1]
        if self.rounds and not np.isin(weights["params"]["trees"].columns, range(width)).all():
            raise ValueError("its trees do not fit its features")

    def template(self, example_shape: tuple[int, ...]) -> Variables:
        def floats(*shape: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(shape, np.float32)

        described, fixed = math.prod(example_shape), {}
        if self.width and image_features.is_image(example_shape):
            fixed["filters"] = floats(*image_features.filter_shape(example_shape[-1]))
            images = floats(1, *example_shape)
            described = jax.eval_shape(image_features.describe, images, fixed["filters"]).size
        if self.knots:
            fixed |= dict.fromkeys(("knots", "shifts"), floats(described, self.knots))
        if self.width:
            fixed |= {"centre": floats(1, described), "projection": floats(described, self.width)}
        sizes = [size for size in (self.width or described, self.hidden, self.num_classes) if size]
        params: dict[str, object] = {
            "head": {
                f"Dense_{index}": {"kernel": floats(size, sizes[index]), "bias": floats(size)}
                for index, size in enumerate(sizes[1:])
            }
        }
        if self.rounds:
            params["trees"] = Forest.template(self.num_classes, self.rounds)
        if self.centres:
            params["likeness"] = Likeness.template(sizes[0], self.centres, self.num_classes)
        return {"params": params, "collections": {"fixed": fixed} if fixed else {}, "method": None}


def describe(fixed: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """[n, d]: an image's description, or else the row's values."""
    if "filters" in fixed:
        return np.asarray(_describe_images(x, fixed["filters"]))
    x = x.reshape(len(x), -1)
    return _ranked(x, fixed["knots"], fixed["shifts"]) if "knots" in fixed else x


def project(fixed: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """The [n, width] features."""
    return (describe(fixed, x) - fixed["centre"]) @ fixed["projection"]


def _ranked(x: np.ndarray, knots: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Model files of format 3 move skewed columns to their ranks here, and not on reading them."""
    ranked = x.copy()
    for index in np.flatnonzero(shifts.any(1)):
        ranked[:, index] += np.interp(x[:, index], knots[index], shifts[index])
    return ranked
