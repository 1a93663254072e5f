"""Operators that rearrange elements at fixed positions."""

from collections.abc import Callable, Sequence

import numpy as np

from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol, int64s, signed_carrier

_PAD_MODES = {"constant": "constant", "edge": "edge", "reflection": "reflect"}


def _concat(node: Node, **operands: Symbol) -> Symbol:
    first, *others = operands.values()
    return first.apply("Concat", *others, axis=node.options["axis"])


def _split(node: Node, input: Symbol) -> list[Symbol]:
    sizes, axis = node.options["splits"], node.options["axis"]
    return input.apply_for([input.data_type] * len(sizes), "Split", int64s(sizes), axis=axis)


def _pad(node: Node, input: Symbol) -> Symbol:
    options = node.options
    pads = (*options["beginning_padding"], *options["ending_padding"])
    if not any(pads):
        return input
    value = options["value"] if options["mode"] == "constant" else None
    return input.apply("Pad", int64s(pads), value, mode=_PAD_MODES[options["mode"]])


def _reverse(node: Node, input: Symbol) -> Symbol:
    axes = int64s(node.options["axes"])
    if not axes.size:
        return input
    backwards = np.full_like(axes, -1)
    before_first = backwards - int64s(node.outputs[0].shape)[axes]
    return input.apply("Slice", backwards, before_first, axes, backwards)


def _slice(node: Node, input: Symbol) -> Symbol:
    starts, sizes, strides = (int64s(node.options[name]) for name in ("starts", "sizes", "strides"))
    if not starts.size:
        return input
    return input.apply("Slice", starts, starts + sizes, int64s(range(starts.size)), strides)


def _tile(node: Node, input: Symbol) -> Symbol:
    repetitions = node.options["repetitions"]
    return input.apply("Tile", int64s(repetitions)) if repetitions else input


def _triangular(node: Node, input: Symbol) -> Symbol:
    diagonal, upper = int64s(node.options["diagonal"]), int(node.options["upper"])
    return input.cast(signed_carrier(input.data_type)).apply("Trilu", diagonal, upper=upper)


TRANSLATIONS: dict[str, Callable[..., Symbol | Sequence[Symbol]]] = {
    "concat": _concat,
    "expand": lambda node, input: input.apply("Expand", int64s(node.outputs[0].shape)),
    "pad": _pad,
    "reshape": lambda node, input: input.reshape(node.outputs[0].shape),
    "reverse": _reverse,
    "slice": _slice,
    "split": _split,
    "tile": _tile,
    "transpose": lambda node, input: input.transpose(node.options["permutation"]),
    "triangular": _triangular,
}
