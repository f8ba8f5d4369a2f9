"""Running a pretrained model with transformers, on the best device that PyTorch has."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax.inputs.encoders.checkpoints import EncoderFiles
from cll_jax.inputs.encoders.devices import PREALLOCATE, best_device
from cll_jax.inputs.encoders.recipes import CaptionRecipe, PictureRecipe, TextRecipe

if TYPE_CHECKING:
    import torch
    import transformers

# Runs a network on its named inputs, in PyTorch or in an exported model's ONNX Runtime.
Run = Callable[[Arrays], np.ndarray]
# Gives the inputs of all the windows of some texts, and the position of each window's text.
Tokenize = Callable[[Sequence[str]], tuple[Arrays, np.ndarray]]
MASK = "attention_mask"

# These entries of config.json would have transformers fetch code, or weights from elsewhere.
_UNSAFE_SETTINGS = ("auto_map", "quantization_config", "transformers_weights")


class EncoderNetwork(NamedTuple):
    """A model of transformers, and the function from its input tensors to [n, width] vectors."""

    model: "torch.nn.Module"
    forward: Callable[..., "torch.Tensor"]

    def run(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        import torch

        device = next(self.model.parameters()).device
        with torch.inference_mode():
            tensors = {name: torch.from_numpy(x).to(device) for name, x in inputs.items()}
            return self.forward(tensors).cpu().numpy()


def picture_network(checkpoint: EncoderFiles, recipe: PictureRecipe) -> EncoderNetwork:
    """Loads the network that takes the result of `picture_inputs`."""
    with _loading(checkpoint.name):
        model, has_trained_pooler = _load_model(checkpoint)
    if checkpoint.model_type == "vit_mae" and not recipe.masks_patches:
        model.config.mask_ratio = 0.0
    model = getattr(model, "vision_model", model)

    def forward(inputs: Mapping[str, "torch.Tensor"]) -> "torch.Tensor":
        # They go by position, since the mask's name differs between releases of transformers.
        output = model(*inputs.values())
        uses_pooler = has_trained_pooler and recipe.pooling == "own"
        pooled = getattr(output, "pooler_output", None) if uses_pooler else None
        if pooled is None:
            states = output.last_hidden_state
            # States of four dimensions have their channels first.
            positions = (2, 3) if states.ndim == 4 else 1
            pooled = states.mean(positions) if recipe.pooling == "mean" else states[:, 0]
        return pooled.flatten(1).float()

    return EncoderNetwork(model, forward)


def embed_pictures(run: Run, recipe: PictureRecipe, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """The vectors of pictures, each of which is [squares, side, side, 3] bytes."""
    squares, counts = np.concatenate(pictures), np.array(list(map(len, pictures)))
    parts = np.split(squares, range(len(pictures), len(squares), len(pictures)))
    vectors = np.concatenate([run(picture_inputs(part, recipe)) for part in parts])
    sums = np.add.reduceat(vectors, counts.cumsum() - counts)
    return (sums / counts[:, None]).astype(np.float32)


def picture_inputs(squares: np.ndarray, recipe: PictureRecipe) -> dict[str, np.ndarray]:
    """Makes the model's arguments, in their order, from [n, side, side, 3] bytes."""
    mean, deviation = np.array([recipe.mean, recipe.deviation], np.float32)
    pixels = (squares / np.float32(255) - mean) / deviation
    if recipe.bgr:
        pixels = pixels[..., ::-1]
    if recipe.patch_size is None:
        return {"pixel_values": pixels.transpose(0, 3, 1, 2).copy()}
    count, size = len(pixels), recipe.patch_size
    across = pixels.shape[1] // size
    patches = pixels.reshape(count, across, size, across, size, 3).swapaxes(2, 3)
    return {
        "pixel_values": patches.reshape(count, across**2, -1),
        "pixel_attention_mask": np.ones((count, across**2), np.int32),
        "spatial_shapes": np.full((count, 2), across, np.int64),
    }


def text_network(
    checkpoint: EncoderFiles, recipe: TextRecipe
) -> tuple[EncoderNetwork, Tokenize, "transformers.PreTrainedTokenizerBase"]:
    """Loads the network, the function that makes its inputs, and the tokenizer behind that."""
    import torch
    import transformers

    with _loading(checkpoint.name):
        model, _ = _load_model(checkpoint)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            checkpoint.folder, config=model.config, trust_remote_code=False, local_files_only=True
        )
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(
            f"The encoder {checkpoint.name} has no tokenizer, so every word would be unknown to "
            "it. Save its tokenizer in the same folder."
        )
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    tokenizer.padding_side = "right"
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    max_tokens = min(recipe.max_tokens, tokenizer.model_max_length)

    def forward(inputs: Mapping[str, "torch.Tensor"]) -> "torch.Tensor":
        states = model(**inputs).last_hidden_state.float()
        return torch.nn.functional.normalize(_pool(states, inputs[MASK], recipe.pooling))

    def tokenize(texts: Sequence[str]) -> tuple[Arrays, np.ndarray]:
        tokens = tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=max_tokens,
            return_overflowing_tokens=recipe.windows and tokenizer.is_fast,
            return_tensors="np",
        )
        owners = tokens.pop("overflow_to_sample_mapping", np.arange(len(texts)))
        return dict(tokens), owners

    return EncoderNetwork(model, forward), tokenize, tokenizer


