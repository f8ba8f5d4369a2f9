"""What is done before and after a pretrained model runs, as its own settings files ask.

A recipe is fixed at `fit`, and goes into the model file and the cache's key. A fitted model
therefore keeps its vectors even if these functions come to read the settings differently.
"""

import dataclasses
import math

import numpy as np

from cll_jax._base.notices import warn
from cll_jax.inputs.encoders.checkpoints import EncoderFiles

_DEFAULT_MAX_TOKENS = 512
_DEFAULT_SIDE = 224
_DEFAULT_MEAN = _DEFAULT_DEVIATION = 0.5
_POOLING_FILE = "1_Pooling/config.json"
# Up to version 5.3, sentence-transformers wrote one flag for each mode. Since then it names them.
_MODE_OF_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# Vectors are scaled to length 1, so it makes no difference what a sum is divided by.
_POOLING_OF_MODE = {
    "cls": "first",
    "lasttoken": "last",
    "max": "max",
    "mean": "mean",
    "mean_sqrt_len_tokens": "mean",
}
# These models embed captions beside pictures. Each has the prompt that its authors suggest.
_PROMPTS = {
    "clip": "a photo of a {}.",
    "siglip": "this is a photo of {}.",
    "siglip2": "this is a photo of {}.",
}
# These have no class token, or a pooler that may never have been trained.
_PICTURE_POOLING = dict.fromkeys(("vit", "deit"), "first") | dict.fromkeys(
    ("ijepa", "segformer", "poolformer", "pvt_v2", "swiftformer"), "mean"
)
# The fields that recipes have gained, at the values that they had before.
LATER_FIELDS = {"windows": False, "pooling": "own"}

Channels = tuple[float, ...]


@dataclasses.dataclass(frozen=True)
class TextRecipe:
    """How a text's tokens become one vector.

    Attributes:
        pooling: "mean" or "max" over the tokens, or the "first" or the "last" of them.
        max_tokens: the most that the model reads at once.
        windows: whether a longer text is read in parts, whose vectors are averaged, or cut off.
    """

    pooling: str
    max_tokens: int
    windows: bool = False

    def __post_init__(self) -> None:
        if self.pooling not in _POOLING_OF_MODE.values() or self.max_tokens < 1:
            raise ValueError(f"{self} is impossible")

    @classmethod
    def of(cls, checkpoint: EncoderFiles) -> "TextRecipe":
        """Reads the pooling and the token limit from the model's files."""
        if not checkpoint.settings(_POOLING_FILE) and checkpoint.may_be_partial():
            warn(
                f"The Hugging Face Hub cannot be reached, and the cached copy of {checkpoint.name} "
                "may lack its pooling settings. Its tokens are averaged; fit online to be sure."
            )
        limits = (
            _declared_max_tokens(checkpoint),
            checkpoint.settings("tokenizer_config.json").get("model_max_length"),
            checkpoint.settings("config.json").get("max_position_embeddings"),
        )
        max_tokens = int(min(n for n in limits if n is not None and n > 0))
        return cls(_pooling(checkpoint), max_tokens, windows=True)

    @classmethod
    def of_format_2(cls, checkpoint: EncoderFiles) -> "TextRecipe":
        """The recipe of a model file that stores none. It must never change."""
        takes_first = checkpoint.settings(_POOLING_FILE).get("pooling_mode_cls_token")
        return cls("first" if takes_first else "mean", _declared_max_tokens(checkpoint))


