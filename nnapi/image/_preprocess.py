"""From uint8 pixels to a model's input: resize, centre crop, scale, normalise, lay out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from nnapi._api.builder import MLGraphBuilder
from nnapi._api.operand import MLOperand
from nnapi._decoding.arguments import one_or, pair
from nnapi._graph.operators.arguments import convert, finite, one_of, positive
from nnapi.image._resample import FILTERS, Plan, Sampling, resample, rows_go_first

LAYOUTS = ("nchw", "nhwc")
DATA_TYPES = ("float32", "float16", "uint8")


class PreprocessOptions(TypedDict, total=False):
    """What `preprocess` and `ImageModel` both take."""

    resize: int | Sequence[int] | None
    interpolation: str
    scale: float
    mean: float | Sequence[float]
    std: float | Sequence[float]


class Window(NamedTuple):
    """The pixels along one axis that the output depends on, and how they are sampled."""

    pixels: slice
    sampling: Sampling


@dataclass(frozen=True)
class Recipe:
    """Checked options, with every default filled in."""

    size: tuple[int, int]
    layout: str
    data_type: str
    resize: int | tuple[int, int] | None
    interpolation: str
    scale: float
    mean: tuple[float, ...]  # one for each channel
    std: tuple[float, ...]

    @classmethod
    def checked(
        cls,
        channels: int,
        size: int | Sequence[int],
        layout: str,
        data_type: DTypeLike,
        *,
        resize: int | Sequence[int] | None = None,
        interpolation: str = "bilinear",
        scale: float | None = None,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
    ) -> "Recipe":
        type_name = convert("the data type", one_of(*DATA_TYPES), np.dtype(data_type).name)
        if scale is None:
            scale = 1 if type_name == "uint8" else 1 / 255
        recipe = cls(
            height_and_width := convert("size", pair(positive), size),
            convert("layout", one_of(*LAYOUTS), layout),
            type_name,
            _checked_resize(resize, height_and_width),
            convert("interpolation", one_of(*FILTERS), interpolation),
            convert("scale", finite, scale),
            convert("mean", one_or(channels, finite), mean),
            convert("std", one_or(channels, finite), std),
        )
        if 0 in recipe.std:
            raise TypeError(f"std cannot be 0, got {std!r}")
        return recipe

    @property
    def shape(self) -> tuple[int, ...]:
        channels = len(self.mean)
        return (1, channels, *self.size) if self.layout == "nchw" else (1, *self.size, channels)

    def windows(self, height: int, width: int) -> tuple[Window, Window]:
        """For the rows and the columns of an image of this size."""
        rows, columns = self._resized(height, width)
        return self._window(height, rows, self.size[0]), self._window(width, columns, self.size[1])

    def rows_first(self, height: int, width: int) -> bool:
        return rows_go_first((height, width), self._resized(height, width))

    def apply(
        self,
        builder: MLGraphBuilder,
        pixels: MLOperand,
        samplings: MLOperand,
        plan: Plan,
    ) -> MLOperand:
        """Add the nodes, for pixels that are already cut to their windows."""
        levels = resample(builder, pixels, samplings, plan, self.size, self.interpolation)
        mean, std = np.array(self.mean), np.array(self.std)
        gain, offset = (builder.constant(it.astype("f4")) for it in (self.scale / std, mean / std))
        result = levels * gain - offset
        if self.data_type == "uint8":
            result = builder.round_even(result)
        if self.layout == "nchw":
            result = builder.transpose(result, permutation=[2, 0, 1])
        return builder.cast(builder.reshape(result, self.shape), self.data_type)

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if isinstance(self.resize, tuple):
            return self.resize
        rows, columns = self.size if self.resize is None else (self.resize, self.resize)
        # The longer side is rounded down, as torchvision and timm do.
        return max(rows, columns * height // width), max(columns, rows * width // height)

    def _window(self, length: int, resized: int, kept: int) -> Window:
        step = length / resized
        start = round((resized - kept) / 2) * step
        margin = FILTERS[self.interpolation].radius * max(step, 1)
        first = max(0, math.floor(start - margin))
        end = min(length, math.ceil(start + kept * step + margin))
        return Window(slice(first, end), Sampling(start - first, step, end - first))


def _checked_resize(
    resize: int | Sequence[int] | None, size: tuple[int, int]
) -> int | tuple[int, int] | None:
    if resize is None:
        return None
    rows, columns = convert("resize", pair(positive), resize)
    if rows < size[0] or columns < size[1]:
        raise TypeError(f"a crop of {size[0]} x {size[1]} does not fit in a resize to {resize}")
    return rows if np.size(resize) == 1 else (rows, columns)


def preprocess(
    builder: MLGraphBuilder,
    pixels: MLOperand,
    size: int | Sequence[int],
    *,
    layout: str = "nchw",
    data_type: DTypeLike = "float32",
    **options: Unpack[PreprocessOptions],
) -> MLOperand:
    """Add nodes that turn uint8 height x width x channels into a batch of one image of `size`.

    The image is resized with antialiasing, "bilinear" or "bicubic": its shorter side to `resize`,
    or both sides if that is a pair, or by default until it just covers `size`. Its centre is cut
    out, and becomes `(pixel * scale - mean) / std`, where `scale` is 1/255 for floats by default.
    """
    if not isinstance(pixels, MLOperand) or pixels.data_type != "uint8" or len(pixels.shape) != 3:
        raise TypeError(
            f"pixels must be a uint8 operand of [height, width, channels], not {pixels}"
        )
    height, width, channels = pixels.shape
    recipe = Recipe.checked(channels, size, layout, data_type, **options)
    rows, columns = recipe.windows(height, width)
    down, along = rows.sampling, columns.sampling
    starts = [rows.pixels.start, columns.pixels.start, 0]
    needed = builder.slice(pixels, starts, [down.length, along.length, channels])
    samplings = builder.constant(np.array([down, along], np.float32))
    plan = Plan((down.step, along.step), recipe.rows_first(height, width))
    return recipe.apply(builder, needed, samplings, plan)
