"""Finding a pretrained model's files, on the Hugging Face Hub or in a folder."""

import functools
import hashlib
import importlib.util
import json
import logging
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError

_log = logging.getLogger("cll_jax")
INSTALL = "pip install 'cll-jax[encoders]', or in a checkout pip install '.[encoders]'"
FOLDER_REVISION = "files:"
# Only settings, vocabularies and plain weights are fetched: nothing that holds code or a pickle.
_FILES = ("*.json", "*.txt", "*.model", "model*.safetensors")


class EncoderFiles(NamedTuple):
    """A model's files. The revision is a commit on the Hub, or for a folder a hash of them."""

    folder: Path
    name: str
    revision: str

    @property
    def kind(self) -> str:
        """What it reads: "image" or "text"."""
        has_own_file = (self.folder / "preprocessor_config.json").is_file()
        return "image" if has_own_file or self.image_settings else "text"

    @property
    def model_type(self) -> str | None:
        return self.settings("config.json").get("model_type")

    @property
    def image_settings(self) -> dict[str, Any]:
        """The image processor's settings. Since version 5, transformers may save them nested."""
        nested = self.settings("processor_config.json").get("image_processor")
        return nested or self.settings("preprocessor_config.json")

    @property
    def files(self) -> str:
        """The revision that a folder with these same files has."""
        return FOLDER_REVISION + _hash_folder(self.folder)

    def may_be_partial(self) -> bool:
        """Whether it is a copy from the Hub that was never compared with the Hub's list of files.

        transformers fills the same cache, but only with the files that it reads itself.
        """
        if self.revision.startswith(FOLDER_REVISION):
            return False
        from huggingface_hub import errors, get_cached_repo_tree

        try:
            get_cached_repo_tree(self.name, revision=self.revision)
        except errors.CachedRepoTreeNotFoundError:
            return True
        return False

    def settings(self, file: str) -> dict[str, Any]:
        """Reads one of its JSON files. A file that it lacks is empty."""
        path = self.folder / file
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}.") from error


def is_installed() -> bool:
    return all(importlib.util.find_spec(package) for package in ("torch", "transformers"))


def locate(name: str, revision: str | None = None) -> EncoderFiles:
    """Finds or downloads a model: its latest revision, unless one is given or follows an @."""
    if not is_installed():
        raise InputError(f"The encoder {name} needs PyTorch and transformers: {INSTALL}.")
    folder = Path(os.path.expanduser(name))
    is_local = revision.startswith(FOLDER_REVISION) if revision else os.path.isdir(folder)
    if not is_local:
        name, _, commit = name.partition("@")
        folder = _download(name, commit or revision)
        return _checked(EncoderFiles(folder, name, folder.name))
    if not os.path.isdir(folder):
        raise InputError(
            f"The model was fitted with the encoder in {name}, which is not there. If it has "
            "moved, say where: --encoder=FOLDER, or load(path, encoder=...)."
        )
    checkpoint = EncoderFiles(folder, str(folder.resolve()), FOLDER_REVISION + _hash_folder(folder))
    if revision not in (None, checkpoint.revision):
        raise InputError(
            f"The encoder in {name} has changed since the model was fitted. Put the earlier "
            "files back, or fit again."
        )
    return _checked(checkpoint)


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars

    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise InputError(f"The encoder {name} is neither a folder nor a Hugging Face model name.")
    try:
        if not try_to_load_from_cache(name, "config.json", revision=revision):
            _log.info("Downloading the encoder %s from the Hugging Face Hub.", name)
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except Exception as error:  # The client passes on the errors of its HTTP library.
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"The encoder {name} is not a folder here, and could not be downloaded from the "
            f"Hugging Face Hub ({reason}). Check the name and the connection."
        ) from error


def _checked(checkpoint: EncoderFiles) -> EncoderFiles:
    """Refuses files that transformers cannot load, or could not load safely."""
    if checkpoint.model_type is None:
        raise InputError(
            f"The encoder {checkpoint.name} is no model of the transformers library: it has no "
            "config.json with a model_type."
        )
    shards = checkpoint.settings("model.safetensors.index.json").get("weight_map", {}).values()
    has_weights = any(checkpoint.folder.glob("model*.safetensors"))
    if not has_weights or not all(str(shard).endswith(".safetensors") for shard in shards):
        raise InputError(
            f"The encoder {checkpoint.name} has no model.safetensors. Weights in other formats "
            "can run code, so they are not loaded."
        )
    # transformers would follow an adapter to another model, at no fixed revision.
    if (checkpoint.folder / "adapter_config.json").exists():
        raise InputError(
            f"The encoder {checkpoint.name} has an adapter. Merge it into the weights."
        )
    return checkpoint


def _hash_folder(folder: Path) -> str:
    paths = {path for pattern in (*_FILES, "1_Pooling/*.json") for path in folder.glob(pattern)}
    try:
        return digest(
            {
                path.relative_to(folder).as_posix(): _hash_file(path.resolve(), _stamp(path))
                for path in filter(Path.is_file, paths)
            }
        )
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


# Every prediction checks the folder, and weights are large, so a file is hashed again only when
# its stamp has changed.
@functools.lru_cache(maxsize=256)
def _hash_file(path: Path, stamp: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
