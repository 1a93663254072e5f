"""Operators that interpolate an image at coordinates which the model computes."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.convolution import kernel_of
from nnapi._onnx.converters.registry import Ints, Result, choice, converts
from nnapi._onnx.converters.resize import cubic_far, cubic_near
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.converters.windows import stated_windows
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.host import RunOnHostError

_CUBIC_A = -0.75
_MOST_SAMPLES = 4  # along the side of a bin, for which RoiAlign has nodes for each one


class _Tap(NamedTuple):
    position: MLOperand  # whole numbers, in float32
    weight: MLOperand


def _nearest_taps(b: Emitter, x: MLOperand) -> list[_Tap]:
    return [_Tap(b.round_even(x), b.constant(1, "float32"))]


def _linear_taps(b: Emitter, x: MLOperand) -> list[_Tap]:
    first = b.floor(x)
    return [_Tap(first, 1 - (x - first)), _Tap(first + 1, x - first)]


def _cubic_taps(b: Emitter, x: MLOperand) -> list[_Tap]:
    first = b.floor(x)
    kernels = {-1: cubic_far, 0: cubic_near, 1: cubic_near, 2: cubic_far}
    return [
        _Tap(first + n, kernel(b.abs(x - first - n), _CUBIC_A)) for n, kernel in kernels.items()
    ]


_TAPS: dict[str, Callable[[Emitter, MLOperand], list[_Tap]]] = {
    "nearest": _nearest_taps,
    **dict.fromkeys(("linear", "bilinear"), _linear_taps),
    **dict.fromkeys(("cubic", "bicubic"), _cubic_taps),
}


def _reflected(b: Emitter, x: MLOperand, low: float, high: float) -> MLOperand:
    if low == high:
        return x
    period = 2 * (high - low)
    offset = x - low
    return b.abs(offset - b.round_even(offset / period) * period) + low


def _zero_outside(b: Emitter, tap: _Tap, size: int) -> _Tap:
    inside = b.equal(tap.position, b.clamp(tap.position, min_value=0, max_value=size - 1))
    return _Tap(tap.position, b.where(inside, tap.weight, b.constant(0, "float32")))


def _weighted_corners(
    b: Emitter, x: MLOperand, taps: Sequence[Sequence[_Tap]]
) -> Iterator[MLOperand]:
    """`[batch, channels, points]` for each way to take one tap from every spatial axis.

    The taps broadcast together to the batch, followed by the points in any shape.
    """
    batch, channels, *sizes = x.shape
    image = merged(b, b.as_type(x, "float32"), 2, len(x.shape))

    def flattened(tap: _Tap, axis: int) -> _Tap:
        inside = b.clamp(tap.position, min_value=0, max_value=sizes[axis] - 1)
        return tap._replace(position=b.cast(inside, "int32") * math.prod(sizes[axis + 1 :]))

    offsets = [[flattened(tap, axis) for tap in each] for axis, each in enumerate(taps)]
    for corner in itertools.product(*offsets):
        places = reduce(b.add, [tap.position for tap in corner])
        weight = b.expand(reduce(b.mul, [tap.weight for tap in corner]), places.shape)
        row = [batch, 1, math.prod(places.shape) // batch]
        spread = b.expand(b.reshape(places, row), [batch, channels, row[2]])
        yield b.gather_elements(image, spread, axis=2) * b.reshape(weight, row)


@converts("GridSample")
def grid_sample(
    b: Emitter,
    x: MLOperand,
    grid: MLOperand,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Result:
    taps_at = choice("mode", mode, _TAPS)
    choice("padding_mode", padding_mode, dict.fromkeys(("zeros", "border", "reflection")))
    sizes, rank = x.shape[2:], len(x.shape) - 2
    points = b.reshape(b.as_type(grid, "float32"), [x.shape[0], math.prod(grid.shape[1:-1]), rank])
    points = b.permuted(points, [0, 2, 1])
    taps = []
    for axis, size in enumerate(sizes):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        centres = (b.part(points, 1, rank - 1 - axis, 1) + 1) * ((high - low) / 2) + low
        if padding_mode == "reflection" and mode == "nearest":
            centres = _reflected(b, centres, low, high)
        taps.append(taps_at(b, centres))
        if padding_mode == "zeros":
            taps[-1] = [_zero_outside(b, tap, size) for tap in taps[-1]]
        elif padding_mode == "reflection":
            taps[-1] = [
                tap._replace(position=_reflected(b, tap.position, low, high)) for tap in taps[-1]
            ]
    result = b.as_type(reduce(b.add, _weighted_corners(b, x, taps)), x.data_type)
    return b.reshape(result, [*x.shape[:2], *grid.shape[1:-1]])


def _bilinear_taps_inside(b: Emitter, x: MLOperand, size: int) -> list[_Tap]:
    """As RoiAlign samples: the edge reaches one pixel past the image, and beyond that is 0."""
    inside = b.cast(b.equal(x, b.clamp(x, min_value=-1, max_value=size)), "float32")
    taps = _linear_taps(b, b.clamp(x, min_value=0, max_value=size - 1))
    return [tap._replace(weight=tap.weight * inside) for tap in taps]


@converts("RoiAlign")
def roi_align(
    b: Emitter,
    x: MLOperand,
    rois: MLOperand,
    batch_indices: MLOperand,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Result:
    if sampling_ratio < 1:
        raise RunOnHostError  # the size of each region decides its number of samples
    combine, pool = choice(
        "mode", mode, {"avg": (b.add, b.reduce_mean), "max": (b.max, b.reduce_max)}
    )
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0, "": 0.5 if b.node.opset >= 16 else 0}
    shift = choice("coordinate_transformation_mode", coordinate_transformation_mode, shifts)
    count, (batch, channels, *sizes) = rois.shape[0], x.shape
    b.check_indices(batch_indices, batch, from_end=False)
    corners = b.reshape(b.as_type(rois, "float32") * spatial_scale - shift, [count, 4, 1, 1])
    left, top, right, bottom = b.split(corners, 4, axis=1)
    images = b.reshape(b.cast(batch_indices, "float32"), [count, 1, 1, 1])
    taps = [_nearest_taps(b, images)]
    for axis, (start, end, bins) in enumerate(
        [(top, bottom, output_height), (left, right, output_width)]
    ):
        extent = end - start if shift else b.clamp(end - start, min_value=1)
        samples = bins * sampling_ratio
        centres = start + (b.positions(samples, axis + 2, 4, "float32") + 0.5) / samples * extent
        taps.append(_bilinear_taps_inside(b, centres, sizes[axis]))
    if mode == "avg" and sampling_ratio <= _MOST_SAMPLES:
        return b.as_type(_averaged(b, x, batch_indices, taps[1:], sampling_ratio), x.data_type)
    planes = b.reshape(b.permuted(x, [1, 0, 2, 3]), [1, channels, batch, *sizes])
    grid = [channels, count, output_height, sampling_ratio, output_width, sampling_ratio]
    pooled = pool(b.reshape(reduce(combine, _weighted_corners(b, planes, taps)), grid), axes=[3, 5])
    return b.as_type(b.permuted(pooled, [1, 0, 2, 3]), x.data_type)


def _averaged(
    b: Emitter, x: MLOperand, images: MLOperand, taps: Sequence[Sequence[_Tap]], ratio: int
) -> MLOperand:
    """Each bin is a weighted sum of whole pixels, whose channels are gathered together."""
    (batch, channels, height, width), count = x.shape, images.shape[0]
    image = b.permuted(b.as_type(x, "float32"), [0, 2, 3, 1])
    pixels = b.reshape(image, [batch * height * width, channels])

    def by_bin(axis: int, size: int) -> Iterator[_Tap]:
        """One tap of every bin at a time, as `[count, rows, 1, 1]` or `[count, 1, columns, 1]`."""
        for tap, sample in itertools.product(taps[axis], range(ratio)):
            bins = tap.position.shape[axis + 2] // ratio
            shape = [count, *along(axis, 3, bins)]
            place, weight = (
                b.reshape(b.part(it, axis + 2, sample, bins, ratio), shape) for it in tap
            )
            yield _Tap(b.cast(b.clamp(place, max_value=size - 1), "int32"), weight / ratio)

    first_rows = b.reshape(b.cast(images, "int32"), [count, 1, 1, 1]) * height
    terms = (
        b.gather_nd(pixels, (first_rows + row.position) * width + column.position)
        * (row.weight * column.weight)
        for row, column in itertools.product(by_bin(0, height), by_bin(1, width))
    )
    return b.permuted(reduce(b.add, terms), [0, 3, 1, 2])


@converts("DeformConv")
def deform_conv(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    offset: MLOperand,
    bias: MLOperand | None = None,
    mask: MLOperand | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Result:
    """Samples each tap where its offset points, then mixes the samples with a 1x1 convolution."""
    (batch, channels, *sizes), lengths = x.shape, offset.shape[2:]
    windows = stated_windows(sizes, kernel_of(w, kernel_shape), strides, dilations, pads)
    rank, area, images = len(sizes), math.prod(w.shape[2:]), batch * offset_group
    shifts = b.reshape(b.as_type(offset, "float32"), [images, area, rank, math.prod(lengths)])
    in_kernel, in_output = (np.indices(it).reshape(rank, -1) for it in (w.shape[2:], lengths))
    taps = []
    for axis, it in enumerate(windows):
        regular = in_kernel[axis, :, None, None] * it.dilation + in_output[axis] * it.stride
        centres = b.part(shifts, 2, axis, 1) + b.constant(regular - it.before, "float32")
        taps.append([_zero_outside(b, tap, it.size) for tap in _linear_taps(b, centres)])
    grouped = b.reshape(x, [images, channels // offset_group, *sizes])
    samples = b.as_type(reduce(b.add, _weighted_corners(b, grouped, taps)), x.data_type)
    if mask:
        samples = samples * b.reshape(mask, [images, 1, samples.shape[2]])
    columns = b.reshape(samples, [batch, channels * area, 1, math.prod(lengths)])
    filters = b.reshape(w, [w.shape[0], w.shape[1] * area, 1, 1])
    mixed = b.conv2d(columns, filters, bias=bias, groups=group)
    return b.reshape(mixed, [batch, w.shape[0], *lengths])
