"""A model's network and its pretrained encoders as files of ONNX."""

import contextlib
import functools
import io
import logging
import math
import warnings
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from cll_jax._base.errors import InputError
from cll_jax.auto.features import image_features
from cll_jax.auto.projected import Projected
from cll_jax.auto.trees import LEAVES, Forest
from cll_jax.exporting.translation import OPSET, to_onnx
from cll_jax.inputs.encoders import checkpoints, inference
from cll_jax.inputs.encoders.pretrained import Pretrained
from cll_jax.inputs.encoders.recipes import PictureRecipe, TextRecipe
from cll_jax.maths.arguments import Variables
from cll_jax.models.adapter import Network
from cll_jax.models.convolution import plain_forms
from cll_jax.serving.exported import ENCODER, TOKENIZER
from cll_jax.training.predictor import Predictor, decoded_scores

# A batch is small enough for one row to be answered at once.
_BATCH_ROWS, _BATCH_VALUES = 32, 2**14


def write_network(predictor: Predictor, example_shape: tuple[int, ...], path: Path) -> None:
    """Writes the graph from a batch of inputs to logits, whose softmax is the probabilities."""
    module, weights = predictor.module, jax.tree.map(jnp.asarray, predictor.weights)

    def logits(x: jax.Array) -> jax.Array:
        if isinstance(module, Projected):
            scores = _projected_logits(module, predictor.weights, x)
        else:
            given = Network(module), predictor.decoder, weights, predictor.assumptions  # type: ignore[arg-type]
            scores = decoded_scores(*given, x)
        return predictor.inverse_temperature * (scores + np.float32(predictor.offsets)[None])  # type: ignore[index]

    size = int(np.clip(_BATCH_VALUES // math.prod(example_shape), 1, _BATCH_ROWS))
    with plain_forms():
        onnx.save(to_onnx(logits, (size, *example_shape)), path)


def _projected_logits(module: Projected, weights: Variables, x: Any) -> jax.Array:
    """`Projected.logits`, without the tricks that make it fast in NumPy."""
    fixed = weights["collections"].get("fixed", {})
    if "filters" in fixed:
        z = image_features.describe(x, jnp.asarray(fixed["filters"]))
    else:
        z = x.reshape(len(x), -1)
    if "knots" in fixed:
        knots, shifts = fixed["knots"][None], fixed["shifts"][None]
        along = (z[..., None] - knots[..., :-1]) / np.maximum(np.diff(knots), 1e-30)
        z += shifts[..., 0] + (along.clip(0, 1) * np.diff(shifts)).sum(-1)
    if module.width:
        z = (z - fixed["centre"]) @ fixed["projection"]
    logits = jnp.asarray(module.smooth_logits(weights, z))
    return logits + _forest_logits(weights["params"]["trees"], z) if module.rounds else logits


def _forest_logits(forest: Forest, x: jax.Array) -> jax.Array:
    """Each tree's first leaf that no split has struck out."""
    is_left = np.unpackbits(forest.left_leaves[..., None], -1, bitorder="little").astype(np.float32)
    goes_right = jnp.take(x, forest.columns, 1, mode="clip") > forest.thresholds[None]
    remains = jnp.einsum("nskr,skrl->nkrl", goes_right.astype(np.float32), is_left) < 0.5
    rank = remains * np.arange(LEAVES, 0, -1, dtype=np.float32)[None, None, None]
    return ((rank >= rank.max(-1, keepdims=True)) * forest.values[None]).sum((2, 3))


def write_encoder(encoder: Pretrained, folder: Path, number: int) -> None:
    """Writes the graph from the encoder's inputs to its vectors, and any tokenizer."""
    checkpoint, recipe = checkpoints.locate(encoder.name, encoder.revision), encoder.full_recipe()
    import torch

    free = None
    if isinstance(recipe, TextRecipe):
        network, tokenize, tokenizer = inference.text_network(checkpoint, recipe)
        if not tokenizer.is_fast:
            raise InputError(f"The tokenizer of {encoder.name} runs only inside transformers.")
        # The call also sets the padding and the length, which the tokenizer's file then keeps.
        example, _ = tokenize(["a b", "a b c d e"])
        tokenizer.backend_tokenizer.save(str(folder / TOKENIZER.format(number)))
        free = {"tensors": (dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC),) * len(example)}
    else:
        assert isinstance(recipe, PictureRecipe) and encoder.side is not None
        network = inference.picture_network(checkpoint, recipe)
        example = inference.picture_inputs(np.zeros((1, encoder.side, encoder.side, 3)), recipe)
        example["pixel_values"] = example["pixel_values"].astype(np.float32)

    class Traced(torch.nn.Module):
        def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
            return network.forward(dict(zip(example, tensors, strict=True)))

    traced = Traced()
    traced.model = network.model.cpu()
    export = functools.partial(
        torch.onnx.export, input_names=list(example), opset_version=OPSET, verbose=False
    )
    with contextlib.ExitStack() as quiet:
        quiet.enter_context(warnings.catch_warnings(action="ignore"))
        quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        quiet.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        try:
            tensors = tuple(map(torch.from_numpy, example.values()))
            export(traced.eval(), tensors, folder / ENCODER.format(number), dynamic_shapes=free)
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
            raise InputError(
                f"PyTorch cannot export the encoder {encoder.name} to ONNX: {reason}"
            ) from error