def embed_texts(run: Run, tokenize: Tokenize, texts: Sequence[str]) -> np.ndarray:
    """Vectors of length 1. The windows of a long text count by their numbers of tokens."""
    tokens, owners = tokenize(texts)
    parts = np.split(np.arange(len(owners)), range(len(texts), len(owners), len(texts)))
    windows = np.concatenate([run({k: v[part] for k, v in tokens.items()}) for part in parts])
    total = np.zeros((len(texts), windows.shape[1]), np.float32)
    np.add.at(total, owners, windows * tokens[MASK].sum(1, keepdims=True, dtype=np.float32))
    return total / np.maximum(np.linalg.norm(total, axis=1, keepdims=True), 1e-12)


def load_text_side(
    checkpoint: EncoderFiles, recipe: CaptionRecipe
) -> Callable[[Sequence[str]], np.ndarray]:
    """Returns a function from descriptions to vectors that compare with the pictures' outputs.

    CLIP scores a picture's output v against a caption's unit vector t by (Wv)·t, which is v·(Wᵀt).
    The captions are therefore given as Wᵀt, and the pictures' vectors serve as they are. SigLIP
    has no such W.
    """
    import torch
    import transformers

    with _loading(checkpoint.name):
        model, _ = _load_model(checkpoint)
        # This reads tokenizer.json. SigLIP's own class would need the SentencePiece library.
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(
            checkpoint.folder, padding_side="right", local_files_only=True
        )
    del model.vision_model
    device = next(model.parameters()).device
    length = model.config.text_config.max_position_embeddings

    @torch.inference_mode()
    def embed(descriptions: Sequence[str]) -> np.ndarray:
        captions = [recipe.prompt.format(text.rstrip(".")).lower() for text in descriptions]
        # SigLIP was trained on captions padded to full length with no mask, and it reads the last
        # position. CLIP never looks past a caption's end, so the same suits it.
        tokens = tokenizer(
            captions, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        ).to(device)
        pooled = model.get_text_features(input_ids=tokens["input_ids"]).pooler_output
        vectors = torch.nn.functional.normalize(pooled)
        if hasattr(model, "visual_projection"):
            vectors = vectors @ model.visual_projection.weight
        return vectors.cpu().numpy()

    return embed


def _pool(states: "torch.Tensor", mask: "torch.Tensor", pooling: str) -> "torch.Tensor":
    """Reduces [n, tokens, width] states to [n, width]. The mask is 0 for padding, which is last."""
    if pooling == "first":
        return states[:, 0]
    if pooling == "last":
        return states.take_along_dim((mask.sum(1) - 1)[:, None, None], 1)[:, 0]
    if pooling == "max":
        return states.masked_fill(mask[..., None] == 0, -np.inf).amax(1)
    # The sum has the direction of the mean, and only the direction is kept.
    return (states * mask[..., None]).sum(1)


def _load_model(checkpoint: EncoderFiles) -> tuple["transformers.PreTrainedModel", bool]:
    """Returns the model on its device, and whether the files had weights for its pooling layer."""
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(**_safe(checkpoint.settings("config.json")))
    # AutoModel would want the decoder of a T5 that was saved without one, as sentence-t5 is.
    lacks_decoder = any(name.endswith("T5EncoderModel") for name in config.architectures or ())
    loader = transformers.AutoModelForTextEncoding if lacks_decoder else transformers.AutoModel
    model, report = loader.from_pretrained(
        checkpoint.folder,
        config=config,
        dtype=torch.float32,
        local_files_only=True,
        output_loading_info=True,
        trust_remote_code=False,
        use_safetensors=True,
    )
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise InputError(f"The weights of the encoder {checkpoint.name} lack {min(missing)}.")
    device = best_device()
    try:
        return model.to(device).eval(), not report["missing_keys"]
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The encoder {checkpoint.name} does not fit in the free memory of {device}. If JAX "
            f"holds that, set {PREALLOCATE}=false before the program starts."
        ) from error


def _safe(settings: dict[str, Any]) -> dict[str, Any]:
    """Drops the unsafe settings. An "implementation" is one: it can name a kernel on the Hub."""
    return {
        key: _safe(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if not (key.startswith("_") or "implementation" in key or key in _UNSAFE_SETTINGS)
    }


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    """Keeps transformers from printing, and turns its many kinds of error into ours."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].partition(" Should contain one of")[0]
        raise InputError(
            f"Cannot load the encoder {name}: {reason.rstrip('.')[:200]}. It must be a model "
            "that transformers runs without code from the model's own files."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
