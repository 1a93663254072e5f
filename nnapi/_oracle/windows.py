"""Convolutions, pools and resampling, all worked out channels first."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node


def _reorder(array: Array, source: str, target: str) -> Array:
    return array.transpose([source.index(axis) for axis in target])


def _output_size(node: Node, layout: str) -> list[int]:
    return [node.outputs[0].shape[layout.index(axis)] for axis in "hw"]


def _windows(node: Node, image: Array, layout: str, taps: Sequence[int], fill: Any) -> Array:
    """A view by batch, channel, window row, window column, tap row and tap column."""
    (top, bottom, left, right), (down, across) = node.options["padding"], node.options["strides"]
    dilations = node.options["dilations"]
    # One more stride of padding holds the window that rounding up adds.
    widths = [(0, 0), (0, 0), (top, bottom + down), (left, right + across)]
    padded = np.pad(_reorder(image, layout, "nchw"), widths, constant_values=fill)
    reach = tuple((count - 1) * gap + 1 for count, gap in zip(taps, dilations, strict=True))
    every = sliding_window_view(padded, reach, axis=(2, 3))
    height, width = _output_size(node, layout)
    return every[:, :, ::down, ::across, :: dilations[0], :: dilations[1]][:, :, :height, :width]


def _finish(node: Node, result: Array, bias: Array | None) -> Array:
    biased = result if bias is None else result + bias[:, None, None]
    return _reorder(biased, "nchw", node.options["input_layout"])


def _conv2d(node: Node, input: Array, filter: Array, bias: Array | None = None) -> Array:
    groups, kernel = node.options["groups"], _reorder(filter, node.options["filter_layout"], "hwoi")
    windows = _windows(node, input, node.options["input_layout"], kernel.shape[:2], 0)
    batch, _, height, width = windows.shape[:4]
    total = np.zeros((batch, groups, kernel.shape[2] // groups, height * width))
    for row, column in np.ndindex(kernel.shape[:2]):
        weights = np.ascontiguousarray(kernel[row, column]).reshape(groups, -1, kernel.shape[3])
        total += weights @ windows[..., row, column].reshape(batch, groups, -1, height * width)
    return _finish(node, total.reshape(batch, -1, height, width), bias)


def _conv_transpose2d(node: Node, input: Array, filter: Array, bias: Array | None = None) -> Array:
    options = node.options
    groups, (top, bottom, left, right) = options["groups"], options["padding"]
    image = _reorder(input, options["input_layout"], "nchw")
    kernel = _reorder(filter, options["filter_layout"], "hwio")
    batch, _, rows, columns = image.shape
    height, width = _output_size(node, options["input_layout"])
    total = np.zeros((batch, groups * kernel.shape[3], top + height + bottom, left + width + right))
    pixels = image.reshape(batch, groups, -1, rows * columns)
    for tap in np.ndindex(kernel.shape[:2]):
        weights = np.ascontiguousarray(kernel[tap]).reshape(groups, -1, kernel.shape[3])
        y, x = np.multiply(tap, options["dilations"])
        targets = total[:, :, y :: options["strides"][0], x :: options["strides"][1]]
        targets[:, :, :rows, :columns] += (weights.mT @ pixels).reshape(batch, -1, rows, columns)
    return _finish(node, total[:, :, top : top + height, left : left + width], bias)


def _pool(node: Node, input: Array) -> Array:
    layout = node.options["layout"]

    def windows(image: Array, fill: Any = 0) -> Array:
        return _windows(node, image, layout, node.options["window_dimensions"], fill)

    counts = windows(np.ones(input.shape, bool)).sum((4, 5))
    if node.op == "max_pool2d":
        result = windows(input, -np.inf if input.dtype.kind == "f" else input.min()).max((4, 5))
    elif node.op == "l2_pool2d":
        result = np.sqrt(windows(input * input).sum((4, 5)))
    else:
        result = windows(input).sum((4, 5)) / counts
    return _reorder(np.where(counts > 0, result, 0), "nchw", layout)


def _resample2d(node: Node, input: Array) -> Array:
    result = input
    for axis in node.options["axes"]:
        before, after = input.shape[axis], node.outputs[0].shape[axis]
        coordinates = ((2 * np.arange(after) + 1) * before / (2 * after) - 0.5).clip(0, before - 1)
        if node.options["mode"] == "linear":
            low, high = (result.take(f(coordinates).astype(int), axis) for f in (np.floor, np.ceil))
            share = (coordinates % 1).reshape(-1, *[1] * (3 - axis))
            result = low * (1 - share) + high * share
        else:
            result = result.take(np.ceil(coordinates - 0.5).astype(int), axis)
    return result if input.dtype.kind == "f" else np.rint(result)


FORMULAS: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("average_pool2d", "l2_pool2d", "max_pool2d"), _pool),
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "resample2d": _resample2d,
}
