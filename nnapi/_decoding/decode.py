"""The decoders. They differ only in the region that they choose."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from nnapi._decoding.arguments import fraction, pair, positive_range
from nnapi._decoding.file import Source, open_image
from nnapi._decoding.samples import OUTPUT_TYPES, WHITE, converted, packed
from nnapi._graph.data_types import Array
from nnapi._graph.operators.arguments import convert, finite, one_of, positive, unsigned

MAX_PIXELS = 2**27


class DecodeOptions(TypedDict, total=False):
    """The keyword arguments of `decode`, which the other decoders take too."""

    output_type: str
    dtype: DTypeLike
    adjust_orientation: bool
    max_pixels: int


class _Region(NamedTuple):
    top: int
    left: int
    height: int
    width: int


def peek_shape(source: Source, *, adjust_orientation: bool = True) -> tuple[int, int, int]:
    """Height, width and channels, from the header: the shape that `output_type="any"` gives."""
    with open_image(source, adjust_orientation) as image:
        return image.shape


def decode(
    source: Source,
    *,
    output_type: str = "rgb",
    dtype: DTypeLike = "uint8",
    adjust_orientation: bool = True,
    max_pixels: int = MAX_PIXELS,
) -> Array:
    """A path, bytes or a binary file as an array of height x width x channels.

    `output_type` is "rgb", "bgr", "gray", "ycbcr", or "any" for the file's own channels with alpha.
    White is 255 in "uint8", 65535 in "uint16" and 1 in "float32". A file that is damaged, or whose
    header states more than `max_pixels`, raises `OperationError`.
    """
    return _decode_region(
        source,
        lambda height, width: _Region(0, 0, height, width),
        output_type=output_type,
        dtype=dtype,
        adjust_orientation=adjust_orientation,
        max_pixels=max_pixels,
    )


def decode_crop(
    source: Source,
    size: int | Sequence[int],
    position: float | Sequence[float] = (0.5, 0.5),
    **options: Unpack[DecodeOptions],
) -> Array:
    """A window of `size`, (height, width). `position` slides it from (0, 0) to (1, 1).

    Those are the top left and bottom right corners; the default is the centre.
    """
    rows, columns = convert("size", pair(positive), size)
    down, along = convert("position", pair(fraction), position)

    def region(height: int, width: int) -> _Region:
        return _Region(
            round(down * (height - rows)), round(along * (width - columns)), rows, columns
        )

    return _decode_region(source, region, **options)


def decode_slice(
    source: Source,
    anchor: Sequence[float],
    shape: Sequence[float],
    *,
    relative: bool = False,
    **options: Unpack[DecodeOptions],
) -> Array:
    """The part of `shape`, (height, width), that starts at `anchor`, (top, left).

    Both are in pixels, or in fractions of the image if `relative`.
    """
    if not relative:
        fixed = _Region(
            *convert("anchor", pair(unsigned), anchor), *convert("shape", pair(positive), shape)
        )
        return _decode_region(source, lambda height, width: fixed, **options)
    down, along = convert("anchor", pair(fraction), anchor)
    tall, wide = convert("shape", pair(fraction), shape)

    def region(height: int, width: int) -> _Region:
        # The ends are rounded, and not the lengths, so that neighbouring slices meet exactly.
        top, bottom = round(down * height), round((down + tall) * height)
        left, right = round(along * width), round((along + wide) * width)
        return _Region(top, left, bottom - top, right - left)

    return _decode_region(source, region, **options)


def decode_random_crop(
    source: Source,
    *,
    area: Sequence[float] = (0.08, 1.0),
    aspect_ratio: Sequence[float] = (3 / 4, 4 / 3),
    num_attempts: int = 10,
    seed: int | np.random.Generator | None = None,
    **options: Unpack[DecodeOptions],
) -> Array:
    """A random window, whose share of the image and width over height lie in these ranges.

    If no attempt fits, it is the largest window with an allowed ratio and no more than the area.
    """
    least_area, most_area = convert("area", positive_range(fraction), area)
    narrowest, widest = convert("aspect_ratio", positive_range(finite), aspect_ratio)
    attempts = convert("num_attempts", positive, num_attempts)
    random = np.random.default_rng(seed)

    def sides(pixels: float, ratio: float) -> tuple[int, int]:
        return max(1, round(math.sqrt(pixels / ratio))), max(1, round(math.sqrt(pixels * ratio)))

    def region(height: int, width: int) -> _Region:
        for _ in range(attempts):
            ratio = math.exp(random.uniform(math.log(narrowest), math.log(widest)))
            rows, columns = sides(height * width * random.uniform(least_area, most_area), ratio)
            if rows <= height and columns <= width:
                break
        else:
            ratio = min(max(width / height, narrowest), widest)
            pixels = min(height * width * most_area, height**2 * ratio, width**2 / ratio)
            rows, columns = sides(pixels, ratio)
        top, left = random.integers([height - rows + 1, width - columns + 1]).tolist()
        return _Region(top, left, rows, columns)

    return _decode_region(source, region, **options)


def _decode_region(
    source: Source,
    choose_region: Callable[[int, int], _Region],
    *,
    output_type: str = "rgb",
    dtype: DTypeLike = "uint8",
    adjust_orientation: bool = True,
    max_pixels: int = MAX_PIXELS,
) -> Array:
    convert("output_type", one_of(*OUTPUT_TYPES), output_type)
    type_name = convert("dtype", one_of(*WHITE), np.dtype(dtype).name)
    with open_image(source, adjust_orientation, max_pixels) as image:
        height, width, _ = image.shape
        top, left, rows, columns = choose_region(height, width)
        if not (0 <= top < top + rows <= height and 0 <= left < left + columns <= width):
            raise ValueError(
                f"{image.name}: a region of {rows} x {columns} at ({top}, {left}) "
                f"does not lie in an image of {height} x {width}"
            )
        samples = image.samples()[top : top + rows, left : left + columns]
    return packed(converted(samples, output_type, type_name))
