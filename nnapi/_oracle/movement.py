"""Operators that move elements, by their options or by a tensor of indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node


def _pad(node: Node, input: Array) -> Array:
    options = node.options
    widths = list(zip(options["beginning_padding"], options["ending_padding"], strict=True))
    if not widths:
        return input
    if options["mode"] == "constant":
        return np.pad(input, widths, constant_values=np.array(options["value"], input.dtype))
    return np.pad(input, widths, "edge" if options["mode"] == "edge" else "reflect")


def _slice(node: Node, input: Array) -> Array:
    axes = zip(*(node.options[name] for name in ("starts", "sizes", "strides")), strict=True)
    return input[tuple(slice(start, start + size, stride) for start, size, stride in axes)]


def _split(node: Node, input: Array) -> list[Array]:
    return np.split(input, np.cumsum(node.options["splits"])[:-1], node.options["axis"])


def _triangular(node: Node, input: Array) -> Array:
    rows, columns = np.indices(input.shape[-2:], np.int64)
    offsets = columns - rows - node.options["diagonal"]
    return np.where(offsets >= 0 if node.options["upper"] else offsets <= 0, input, 0)


def _positions(indices: Array, size: int) -> Array:
    return np.clip(indices.astype(np.int64), -size, size - 1) % size


def _gather(node: Node, input: Array, indices: Array) -> Array:
    axis = node.options["axis"]
    return np.take(input, _positions(indices, input.shape[axis]), axis)


def _gather_elements(node: Node, input: Array, indices: Array) -> Array:
    axis = node.options["axis"]
    return np.take_along_axis(input, _positions(indices, input.shape[axis]), axis)


def _gather_nd(node: Node, input: Array, indices: Array) -> Array:
    axes = range(indices.shape[-1])
    return input[tuple(_positions(indices[..., axis], input.shape[axis]) for axis in axes)]


def _inverse_of(gather: Callable[[Node, Array, Array], Array]) -> Callable[..., Array]:
    def scatter(node: Node, input: Array, indices: Array, updates: Array) -> Array:
        targets = gather(node, np.arange(input.size).reshape(input.shape), indices).ravel()
        distinct, from_end = np.unique(targets[::-1], return_index=True)
        result = input.copy()
        result.flat[distinct] = updates.ravel()[::-1][from_end]
        return result

    return scatter


def _scatter_reduce(node: Node, input: Array, indices: Array, updates: Array) -> Array:
    combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    result = input.copy()
    combine[node.options["reduction"]].at(result, _positions(indices, len(input)), updates)
    return result


FORMULAS: dict[str, Callable[..., Any]] = {
    "concat": lambda node, **inputs: np.concatenate([*inputs.values()], node.options["axis"]),
    "expand": lambda node, input: np.broadcast_to(input, node.options["new_shape"]),
    "gather": _gather,
    "gather_elements": _gather_elements,
    "gather_nd": _gather_nd,
    "pad": _pad,
    "reshape": lambda node, input: input.reshape(node.options["new_shape"]),
    "reverse": lambda node, input: np.flip(input, node.options["axes"]),
    "scatter_elements": _inverse_of(_gather_elements),
    "scatter_nd": _inverse_of(_gather_nd),
    "scatter_reduce": _scatter_reduce,
    "slice": _slice,
    "split": _split,
    "tile": lambda node, input: np.tile(input, node.options["repetitions"]),
    "transpose": lambda node, input: input.transpose(node.options["permutation"]),
    "triangular": _triangular,
}
