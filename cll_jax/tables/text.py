"""Turning a file's bytes into lines of text."""

import gzip
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import chardet

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed, warn

_BLOCK_BYTES = 2**20
_SAMPLE_WORDS, _START_BYTES = 2_000, 4096
# In East Asian encodings, the second byte of a character may be any from @ upwards.
_NON_ASCII_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*[\x80-\xff][@-~\x80-\xff]*")
# chardet's models are of prose, and on a few bare names it takes ñ for ń. Among these common
# Western words it needs real evidence before it prefers another code page to Windows-1252.
_WESTERN_CONTEXT = b"anche con los non tutti de che und"
# Few files are Baltic or Vietnamese, and Scandinavian and French ones are mistaken for them.
_RARE_ENCODINGS = ("cp1257", "cp1258")


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    """Opens the file, and unpacks it if its name ends in .gz."""
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def blocks(path: Path) -> Iterator[bytes]:
    """Yields the file's bytes in blocks that end where a line does."""
    with open_bytes(path) as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline(_BLOCK_BYTES)


def detect_encoding(path: Path) -> str:
    """Asks chardet for the encoding. A code page is never certain, so it comes with a warning."""
    sample = _encoding_sample(path)
    if sample == _WESTERN_CONTEXT:  # The file is ASCII.
        return "utf-8"
    encoding = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=_RARE_ENCODINGS,
        prefer_superset=True,
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a table: CSV, TSV, Parquet, Excel or JSON.")
    if not encoding.lower().startswith("utf"):
        _check_code_page(path, sample, encoding)
    return encoding.lower()


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yields the lines, each with the line end that it has in the file."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield from file
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding} ({getattr(error, 'reason', error)}). "
            "Save it as UTF-8, or give the right --encoding."
        ) from error


def _encoding_sample(path: Path) -> bytes:
    """Collects the words that are not ASCII, which may first appear far into a large file."""
    start = next(blocks(path), b"")[:_START_BYTES]
    if len(re.findall(rb"[\0-\x08]", start)) > 1 + len(start) / 100:
        # UTF-16 and binary files cannot be cut into words. Digits and punctuation become letters,
        # since chardet takes the byte order in which the text has more letters.
        return re.sub(rb"[!-@]", b"a", start)
    words: list[bytes] = []
    for block in itertools.filterfalse(bytes.isascii, blocks(path)):
        lines = itertools.filterfalse(bytes.isascii, block.splitlines())
        words += _NON_ASCII_WORD.findall(b"\n".join(lines))
        if len(words) > _SAMPLE_WORDS:
            break
    # Before a space, the à that ends an Italian word would count as a common Russian ending.
    return b",".join([*dict.fromkeys(words), _WESTERN_CONTEXT])


def _check_code_page(path: Path, sample: bytes, encoding: str) -> None:
    """Shows some words as they were read, and refuses UTF-8 that has a few stray bytes."""
    words = list(itertools.filterfalse(bytes.isascii, sample.split(b",")))
    as_utf8 = [word.decode(errors="replace") for word in words]
    broken = [word for word in as_utf8 if "\ufffd" in word]
    if 0 < 2 * len(broken) <= len(words):
        raise InputError(
            f"{path} is UTF-8 text with some bytes of another encoding, as in "
            f"{listed(broken[:3])}. Correct them, or give --encoding."
        )
    examples = listed(word.decode(encoding, errors="replace") for word in words[:3])
    warn(f"{path} is read as {encoding}, with {examples}. If that is wrong, give --encoding.")
