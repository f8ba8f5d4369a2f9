"""The papers' four data sets and CIFAR-100: finding or downloading their official files."""

import dataclasses
import functools
import gzip
import hashlib
import itertools
import logging
import math
import tarfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax._base.files import cache_dir, scratch_folder
from cll_jax.datasets.dataset import PARTS

_log = logging.getLogger("cll_jax")
# The seconds to wait for a connection, and then for the next bytes.
_TIMEOUT = (4, 20)
_GZIP_MAGIC = b"\x1f\x8b"

_CIFAR_SHAPE = (3, 32, 32)
_MNIST_SHAPES = ((60_000, 28, 28), (60_000,), (10_000, 28, 28), (10_000,))


class File(NamedTuple):
    """An official file.

    Attributes:
        name: its name at the official address.
        sha256: the hash of its bytes there.
        unpacked_sha256: the hash of its contents, if known. Distributions compress the same
            contents anew, and other tools leave them unpacked.
    """

    name: str
    sha256: str
    unpacked_sha256: str | None = None


def download_folder(name: str) -> Path:
    return cache_dir() / "datasets" / name


def copies_of(file: File, folders: Sequence[Path]) -> list[Path]:
    """Lists the files in the folders that have this one's name, with or without its .gz."""
    names = (file.name, file.name.removesuffix(".gz"))
    return [folder / name for folder in folders for name in names if (folder / name).is_file()]


def is_genuine(path: Path, file: File) -> bool:
    try:
        with path.open("rb") as stored:
            if hashlib.file_digest(stored, "sha256").hexdigest() == file.sha256:
                return True
        return file.unpacked_sha256 is not None and contents_sha256(path) == file.unpacked_sha256
    except (OSError, EOFError, zlib.error):
        return False


def contents_sha256(path: Path) -> str:
    return hashlib.sha256(unpacked(path)).hexdigest()


def unpacked(path: Path) -> bytes:
    """Returns a file's contents, whether or not it is gzipped."""
    raw = path.read_bytes()
    return gzip.decompress(raw) if raw.startswith(_GZIP_MAGIC) else raw


def download(url: str, file: File, folder: Path, advice: str) -> Path:
    """Downloads and verifies a file. If that fails, the error ends with the `advice`."""
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    _log.info("Downloading %s into %s.", url, folder)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT, chunk_size=2**16)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as scratch:
            fetched = pooch.retrieve(url, file.sha256, file.name, scratch, downloader=downloader)
            return Path(fetched).replace(folder / file.name)
    except OSError as error:
        raise InputError(f"Could not download {url}. {advice}\nThe cause: {error}") from error
    except ValueError as error:
        raise InputError(f"{url} arrived with the wrong sha256. {advice}") from error


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """Where a data set comes from.

    Attributes:
        address: the official one, to which each file's name is added.
        files: in the order that `read` takes them.
        read: makes the four arrays from the files' paths.
        torchvision_folder: where torchvision keeps the same files, below its root.
        caveat: what a user should know when the download fails.
        files_of: another set whose files these are, so that both use one copy.
    """

    address: str
    files: tuple[File, ...]
    read: Callable[[list[Path]], Arrays]
    torchvision_folder: str = ""
    caveat: str = ""
    files_of: str = ""


def read_benchmark(name: str, data_dir: Path | None) -> Arrays:
    """Reads the files from `data_dir` or from the cache, and downloads those that neither has."""
    benchmark = BENCHMARKS[name]
    home = benchmark.files_of or name
    folders = [cache := download_folder(home)]
    if data_dir:
        folders = [data_dir / each for each in (name, home, "", benchmark.torchvision_folder)]
        folders.append(cache)
    paths, impostors = {}, []
    for file in benchmark.files:
        copies = copies_of(file, folders)
        if genuine := next((path for path in copies if is_genuine(path, file)), None):
            paths[file] = genuine
        else:
            impostors += copies
    missing = [file for file in benchmark.files if file not in paths]
    if missing and name == "kmnist" and (arrays := _read_unpacked_kmnist(folders)):
        return arrays
    for index, file in enumerate(missing):
        names = ", ".join(other.name for other in missing[index:])
        advice = f"Put a copy of {names} in {cache}, or in a folder given as --data_dir."
        if impostors:
            advice += f" {impostors[0]} is not {name}'s file: its sha256 differs."
        if benchmark.caveat:
            advice += f" {benchmark.caveat}"
        paths[file] = download(benchmark.address + file.name, file, cache, advice)
    return benchmark.read([paths[file] for file in benchmark.files])


