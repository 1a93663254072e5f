"""Gathers and scatters. ONNX Runtime refuses an index out of range, so all are clamped first."""

import math
from collections.abc import Callable

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol, int64s
from nnapi.backends.onnxruntime._export.reductions import zero_or_nan

_ALONG_AXIS = {
    "gather": "Gather",
    "gather_elements": "GatherElements",
    "scatter_elements": "ScatterElements",
}


def _clamped(indices: Symbol, sizes: Array) -> Symbol:
    """`sizes` is one size, or one for each coordinate along the last axis."""
    if (known := indices.known()) is not None:
        return indices.like(int64s(np.clip(int64s(known), -sizes, sizes - 1)))
    indices = indices.cast("int64")
    if sizes.ndim:
        return indices.apply("Max", -sizes).apply("Min", sizes - 1)
    return indices.apply("Clip", -int(sizes), int(sizes) - 1)


def _along_axis(node: Node, input: Symbol, indices: Symbol, **updates: Symbol) -> Symbol:
    axis = node.options["axis"]
    indices = _clamped(indices, int64s(node.inputs["input"].shape[axis]))
    return input.apply(_ALONG_AXIS[node.op], indices, *updates.values(), axis=axis)


def _indexed_sizes(node: Node) -> Array:
    return int64s(node.inputs["input"].shape[: node.inputs["indices"].shape[-1]])


def _gather_nd(node: Node, input: Symbol, indices: Symbol) -> Symbol:
    return input.apply("GatherND", _clamped(indices, _indexed_sizes(node)))


def _scatter_nd(node: Node, input: Symbol, indices: Symbol, updates: Symbol) -> Symbol:
    """Written as a scatter of rows, because ONNX Runtime's ScatterND races on a repeated index."""
    source, sizes = node.inputs["input"], _indexed_sizes(node)
    width = source.size // math.prod(sizes)
    count, depth = node.inputs["updates"].size // width, len(sizes)
    coordinates = _clamped(indices, sizes).reshape([count, depth])
    coordinates = coordinates.replace(coordinates.apply("Less", 0), coordinates + sizes)
    rows = coordinates.slice(1, 0, 1)
    for axis in range(1, depth):
        rows = rows * int(sizes[axis]) + coordinates.slice(1, axis, axis + 1)
    scattered = input.reshape([-1, width]).apply(
        "ScatterElements",
        rows.apply("Expand", int64s([count, width])),
        updates.reshape([count, width]),
    )
    return scattered.reshape(source.shape)


def _scatter_reduce(node: Node, input: Symbol, indices: Symbol, updates: Symbol) -> Symbol:
    rows = _clamped(indices, int64s(node.inputs["input"].shape[0])).reshape([-1, 1])
    places = rows.apply("Expand", int64s(node.inputs["updates"].shape))
    reduction = node.options["reduction"]
    result = input.apply("ScatterElements", places, updates, reduction=reduction)
    if input.data_type != "float32" or reduction in ("add", "mul"):
        return result
    nans = zero_or_nan(input).apply(
        "ScatterElements", places, zero_or_nan(updates), reduction="add"
    )
    return result + nans


TRANSLATIONS: dict[str, Callable[..., Symbol]] = {
    **dict.fromkeys(_ALONG_AXIS, _along_axis),
    "gather_nd": _gather_nd,
    "scatter_nd": _scatter_nd,
    "scatter_reduce": _scatter_reduce,
}
