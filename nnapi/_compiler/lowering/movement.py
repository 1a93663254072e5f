"""Operators that rearrange elements: new views where strides can say it, else copies."""

import numpy as np

from nnapi._compiler.expression import compute_type, literal, load, select
from nnapi._compiler.lowering.emitter import Operands, Result, Rule, StepEmitter
from nnapi._compiler.view import View


def _slice(emitter: StepEmitter, operands: Operands) -> Result:
    view, options = operands["input"], emitter.options
    for axis, count in enumerate(emitter.output_shape):
        view = view.slice(axis, options["starts"][axis], count, options["strides"][axis])
    return view


def _reverse(emitter: StepEmitter, operands: Operands) -> Result:
    view = operands["input"]
    for axis in emitter.options["axes"]:
        view = view.slice(axis, view.shape[axis] - 1, view.shape[axis], -1)
    return view


def _parts(view: View, axis: int, sizes: list[int]) -> list[View]:
    ends = np.cumsum(sizes).tolist()
    return [view.slice(axis, end - size, size) for end, size in zip(ends, sizes, strict=True)]


def _split(emitter: StepEmitter, operands: Operands) -> list[View]:
    return _parts(operands["input"], emitter.options["axis"], list(emitter.options["splits"]))


def _joined(emitter: StepEmitter, views: list[View], axis: int) -> View:
    largest = max(views, key=lambda view: (not view.is_broadcast, view.size))
    sizes = [view.shape[axis] for view in views]
    shape = (*largest.shape[:axis], sum(sizes), *largest.shape[axis + 1 :])
    output = View.in_order(largest.data_type, shape, largest.memory_order())
    for view, part in zip(views, _parts(output, axis, sizes), strict=True):
        emitter.store(load(view), part)
    return output


def _tile(emitter: StepEmitter, operands: Operands) -> Result:
    view = operands["input"]
    axes = list(zip(emitter.options["repetitions"], view.shape, view.strides, strict=True))
    return view._replace(
        shape=tuple([n for count, size, _ in axes for n in (count, size)]),
        strides=tuple([step for _, _, stride in axes for step in (0, stride)]),
    )


def _pad(emitter: StepEmitter, operands: Operands) -> Result:
    view, options = operands["input"], emitter.options
    margins = list(zip(options["beginning_padding"], options["ending_padding"], strict=True))
    if options["mode"] == "constant":
        return _pad_with_value(emitter, view, margins)
    step = 0 if options["mode"] == "edge" else -1  # repeat the outermost slice, or mirror about it
    for axis, (before, after) in enumerate(margins):
        if before or after:
            head = view.slice(axis, -step * before, before, step)
            tail = view.slice(axis, view.shape[axis] - 1 + step, after, step)
            view = _joined(emitter, [part for part in (head, view, tail) if part.size], axis)
    return view


def _pad_with_value(emitter: StepEmitter, view: View, margins: list[tuple[int, int]]) -> View:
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


def _triangular(emitter: StepEmitter, operands: Operands) -> Result:
    view, diagonal = operands["input"], emitter.options["diagonal"]
    rows, columns = view.shape[-2:]
    kept = np.zeros(rows + columns - 1, np.uint8)  # for each diagonal, from the bottom left
    if emitter.options["upper"]:
        kept[max(rows - 1 + diagonal, 0) :] = 1
    else:
        kept[: max(rows + diagonal, 0)] = 1
    mask = View.holding(kept)._replace(shape=(rows, columns), strides=(-1, 1), offset=rows - 1)
    return select(load(mask), load(view), 0)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("identity", "reshape"), lambda _, operands: operands["input"]),
    "expand": lambda emitter, operands: operands["input"].broadcast(emitter.output_shape),
    "transpose": lambda emitter, operands: operands["input"].permute(
        emitter.options["permutation"]
    ),
    "slice": _slice,
    "reverse": _reverse,
    "split": _split,
    "concat": lambda emitter, operands: _joined(
        emitter, list(operands.values()), emitter.options["axis"]
    ),
    "tile": _tile,
    "pad": _pad,
    "triangular": _triangular,
}
