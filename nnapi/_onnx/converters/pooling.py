"""Pools over any number of spatial axes. Each is separable, so it runs two axes at a time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._onnx.converters.registry import Ints, Result, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.converters.windows import Window, placed, placement, stated_windows
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import check_limits

Pool = Callable[..., MLOperand]


def _pooled(b: Emitter, pool: Pool, x: MLOperand, windows: Sequence[Window]) -> MLOperand:
    def over(image: MLOperand, pair: Sequence[Window]) -> MLOperand:
        return pool(image, window_dimensions=[it.kernel for it in pair], **placement(pair))

    if len(windows) == 2:
        return over(x, windows)
    for axis, window in enumerate(windows, 2):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        image = b.as_shape(x, [x.shape[0], math.prod(before[1:]), window.size, math.prod(after)])
        rest = Window(image.shape[3], length=image.shape[3])
        x = b.as_shape(over(image, [window, rest]), [*before, window.length, *after])
    return x


def _windows(
    x: MLOperand, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil: int
) -> list[Window]:
    stated = stated_windows(x.shape[2:], kernel, strides, dilations, pads)
    return [placed(window, auto_pad, ceil) for window in stated]


def _with_zeros(
    b: Emitter, x: MLOperand, windows: Sequence[Window], after: Ints
) -> tuple[MLOperand, list[Window]]:
    """The input with padding made of real zeros, which WebNN's pools count."""
    before = [it.before for it in windows]
    if any(before) or any(after):
        x = b.pad(x, [0, 0, *before], [0, 0, *after])
    return x, [it._replace(size=n, before=0) for it, n in zip(windows, x.shape[2:], strict=True)]


def _lp_pooled(b: Emitter, x: MLOperand, windows: Sequence[Window], p: float) -> MLOperand:
    if p == 2:
        return _pooled(b, b.l2_pool2d, x, windows)
    powers = b.pow(b.abs(b.as_type(x, "float32")), b.constant(p, "float32"))
    padded = _with_zeros(b, powers, windows, [it.overhang for it in windows])
    total = _pooled(b, b.average_pool2d, *padded) * math.prod(it.kernel for it in windows)
    return b.as_type(b.pow(total, b.constant(1 / p, "float32")), x.data_type)


@converts("AveragePool")
def average_pool(
    b: Emitter,
    x: MLOperand,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> MLOperand:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if count_include_pad:
        # ONNX's reference counts what ceil_mode adds past the padding, and ONNX Runtime does not.
        # PyTorch settles it for the second, but has no dilated average to export.
        if any(it.dilation > 1 and it.overhang > it.after for it in windows):
            raise NotSupportedError("count_include_pad is ambiguous with dilations and ceil_mode")
        x, windows = _with_zeros(b, x, windows, [min(it.after, it.overhang) for it in windows])
    return _pooled(b, b.average_pool2d, x, windows)


@converts("LpPool")
def lp_pool(
    b: Emitter,
    x: MLOperand,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: float = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Result:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return _lp_pooled(b, x, windows, p)


@converts("MaxPool")
def max_pool(
    b: Emitter,
    x: MLOperand,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
) -> list[Result]:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    largest = _pooled(b, b.max_pool2d, x, windows)
    if not b.wants(1):
        return [largest]
    return [largest, b.reshape(_max_positions(b, x, windows, storage_order), largest.shape)]


def _max_positions(
    b: Emitter, x: MLOperand, windows: Sequence[Window], column_major: int
) -> MLOperand:
    """Where each window's maximum is in the flattened input."""
    rank, sizes = len(windows), x.shape[2:]
    count, area = math.prod(it.length for it in windows), math.prod(it.kernel for it in windows)
    check_limits([*x.shape[:2], count, area], "int64")
    coordinates = []
    for axis, it in enumerate(windows):
        starts = np.arange(it.length)[:, None] * it.stride - it.before
        # A tap in the padding repeats the nearest tap inside, which leaves the maximum as it is.
        first, last = -(starts // it.dilation), (it.size - 1 - starts) // it.dilation
        taps = starts + np.clip(np.arange(it.kernel), first, last) * it.dilation
        others = [n for n in range(2 * rank) if n not in (axis, rank + axis)]
        coordinates.append(np.expand_dims(taps, others))
    table = np.ravel_multi_index(coordinates, sizes, "clip").reshape(count, area)
    reported = np.ravel_multi_index(coordinates, sizes, "clip", "F" if column_major else "C")
    candidates = b.gather(merged(b, x, 2, rank + 2), b.constant(table, "int32"), axis=2)
    chosen = b.arg_max(candidates, 3) + b.constant(np.arange(count) * area, "int32")
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], 1) * math.prod(sizes)
    return b.gather(b.constant(reported.ravel(), "int64"), chosen) + b.constant(planes, "int64")


@converts("GlobalAveragePool")
def spatial_mean(b: Emitter, x: MLOperand) -> MLOperand:
    if len(x.shape) == 4:
        return b.average_pool2d(x)
    return b.reduce_mean(x, axes=range(2, len(x.shape)), keep_dimensions=True)


@converts("GlobalMaxPool")
def spatial_max(b: Emitter, x: MLOperand) -> Result:
    if len(x.shape) == 4:
        return b.max_pool2d(x)
    return b.reduce_max(x, axes=range(2, len(x.shape)), keep_dimensions=True)


@converts("GlobalLpPool")
def global_lp_pool(b: Emitter, x: MLOperand, *, p: float = 2) -> Result:
    return _lp_pooled(b, x, [Window(size, size) for size in x.shape[2:]], p)
