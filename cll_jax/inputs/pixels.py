"""Preprocessing of a column of pictures for a network that learns from their pixels."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, counted, listed, quietly, warn
from cll_jax.inputs.arrays import Inputs
from cll_jax.inputs.column_kinds import IGNORED, LeftOutWarning, header_of
from cll_jax.inputs.columns import Column
from cll_jax.inputs.encoders.pictures import PictureFile, find_pictures, quiet_pillow, square
from cll_jax.inputs.rows import Rows
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text

# The pictures' usual side is kept within these.
SIDES = range(16, 65)
_GREY = 128
_NOT_READ = "effort high reads only the pictures"


@dataclasses.dataclass(frozen=True)
class PixelPreprocessor:
    """Gives the largest square in the middle of each picture, as [side, side, 3] from 0 to 1.

    Attributes:
        columns: all those of the training table. One is of kind "image", and the rest left out.
    """

    columns: tuple[Column, ...]
    side: int

    encoders: ClassVar[tuple[()]] = ()

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, kinds: Mapping[str, str], on_progress: OnProgress
    ) -> tuple["PixelPreprocessor", Rows]:
        """Returns the preprocessor and the inputs. `kinds` comes from `ColumnKinds.resolve`."""
        wanted = {name: kind for name, kind in kinds.items() if kind != IGNORED}
        if list(wanted.values()) != ["image"]:
            raise InputError(
                "Effort high learns from one column of pictures and nothing else. Name that one as "
                "--image_column, or in Python image_column=, or else leave effort out."
            )
        (name,) = wanted
        files = _files(frame, name, on_progress)
        if not any(files):
            raise InputError(f"Column {name!r} is empty, so it has no pictures.")
        usual = np.median([file.shorter_side for file in files if file])
        side = int(np.clip(usual, SIDES[0], SIDES[-1]))
        columns = tuple(
            Column(name, "image", f"{side} × {side} pixels")
            if each == name
            else Column(each, "left out", kinds.get(each, _NOT_READ))
            for each in map(as_text, frame.columns)
        )
        if unread := [column.name for column in columns if column.note == _NOT_READ]:
            warn(f"Left out {listed(unread)}, since {_NOT_READ}.", LeftOutWarning)
        fitted = cls(columns, side)
        return fitted, fitted._pixels(files, on_progress)

    @property
    def num_columns(self) -> int:
        return len(self.columns)

    @property
    def example_shape(self) -> tuple[int, ...]:
        """The shape of one row of the network's inputs."""
        return self.side, self.side, 3

    def transform(self, x: Inputs, on_progress: OnProgress = quietly) -> Rows:
        """Reads all the pictures. A plain list of their files will do for a table."""
        (name,) = (column.name for column in self.columns if column.kind == "image")
        frame = x.to_frame(name) if isinstance(x, pd.Series) else x
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"X must be a table with the model's column of pictures, {name!r}.")
        return self._pixels(_files(frame, name, on_progress), on_progress)

    def first_guess(self, inputs: Rows, descriptions: Sequence[str]) -> None:
        """Nothing here can be compared with a text, as `EmbeddingPreprocessor`'s inputs can."""

    def _pixels(self, files: Sequence[PictureFile | None], on_progress: OnProgress) -> Rows:
        pixels = np.full((len(files), *self.example_shape), _GREY, np.uint8)
        stage = f"reading {counted(len(files), 'picture')}"
        with quiet_pillow():
            for row, file in enumerate(files):
                on_progress(row / len(files), stage)
                if file:
                    pixels[row] = square(file, self.side)
        return Rows(pixels.shape, lambda rows: pixels[rows] / np.float32(255))


def _files(frame: pd.DataFrame, name: str, on_progress: OnProgress) -> list[PictureFile | None]:
    style, (spelling,) = style_of(frame), header_of(frame).require([name])
    (files,) = find_pictures([frame[spelling]], style, on_progress)
    if gaps := [row for row, file in zip(frame.index, files, strict=True) if file is None]:
        warn(
            f"Column {name!r} is empty in {counted(len(gaps), 'row')}, first in "
            f"{style.place(gaps[0])}. A grey picture stands in."
        )
    return files