@dataclasses.dataclass(frozen=True)
class PictureRecipe:
    """How a square of RGB bytes becomes the model's input: (pixel/255 − mean)/deviation.

    Attributes:
        mean: one value for each of red, green and blue.
        deviation: likewise.
        bgr: whether the model then takes the channels in reverse order.
        patch_size: the side of the patches, if the model takes the picture already cut into them.
        masks_patches: whether a masked autoencoder hides patches at random, as it does in training.
        windows: whether a long picture is read as several squares, whose vectors are averaged.
        pooling: "first" for the class token, "mean" over the positions, or "own" for the model's
            pooler, and without one the first entry of its states.
    """

    mean: Channels
    deviation: Channels
    bgr: bool = False
    patch_size: int | None = None
    masks_patches: bool = False
    windows: bool = False
    pooling: str = "own"

    @classmethod
    def of(cls, checkpoint: EncoderFiles) -> "PictureRecipe":
        """Folds the steps of the model's image processor into one mean and one deviation."""
        settings = checkpoint.image_settings
        # Older files of MobileViT spell its flag without "order", and do not mention normalising.
        flips = settings.get("do_flip_channel_order", settings.get("do_flip_channels"))
        mean, deviation = np.zeros(3), np.ones(3)
        if settings.get("do_normalize", flips is None):
            mean += settings.get("image_mean", _DEFAULT_MEAN)
            deviation *= settings.get("image_std", _DEFAULT_DEVIATION)
        if settings.get("include_top"):  # EfficientNet's processor divides a second time.
            deviation *= settings.get("image_std", _DEFAULT_DEVIATION)
        white = 255.0
        if settings.get("do_rescale", True):
            white = round(255 * settings.get("rescale_factor", 1 / 255), 6)
            if settings.get("rescale_offset"):  # It subtracts 1 from the rescaled pixels.
                mean += 1
        return cls(
            _channels(mean / white),
            _channels(deviation / white),
            bgr=bool(flips),
            patch_size=settings.get("patch_size") if "max_num_patches" in settings else None,
            windows=True,
            pooling=_PICTURE_POOLING.get(str(checkpoint.model_type), "own"),
        )

    @classmethod
    def of_format_2(cls, checkpoint: EncoderFiles) -> "PictureRecipe":
        """The recipe of a model file that stores none. It must never change."""
        settings = checkpoint.settings("preprocessor_config.json")
        return cls(
            _channels(np.array(settings.get("image_mean", _DEFAULT_MEAN))),
            _channels(np.array(settings.get("image_std", _DEFAULT_DEVIATION))),
            masks_patches=checkpoint.model_type == "vit_mae",
        )


@dataclasses.dataclass(frozen=True)
class CaptionRecipe:
    """How a class's description becomes a caption for the text side of a model of pictures.

    Attributes:
        prompt: the caption, with {} in place of the description.
    """

    prompt: str

    @classmethod
    def of(cls, checkpoint: EncoderFiles) -> "CaptionRecipe | None":
        """Gives None for a model without a text side, or one saved without its tokenizer."""
        prompt = _PROMPTS.get(str(checkpoint.model_type))
        return cls(prompt) if prompt and (checkpoint.folder / "tokenizer.json").is_file() else None


def trained_side(checkpoint: EncoderFiles) -> int:
    """Returns the side, in pixels, of the square that the model's own processor would give it."""
    settings = checkpoint.image_settings
    if "max_num_patches" in settings:
        return settings["patch_size"] * math.isqrt(settings["max_num_patches"])
    crop_size = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = crop_size or settings.get("size")
    if isinstance(size, dict):
        return int(min(filter(None, size.values())))
    return int(size or _DEFAULT_SIDE)


def _channels(values: np.ndarray) -> Channels:
    return tuple(np.broadcast_to(values.astype(float), 3).tolist())


def _declared_max_tokens(checkpoint: EncoderFiles) -> int:
    declared = checkpoint.settings("sentence_bert_config.json").get("max_seq_length")
    return declared or _DEFAULT_MAX_TOKENS


def _pooling(checkpoint: EncoderFiles) -> str:
    settings = checkpoint.settings(_POOLING_FILE)
    flagged = [mode for flag, mode in _MODE_OF_FLAG.items() if settings.get(flag)]
    named = settings.get("pooling_mode") or flagged or "mean"
    modes = [named] if isinstance(named, str) else named
    pooling = _POOLING_OF_MODE.get(modes[0], "mean")
    if len(modes) > 1 or modes[0] not in _POOLING_OF_MODE:
        warn(
            f"The encoder {checkpoint.name} asks for the pooling {' and '.join(modes)}, which is "
            f"not supported. Its tokens are pooled by {pooling!r}."
        )
    return pooling
