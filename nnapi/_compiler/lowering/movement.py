"""Operators that rearrange elements: new views where strides can say it, else copies."""

import numpy as np

from nnapi._compiler.expression import apply, compute_type, literal, load, select
from nnapi._compiler.lowering.emitter import Emitter, Operands, Result, Rule
from nnapi._compiler.lowering.indexing import gather_along
from nnapi._compiler.view import View


def _slice(emitter: Emitter, operands: Operands) -> Result:
    view, options = operands["input"], emitter.options
    for axis, count in enumerate(emitter.output_shape):
        view = view.slice(axis, options["starts"][axis], count, options["strides"][axis])
    return view


def _reverse(emitter: Emitter, operands: Operands) -> Result:
    view = operands["input"]
    for axis in emitter.options["axes"]:
        view = view.slice(axis, view.shape[axis] - 1, view.shape[axis], -1)
    return view


def _parts(view: View, axis: int, sizes: list[int]) -> list[View]:
    ends = np.cumsum(sizes).tolist()
    return [view.slice(axis, end - size, size) for end, size in zip(ends, sizes, strict=True)]


def _split(emitter: Emitter, operands: Operands) -> list[View]:
    return _parts(operands["input"], emitter.options["axis"], list(emitter.options["splits"]))


def _concat(emitter: Emitter, operands: Operands) -> Result:
    views, axis = list(operands.values()), emitter.options["axis"]
    largest = max(views, key=lambda view: (not view.is_broadcast, view.size))
    output = View.in_order(largest.data_type, emitter.output_shape, largest.memory_order())
    parts = _parts(output, axis, [view.shape[axis] for view in views])
    for view, part in zip(views, parts, strict=True):
        emitter.store(load(view), part)
    return output


def _tile(emitter: Emitter, operands: Operands) -> Result:
    view = operands["input"]
    axes = list(zip(emitter.options["repetitions"], view.shape, view.strides, strict=True))
    return view._replace(
        shape=tuple([n for count, size, _ in axes for n in (count, size)]),
        strides=tuple([step for _, _, stride in axes for step in (0, stride)]),
    )


def _pad(emitter: Emitter, operands: Operands) -> Result:
    view, options = operands["input"], emitter.options
    margins = list(zip(options["beginning_padding"], options["ending_padding"], strict=True))
    if options["mode"] == "constant":
        return _pad_with_value(emitter, view, margins)
    for axis, margin in enumerate(margins):
        if any(margin):
            positions = np.arange(view.shape[axis], dtype=np.int32)
            if options["mode"] == "edge":
                positions = np.pad(positions, margin, "edge")
            else:
                positions = np.pad(positions, margin, "reflect")
            view = gather_along(emitter, view, axis, View.holding(positions))
    return view


def _pad_with_value(emitter: Emitter, view: View, margins: list[tuple[int, int]]) -> View:
    output = View.in_order(view.data_type, emitter.output_shape, view.memory_order())
    value = literal(emitter.options["value"], compute_type(view.data_type))
    inside = output
    for axis, (before, after) in enumerate(margins):
        head, inside, tail = _parts(inside, axis, [before, view.shape[axis], after])
        for margin in (head, tail):
            if margin.size:
                emitter.store(value, margin)
    emitter.store(load(view), inside)
    return output


def _triangular(emitter: Emitter, operands: Operands) -> Result:
    view, diagonal = operands["input"], emitter.options["diagonal"]
    rows, columns = (np.arange(size, dtype=np.int32) for size in view.shape[-2:])
    above = load(View.holding(columns)) - load(View.holding(rows[:, None]))
    ordered = (diagonal, above) if emitter.options["upper"] else (above, diagonal)
    return select(apply("le", *ordered), load(view), 0)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("identity", "reshape"), lambda _, operands: operands["input"]),
    "expand": lambda emitter, operands: operands["input"].broadcast(emitter.output_shape),
    "transpose": lambda emitter, operands: operands["input"].permute(
        emitter.options["permutation"]
    ),
    "slice": _slice,
    "reverse": _reverse,
    "split": _split,
    "concat": _concat,
    "tile": _tile,
    "pad": _pad,
    "triangular": _triangular,
}
