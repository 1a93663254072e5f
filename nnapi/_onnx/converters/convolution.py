"""Convolutions over any number of spatial axes, from WebNN's over two."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.movement import cropped, padded_along
from nnapi._onnx.converters.registry import Ints, Result, choice, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.converters.windows import AUTO_PADS, Window, placed, placement, stated_windows
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import check_limits


def _with_unit_height(b: Emitter, x: MLOperand) -> MLOperand:
    return b.reshape(x, [*x.shape[:2], 1, x.shape[2]])


def kernel_of(w: MLOperand, kernel_shape: Ints) -> Ints:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {list(kernel_shape)}, but the filter is {list(w.shape)}")
    return w.shape[2:]


def _convolve(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    bias: MLOperand | None,
    windows: Sequence[Window],
    groups: int,
) -> MLOperand:
    if len(windows) == 1:
        image, filters = _with_unit_height(b, x), _with_unit_height(b, w)
        return merged(b, _convolve(b, image, filters, bias, [Window(1), *windows], groups), 2, 4)
    if len(windows) == 2:
        return b.conv2d(x, w, bias=bias, groups=groups, **placement(windows))
    # The first spatial axis joins the batch, with one convolution for each of the kernel's planes.
    depth, swap = windows[0], [0, 2, 1, *range(3, len(x.shape))]
    planes = padded_along(b, b.permuted(x, swap), 1, depth.before, depth.overhang)
    terms = [
        _convolve(
            b,
            merged(b, b.part(planes, 1, tap * depth.dilation, depth.length, depth.stride), 0, 2),
            merged(b, b.part(w, 2, tap, 1), 1, 3),
            None if tap else bias,
            windows[1:],
            groups,
        )
        for tap in range(depth.kernel)
    ]
    total = reduce(b.add, terms)
    return b.permuted(b.reshape(total, [x.shape[0], depth.length, *total.shape[1:]]), swap)


@converts("Conv")
def conv(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    bias: MLOperand | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> MLOperand:
    windows = stated_windows(x.shape[2:], kernel_of(w, kernel_shape), strides, dilations, pads)
    return _convolve(b, x, w, bias, [placed(window, auto_pad) for window in windows], group)


def _spread(b: Emitter, x: MLOperand, axis: int, stride: int) -> MLOperand:
    """With `stride - 1` zeros after each element along an axis."""
    split = b.as_shape(x, [*x.shape[: axis + 1], 1, *x.shape[axis + 1 :]])
    return merged(b, padded_along(b, split, axis + 1, 0, stride - 1), axis, axis + 2)


def _convolve_transposed(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    bias: MLOperand | None,
    windows: Sequence[Window],
    groups: int,
) -> MLOperand:
    if len(windows) == 1:
        image, filters = _with_unit_height(b, x), _with_unit_height(b, w)
        result = _convolve_transposed(b, image, filters, bias, [Window(1), *windows], groups)
        return merged(b, result, 2, 4)
    if len(windows) == 2 and all(it.before >= 0 and it.after > -it.stride for it in windows):
        options = placement(windows)
        options["padding"] = [side for it in windows for side in (it.before, max(it.after, 0))]
        sizes = [it.length for it in windows]
        return b.conv_transpose2d(x, w, bias=bias, groups=groups, output_sizes=sizes, **options)
    # In general it is a plain convolution of the spread input with the mirrored filter.
    for axis, it in enumerate(windows, 2):
        start = it.before - it.reach + 1
        x = cropped(b, _spread(b, x, axis, it.stride), axis, start, it.length + it.reach - 1)
    grouped = b.as_shape(w, [groups, w.shape[0] // groups, *w.shape[1:]])
    swapped = merged(b, b.permuted(grouped, [0, 2, 1, *range(3, len(grouped.shape))]), 0, 2)
    mirrored = b.reverse(swapped, axes=range(2, len(w.shape)))
    return conv(b, x, mirrored, bias, dilations=[it.dilation for it in windows], group=groups)


@converts("ConvTranspose")
def conv_transpose(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    bias: MLOperand | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Result:
    stated = stated_windows(x.shape[2:], kernel_of(w, kernel_shape), strides, dilations, pads)
    same = choice("auto_pad", auto_pad, AUTO_PADS) is not None
    windows = []
    for axis, it in enumerate(stated):
        full = (it.size - 1) * it.stride + it.reach
        extended = full + (output_padding[axis] if output_padding else 0)
        before, length = it.before, extended - it.before - it.after
        if output_shape or same:
            length = output_shape[axis - len(stated)] if output_shape else it.size * it.stride
            before = (max(extended - length, 0) + (auto_pad != "SAME_UPPER")) // 2
        windows.append(it._replace(before=before, after=full - before - length, length=length))
    return _convolve_transposed(b, x, w, bias, windows, group)


@converts("Col2Im")
def col2im(
    b: Emitter,
    x: MLOperand,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Result:
    """A transposed convolution whose filter sends each channel to its own place in the block."""
    stated = stated_windows(image_shape, block_shape, strides, dilations, pads)
    area, windows = math.prod(block_shape), []
    for it in (placed(window, "NOTSET") for window in stated):
        after = (it.length - 1) * it.stride + it.reach - it.before - it.size
        windows.append(it._replace(size=it.length, length=it.size, after=after))
    channels = x.shape[1] // area
    blocks = b.reshape(x, [x.shape[0] * channels, area, *(it.size for it in windows)])
    check_limits([area, area], x.data_type)
    places = b.constant(np.eye(area, dtype=x.data_type).reshape(area, 1, *block_shape))
    image = _convolve_transposed(b, blocks, places, None, windows, 1)
    return b.reshape(image, [x.shape[0], channels, *image_shape])
