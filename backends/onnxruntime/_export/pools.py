"""Pools and resampling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol, int64s
from nnapi.backends.onnxruntime._export.reductions import (
    LARGEST_FLOAT,
    LONGEST_NATIVE_SUM,
    extreme,
    fold_axes,
    zero_or_nan,
)

_LONGEST_EXACT_RESIZE = 2**20  # ONNX Runtime's Resize has float32 coordinates
_LOWEST = -LARGEST_FLOAT
_WIDEST_MARGIN = 64  # beyond the size of the input itself


class _Windows(NamedTuple):
    """The windows of a pool along one axis."""

    size: int
    number: int
    taps: int
    stride: int
    dilation: int
    before: int

    @property
    def after(self) -> int:
        """The padding that gives this number of windows when rounding down."""
        end = (self.number - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return max(0, end - self.before - self.size)

    def inside(self) -> tuple[Array, Array]:
        """For each window, the position of its first tap inside the input, and how many are."""
        starts = np.arange(self.number) * self.stride - self.before
        skipped = np.maximum(0, -(starts // self.dilation))
        stop = np.minimum(self.taps, -((starts - self.size) // self.dilation))
        return starts + skipped * self.dilation, np.maximum(0, stop - skipped)

    def suit_kernel(self) -> bool:
        """Whether ONNX Runtime's pools can be used.

        They need an input element in every window. They also loop over the taps that fall in the
        padding, which is slow when that is wide.
        """
        margin = max(self.before, self.after)
        return margin < min(self.taps, self.size + _WIDEST_MARGIN) and bool(self.inside()[1].all())


def _windows(node: Node, axis: int) -> _Windows:
    options = node.options
    position = options["layout"].index("hw"[axis])
    return _Windows(
        node.inputs["input"].shape[position],
        node.outputs[0].shape[position],
        options["window_dimensions"][axis],
        options["strides"][axis],
        options["dilations"][axis],
        options["padding"][2 * axis],
    )


def _pool(node: Node, input: Symbol) -> Symbol:
    layout, rows, columns = node.options["layout"], _windows(node, 0), _windows(node, 1)
    image = input.relayout(layout, "nchw")
    has_kernel = input.data_type in ("float32", "int8", "uint8")
    pool = _by_kernel if has_kernel and rows.suit_kernel() and columns.suit_kernel() else _by_gather
    return pool(node.op, image, rows, columns).relayout("nchw", layout)


def _by_kernel(op: str, image: Symbol, rows: _Windows, columns: _Windows) -> Symbol:
    placement: dict[str, Any] = {
        "kernel_shape": [rows.taps, columns.taps],
        "strides": [rows.stride, columns.stride],
        "pads": [rows.before, columns.before, rows.after, columns.after],
    }
    if (rows.dilation, columns.dilation) != (1, 1):
        placement["dilations"] = [rows.dilation, columns.dilation]
    is_global = all(it.number == 1 and it.inside()[1][0] == it.size for it in (rows, columns))
    area, shape = rows.size * columns.size, (1, 1, rows.size, columns.size)
    if is_global and area > LONGEST_NATIVE_SUM and op != "max_pool2d":
        total = fold_axes(image * image if op == "l2_pool2d" else image, "Add", shape, (2, 3))
        return total.apply("Sqrt") if op == "l2_pool2d" else total / area
    if op == "l2_pool2d":
        return image.apply("LpPool", p=2, **placement)
    if op == "average_pool2d":
        if is_global:
            return image.apply("GlobalAveragePool")
        return image.apply("AveragePool", **placement)
    result = image.apply("MaxPool", **placement)
    if image.data_type != "float32":
        return result
    if image.is_made_by("Relu"):
        return result + zero_or_nan(image).apply("AveragePool", **placement)
    # ONNX Runtime's MaxPool drops NaN, and starts from the lowest finite float rather than -inf. An
    # average pool of flags finds the windows to correct.
    flags = (image - _LOWEST).apply("Clip", -1, 0)  # -1 for -inf, NaN for NaN, else 0
    return result - flags.apply("AveragePool", **placement).apply("Ceil") * _LOWEST


def _by_gather(op: str, image: Symbol, rows: _Windows, columns: _Windows) -> Symbol:
    """One axis at a time, lay each window's taps along a new axis and reduce that."""
    result = image * image if op == "l2_pool2d" else image
    for axis, windows in ((2, rows), (3, columns)):
        first, counts = (it[:, None] for it in windows.inside())
        taps = np.arange(max(1, counts.max()))
        positions = first + np.minimum(taps, counts - 1) * windows.dilation
        result = result.take(positions.clip(0, windows.size - 1), axis)
        if op == "max_pool2d":
            result = extreme(result, "Max", [axis + 1])
        else:
            repeated = np.expand_dims(taps >= counts, (2,) if axis == 2 else ())
            result = result.replace(repeated, 0).apply("ReduceSum", int64s([axis + 1]), keepdims=0)
    counts = np.outer(rows.inside()[1], columns.inside()[1])
    if op == "max_pool2d":
        return result if counts.all() else result.replace(counts == 0, 0)
    return result.apply("Sqrt") if op == "l2_pool2d" else result / counts.clip(1).astype(np.float32)


def _resample(node: Node, input: Symbol) -> Symbol:
    axes, before, after = node.options["axes"], node.inputs["input"].shape, node.outputs[0].shape
    is_linear = node.options["mode"] == "linear"
    # An output can fall almost midway between two inputs, and then rounding in ONNX Runtime's
    # Resize would decide which is nearest. A gather by exact integer arithmetic avoids that.
    is_close = any(after[it] % before[it] or after[it] > _LONGEST_EXACT_RESIZE for it in axes)
    if is_close and not is_linear:
        for axis in axes:
            centres = (2 * np.arange(after[axis]) + 1) * before[axis]
            input = input.take((centres - 1) // (2 * after[axis]), axis)
        return input
    order = [*(axis for axis in range(4) if axis not in axes), *sorted(axes)]
    image = input.transpose(order)
    result = image.cast("float32").apply(
        "Resize",
        None,
        None,
        int64s(after)[order],
        mode="linear" if is_linear else "nearest",
    )
    if is_linear and input.data_type != "float32":
        result = result.apply("Round")
    return result.transpose(np.argsort(order).tolist())


TRANSLATIONS: dict[str, Callable[..., Symbol]] = {
    **dict.fromkeys(("average_pool2d", "l2_pool2d", "max_pool2d"), _pool),
    "resample2d": _resample,
}
