"""Turning a file's bytes into lines of text."""

import gzip
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import chardet

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn

_SAMPLE_LINES = 200
_CODE_PAGES = (*(f"cp{page}" for page in range(1250, 1257)), "cp932", "cp949", "gb18030")
# A guess that is this near the best in confidence is its rival.
_RIVAL = 0.8
# Western files are by far the commonest, and Turkish differs from them in only a few letters. Real
# text in another alphabet wins by a wide margin.
_FAVOURED = {"Windows-1252": 2, "Windows-1254": 2} | {f"Windows-125{n}": 0.5 for n in "1356"}
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


def open_file(path: Path, mode: str = "rb", **options: Any) -> IO[Any]:
    """Opens the file, and unpacks it if its name ends in .gz."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def detect_encoding(path: Path) -> str:
    """Asks chardet about the first lines that are not plain ASCII, and warns of a code page."""
    with open_file(path) as file:
        telling = (line for line in file if not line.isascii() or b"\0" in line)
        lines = list(itertools.islice(telling, _SAMPLE_LINES))
    # Without a space before it, chardet takes a first word such as BMW for the start of a bitmap.
    sample = re.sub(rb"^(?=\w)", b" ", b"".join(lines))
    guesses = chardet.detect_all(sample, True, include_encodings=_UNICODE + _CODE_PAGES)
    merit = {g["encoding"]: g["confidence"] * _FAVOURED.get(str(g["encoding"]), 1) for g in guesses}
    if (encoding := max(merit, key=merit.__getitem__)) is None:
        raise InputError(
            f"{path} is not a table in a known format and encoding. Check its extension, or give "
            "--encoding."
        )
    if not encoding.lower().startswith("utf"):
        rivals = [each for each in merit if merit[each] >= _RIVAL * merit[encoding]]
        for line in lines:
            readings = {line.decode(e, "replace").strip()[:200]: e for e in reversed(rivals) if e}
            if len(readings) > 1:
                choices = " or ".join(f"{text!r} (--encoding={e})" for text, e in readings.items())
                raise InputError(
                    f"{path} is not UTF-8, and could say {choices}. Give the right one."
                )
        example = lines[0].decode(encoding, errors="replace").strip()[:200]
        warn(f"{path} is read as {encoding}, as in {example!r}. If that is wrong, give --encoding.")
    return encoding.lower()


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yields the lines, each with the line end that it has in the file."""
    try:
        with open_file(path, "rt", encoding=encoding, newline="") as file:
            yield from file
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding} ({getattr(error, 'reason', error)}). "
            "Save it as UTF-8, or give the right --encoding."
        ) from error