def _read_unpacked_kmnist(folders: list[Path]) -> Arrays | None:
    """Reads Kuzushiji-MNIST as torchvision unpacks it, if one of the folders is named for it.

    The hashes of its unpacked files are not known, and MNIST's and Fashion-MNIST's files have the
    same names. So they are known by their folder, by their shapes, and by not being those two's.
    """
    names = [file.name.removesuffix(".gz") for file in BENCHMARKS["kmnist"].files]
    others = {file.unpacked_sha256 for each in BENCHMARKS.values() for file in each.files}
    for folder in map(Path.absolute, folders):
        paths = [folder / name for name in names]
        is_named_so = "kmnist" in (folder.name.casefold(), folder.parent.name.casefold())
        if not (is_named_so and all(map(Path.is_file, paths))):
            continue
        try:
            if any(contents_sha256(path) in others for path in paths):
                continue
            arrays = read_idx_files(paths)
        except (OSError, IndexError, ValueError) as error:
            raise InputError(f"Cannot read the files in {folder}: {error}.") from error
        if tuple(array.shape for array in arrays.values()) == _MNIST_SHAPES:
            _log.warning("The unpacked files in %s are taken for kmnist, with no checksum.", folder)
            return arrays
    return None


def read_idx_files(paths: list[Path]) -> Arrays:
    """Reads four IDX files, in the order of PARTS."""
    arrays = {}
    for part, path in zip(PARTS, paths, strict=True):
        raw = unpacked(path)
        # The fourth byte counts the axes, and their lengths follow as big-endian integers.
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
        arrays[part] = np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    return arrays


def read_cifar_archive(paths: list[Path], class_bytes: int = 1, chosen: int = 0) -> Arrays:
    """Reads CIFAR's binary form, in which a record is its classes and then 3 × 32 × 32 bytes.

    CIFAR-10 has one byte of classes. CIFAR-100 has two: the superclass, and then the class.
    """
    batches, record_bytes = {}, class_bytes + math.prod(_CIFAR_SHAPE)
    with tarfile.open(paths[0]) as archive:
        for member in archive:
            if member.name.endswith(".bin") and (file := archive.extractfile(member)):
                records = np.frombuffer(file.read(), np.uint8).reshape(-1, record_bytes)
                batches[Path(member.name).stem.removesuffix("_batch")] = records
    test = batches.pop("test")
    train = np.concatenate([batches[name] for name in sorted(batches)])
    arrays: Arrays = {}
    for split, records in (("train", train), ("test", test)):
        images = records[:, class_bytes:].reshape(-1, *_CIFAR_SHAPE).transpose(0, 2, 3, 1)
        arrays |= {f"x_{split}": np.ascontiguousarray(images), f"y_{split}": records[:, chosen]}
    return arrays


def _mnist_like(
    address: str, sha256: list[str], unpacked_sha256: list[str], torchvision: str, caveat: str = ""
) -> Benchmark:
    kinds = ("images-idx3", "labels-idx1")
    names = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in kinds]
    files = itertools.starmap(File, itertools.zip_longest(names, sha256, unpacked_sha256))
    return Benchmark(address, tuple(files), read_idx_files, f"{torchvision}/raw", caveat)


def _cifar(classes: int, sha256: str, read: Callable[[list[Path]], Arrays]) -> Benchmark:
    stem = f"cifar-{classes}"
    return Benchmark(
        "https://www.cs.toronto.edu/~kriz/",
        (File(f"{stem}-binary.tar.gz", sha256),),
        read,
        caveat=(
            f"torchvision's {stem}-python.tar.gz will not do: it holds pickles, which can run code."
        ),
        files_of=f"cifar{classes}",
    )


_CIFAR100_SHA256 = "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
_read_cifar100 = functools.partial(read_cifar_archive, class_bytes=2)

BENCHMARKS = {
    "mnist": _mnist_like(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        [
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ],
        unpacked_sha256=[
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ],
        torchvision="MNIST",
    ),
    "fashion_mnist": _mnist_like(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        [
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ],
        unpacked_sha256=[
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ],
        torchvision="FashionMNIST",
    ),
    "kmnist": _mnist_like(
        "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
        [
            "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
            "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
            "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
            "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
        ],
        unpacked_sha256=[],
        torchvision="KMNIST",
        caveat=(
            "Its makers name no other address, and this one has been reported unreachable. "
            "If torchvision has a copy, give its root folder as --data_dir."
        ),
    ),
    "cifar10": _cifar(
        10, "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd", read_cifar_archive
    ),
    "cifar100": _cifar(100, _CIFAR100_SHA256, functools.partial(_read_cifar100, chosen=1)),
    "cifar20": _cifar(100, _CIFAR100_SHA256, functools.partial(_read_cifar100, chosen=0)),
}
