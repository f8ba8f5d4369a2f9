"""Running a pretrained model with transformers, on the best device that PyTorch has."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.inputs.encoders.checkpoints import Checkpoint

Network = Callable[[Sequence[Any]], np.ndarray]

_MAX_TOKENS = 512
# Entries of config.json that would have transformers fetch code, or weights from elsewhere.
_UNSAFE = ("auto_map", "quantization_config", "transformers_weights")


def image_network(found: Checkpoint) -> Network:
    """A function from [side, side, 3] arrays of bytes to their pooled outputs."""
    import torch

    with _loading(found.name):
        model, untrained = _model(found)
    model = getattr(model, "vision_model", model)
    settings = found.settings("preprocessor_config.json")
    mean = np.asarray(settings.get("image_mean", 0.5), np.float32)
    deviation = np.asarray(settings.get("image_std", 0.5), np.float32)

    @torch.inference_mode()
    def run(pictures: Sequence[np.ndarray]) -> np.ndarray:
        pixels = (np.stack(pictures) / np.float32(255) - mean) / deviation
        batch = torch.from_numpy(pixels.transpose(0, 3, 1, 2).copy())
        output = model(pixel_values=batch.to(next(model.parameters()).device))
        pooled = None if untrained else getattr(output, "pooler_output", None)
        pooled = output.last_hidden_state[:, 0] if pooled is None else pooled
        return pooled.flatten(1).cpu().numpy()

    return run


def text_network(found: Checkpoint) -> Network:
    """A function from texts to unit vectors: the mean over tokens, unless the model says CLS."""
    import torch
    import transformers

    with _loading(found.name):
        model, _ = _model(found)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            found.folder, config=model.config, trust_remote_code=False, local_files_only=True
        )
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    tokenizer.padding_side = "right"
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    length = found.settings("sentence_bert_config.json").get("max_seq_length")
    length = min(length or _MAX_TOKENS, tokenizer.model_max_length)
    first_only = found.settings("1_Pooling/config.json").get("pooling_mode_cls_token")

    @torch.inference_mode()
    def run(texts: Sequence[str]) -> np.ndarray:
        tokens = tokenizer(
            list(texts), padding=True, truncation=True, max_length=length, return_tensors="pt"
        ).to(next(model.parameters()).device)
        states = model(**tokens).last_hidden_state
        total = (states * tokens["attention_mask"][..., None]).sum(1)
        return torch.nn.functional.normalize(states[:, 0] if first_only else total).cpu().numpy()

    return run


def _model(found: Checkpoint) -> tuple[Any, bool]:
    """The model on its device, and whether the files lacked weights for its pooling layer."""
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(**_safe(found.settings("config.json")))
    model, loaded = transformers.AutoModel.from_pretrained(
        found.folder,
        config=config,
        dtype=torch.float32,
        local_files_only=True,
        output_loading_info=True,
        trust_remote_code=False,
        use_safetensors=True,
    )
    if missing := [key for key in loaded["missing_keys"] if "pooler" not in key]:
        raise ValueError(f"its weights lack {min(missing)}")
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    return model.to(device).eval(), bool(loaded["missing_keys"])


def _safe(settings: dict[str, Any]) -> dict[str, Any]:
    """Also drops any choice of "implementation", which can name a kernel on the Hub to run."""
    return {
        key: _safe(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if not (key.startswith("_") or "implementation" in key or key in _UNSAFE)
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
