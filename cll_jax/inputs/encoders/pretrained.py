"""Embedding with a pretrained model, in batches, through the cache."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import hashlib
import logging
import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.files import cache_dir
from cll_jax._base.notices import OnProgress, counted, quietly, warn
from cll_jax.inputs.encoders import checkpoints, devices, inference, pictures, recipes
from cll_jax.inputs.encoders.checkpoints import EncoderFiles
from cll_jax.inputs.encoders.devices import BFLOAT16, FLOAT32
from cll_jax.inputs.encoders.recipes import CaptionRecipe, PictureRecipe, TextRecipe
from cll_jax.tables.source import batches

# What an encoder embeds: one text or one picture.
Item: TypeAlias = str | pictures.Picture

_log = logging.getLogger("cll_jax")
DEFAULTS = {"image": "facebook/dinov2-small", "text": "sentence-transformers/all-MiniLM-L6-v2"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_CACHE_FORMAT = 1
_BATCH_SIZE = 32
_BATCH_SIZE_OF_LARGE_PICTURES = 8
_DECODING_THREADS = 4
_KEYS_LOOKED_UP_AT_ONCE = 10_000
_TRIAL_ITEMS = 8
# These models were trained at several sizes, so small pictures need not be enlarged all the way.
_MODELS_OF_ANY_SIZE = ("dinov2", "dinov2_with_registers")
_SMALL_SIDE = 98
_POOLING_WORDS = {"mean": "mean", "max": "maximum", "first": "first", "last": "last"}


class Cache:
    """The vectors of one encoder, in a SQLite file that several processes can share.

    Every `add` is one transaction, so a killed process loses at most one batch. A cache that cannot
    be used gives one warning, and from then on finds and keeps nothing.
    """

    def __init__(self, name: str) -> None:
        self._path = cache_dir() / "embeddings" / f"{name}.sqlite"
        self._is_usable = True

    def find(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """Returns the float32 vectors of those keys that have one."""
        rows = self._execute("SELECT key, vector FROM vectors WHERE key=?", [[k] for k in keys])
        return {key: np.frombuffer(vector, "<f4") for key, vector in rows}

    def add(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        rows = zip(keys, (vector.astype("<f4").tobytes() for vector in vectors), strict=True)
        self._execute("INSERT OR REPLACE INTO vectors VALUES (?, ?)", list(rows))

    def _execute(self, statement: str, arguments: Sequence[Sequence[bytes]]) -> list[list[bytes]]:
        """Runs the statement once for each of the `arguments`, and returns all that it selects."""
        if not self._is_usable:
            return []
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector)"
                )
                return [row for values in arguments for row in database.execute(statement, values)]
        except (OSError, sqlite3.Error) as error:
            self._is_usable = False
            warn(
                f"Cannot use the cache {self._path} ({error}), so these embeddings are not kept. "
                "Delete that file, or set CLL_JAX_CACHE to another folder."
            )
            return []


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A pretrained model, with everything that decides its vectors.

    Attributes:
        name: its name on the Hugging Face Hub, or its folder.
        revision: the commit, or a hash of the folder's files.
        side: it reads pictures as squares of this many pixels; None if it reads texts.
        recipe: None stands for the one that `of_format_2` reads from the model's files.
        precision: of its products, "float32" or "bfloat16". The vectors are float32 in both.
        files: the revision of a folder that holds a copy of it, if that is known.
    """

    name: str
    revision: str
    side: int | None
    recipe: TextRecipe | PictureRecipe | CaptionRecipe | None
    precision: str = FLOAT32
    files: str | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def for_texts(cls, checkpoint: EncoderFiles) -> "Pretrained":
        recipe = TextRecipe.of(checkpoint)
        return cls(checkpoint.name, checkpoint.revision, None, recipe, files=checkpoint.files)

    @classmethod
    def for_pictures(
        cls, checkpoint: EncoderFiles, sample: Sequence[pictures.Picture]
    ) -> "Pretrained":
        """Chooses one size for all the pictures, since vectors of two sizes do not compare."""
        are_small = np.median([picture.shorter_side for picture in sample]) <= _SMALL_SIDE
        if are_small and checkpoint.model_type in _MODELS_OF_ANY_SIZE:
            side = _SMALL_SIDE
        else:
            side = recipes.trained_side(checkpoint)
        recipe = PictureRecipe.of(checkpoint)
        return cls(checkpoint.name, checkpoint.revision, side, recipe, files=checkpoint.files)

    @property
    def kind(self) -> str:
        """What it reads: "image" or "text"."""
        return "text" if self.side is None else "image"

    @property
    def identity(self) -> list[object]:
        """What decides the vectors but for rounding. Stored runs and caches are named after it."""
        if self.recipe is None:
            return [self.revision, self.side]
        fields = dataclasses.asdict(self.recipe).items()
        recipe = {
            name: value
            for name, value in fields
            if (name, value) not in recipes.LATER_FIELDS.items()
        }
        return [self.revision, self.side, recipe]

    def __str__(self) -> str:
        revision = self.revision.removeprefix(checkpoints.FOLDER_REVISION)[:7]
        text = f"pretrained {self.name} (revision {revision})"
        if self.precision != FLOAT32:
            text += f" in {self.precision}"
        if isinstance(self.recipe, TextRecipe):
            pooling = _POOLING_WORDS[self.recipe.pooling]
            at_once = " at a time" * self.recipe.windows
            return f"{text}, the {pooling} of up to {self.recipe.max_tokens:,} tokens{at_once}"
        return text if self.side is None else f"{text} at {self.side} pixels"

    def full_recipe(self) -> TextRecipe | PictureRecipe | CaptionRecipe:
        """The recipe, which a model file of format 2 leaves to the encoder's own files."""
        kind = TextRecipe if self.side is None else PictureRecipe
        return self.recipe or kind.of_format_2(checkpoints.locate(self.name, self.revision))

    def at(self, precision: str) -> "Pretrained":
        return dataclasses.replace(self, precision=precision)

    def best_precision(self, items: Sequence[Item]) -> str:
        """Gives bfloat16 if the hardware has it, and a few of the items keep their vectors in it.

        A precision that the user has asked for comes first.
        """
        if requested := devices.requested_precision():
            return requested
        if not devices.has_bfloat16():
            return FLOAT32
        trial = items[:: math.ceil(len(items) / _TRIAL_ITEMS)]
        exact = self.at(FLOAT32).embed(trial, quietly)
        # A model may have an operation that bfloat16 lacks, or give NaN in it.
        with contextlib.suppress(InputError):
            if devices.is_faithful(self.at(BFLOAT16).embed(trial, quietly), exact):
                return BFLOAT16
        _log.info("The encoder %s runs in float32, as bfloat16 would blur these rows.", self.name)
        return FLOAT32

    def embed(self, items: Sequence[Item], on_progress: OnProgress) -> np.ndarray:
        """Returns [n, width] float32 vectors for n ≥ 1 items, computing those not cached."""
        first_rows: dict[bytes, int] = {}
        sources = np.array([first_rows.setdefault(_key(item), n) for n, item in enumerate(items)])
        vectors = np.empty((0, 0), np.float32)
        for key, vector in self._vectors({k: items[n] for k, n in first_rows.items()}, on_progress):
            if not vectors.size:  # Only a vector tells the width.
                vectors = np.empty((len(items), len(vector)), np.float32)
            vectors[first_rows[key]] = vector
        for row in np.flatnonzero(sources != np.arange(len(items))):
            vectors[row] = vectors[sources[row]]
        return vectors

    def embed_descriptions(self, texts: Sequence[str]) -> np.ndarray | None:
        """Returns [K, width] vectors for what the classes are called, to compare with `embed`'s.

        A model of pictures gives None unless it has a text side, as CLIP and SigLIP do.
        """
        if self.side is None:
            return self.embed(texts, quietly)
        recipe = CaptionRecipe.of(checkpoints.locate(self.name, self.revision))
        if recipe is None:
            return None
        return Pretrained(self.name, self.revision, None, recipe).embed(texts, quietly)

    def _vectors(
        self, items: dict[bytes, Item], on_progress: OnProgress
    ) -> Iterator[tuple[bytes, np.ndarray]]:
        """Yields each key with its vector. Few are held at a time, as all may be gigabytes."""
        if self.revision.startswith(checkpoints.FOLDER_REVISION):
            checkpoints.locate(self.name, self.revision)  # This refuses a folder that has changed.
        cache, pending = self._cache(), []
        for keys in batches(items, _KEYS_LOOKED_UP_AT_ONCE):
            found = cache.find(keys)
            yield from found.items()
            pending += [key for key in keys if key not in found]
        if pending and self.precision == BFLOAT16 and not devices.has_bfloat16():
            warn(
                f"The encoder {self.name} is set to bfloat16, which this machine has to emulate. "
                "That is several times slower than the float32 that a new fit would choose here."
            )
        for batch, computed in self._in_batches({key: items[key] for key in pending}, on_progress):
            cache.add(batch, computed)
            yield from zip(batch, computed, strict=True)
        if pending:
            devices.release_memory()

    def _in_batches(
        self, items: dict[bytes, Item], on_progress: OnProgress
    ) -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Computes the vectors, and yields them with their keys."""
        keys = list(items)
        if self.side is None:
            # Texts of similar length need little padding.
            keys.sort(key=lambda key: -len(str(items[key])))
            noun, size = "text", _BATCH_SIZE
        else:
            noun = "picture"
            size = _BATCH_SIZE if self.side <= _SMALL_SIDE else _BATCH_SIZE_OF_LARGE_PICTURES
        windows = isinstance(self.recipe, PictureRecipe) and self.recipe.windows
        for start in range(0, len(keys), size):
            on_progress(start / len(keys), f"embedding {counted(len(keys), noun)}")
            batch = [items[key] for key in keys[start : start + size]]
            inputs = batch if self.side is None else _squares(batch, self.side, windows)
            yield keys[start : start + size], self._compute(inputs)

    def _cache(self) -> Cache:
        # Caches that were named before there was a choice hold float32.
        rounding = [] if self.precision == FLOAT32 else [self.precision]
        return Cache(digest(_CACHE_FORMAT, *self.identity, *rounding))

    def _compute(self, inputs: Sequence[Item | np.ndarray]) -> np.ndarray:
        run_model = _load(self.at(FLOAT32))  # Both precisions use the same weights.
        try:
            with devices.computing_in(self.precision):
                vectors = run_model(inputs)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            nouns = "texts" if self.side is None else "pictures"
            reason = str(error).partition("\n")[0]
            raise InputError(f"The encoder {self.name} fails on these {nouns}: {reason}") from error
        if not np.isfinite(vectors).all():
            raise InputError(f"The encoder {self.name} gave values that are not finite.")
        return vectors


def _key(item: Item) -> bytes:
    return hashlib.sha256(item.encode()).digest() if isinstance(item, str) else item.key


def _squares(batch: Sequence[Item], side: int, windows: bool) -> list[np.ndarray]:
    with pictures.quiet_pillow(), concurrent.futures.ThreadPoolExecutor(_DECODING_THREADS) as pool:
        return list(
            pool.map(functools.partial(pictures.squares, side=side, windows=windows), batch)
        )


# A classifier has at most one model for pictures, that model's text side, and one for texts.
@functools.lru_cache(maxsize=3)
def _load(encoder: Pretrained) -> Callable[..., np.ndarray]:
    checkpoint = checkpoints.locate(encoder.name, encoder.revision)
    recipe = encoder.full_recipe()
    if isinstance(recipe, TextRecipe):
        network, tokenize, _ = inference.text_network(checkpoint, recipe)
        return functools.partial(inference.embed_texts, network.run, tokenize)
    if isinstance(recipe, CaptionRecipe):
        return inference.load_text_side(checkpoint, recipe)
    network = inference.picture_network(checkpoint, recipe)
    return functools.partial(inference.embed_pictures, network.run, recipe)
