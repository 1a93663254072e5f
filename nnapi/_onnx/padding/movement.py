"""Rules for operators that rearrange elements.

Where a position depends on a symbolic size, the operator becomes a gather, by a table of positions
that the host works out for each run.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import Array, Shape, cropped
from nnapi._graph.operators.movement import with_size
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.padding.arithmetic import aligned
from nnapi._onnx.padding.caches import grown, has_room
from nnapi._onnx.padding.call import PaddedCall, Rule, agreed, masked, require, valid_part, whole
from nnapi._onnx.sizes import capacities, common_shape, same, varies
from nnapi._util.rounding import ceil_div


def _picked(
    b: Emitter, x: MLOperand, axis: int, length: int, positions: Callable[..., Array], *sizes: Any
) -> MLOperand:
    """`length` elements along an axis, from `positions(*sizes)` in the padded operand."""
    table = whole(b, b.table([length], "int32", positions, *sizes))
    return valid_part(b, b.gather(whole(b, x), table, axis=axis), with_size(x.shape, axis, length))


def _transpose(call: PaddedCall) -> list[MLOperand]:
    shape, order = call.first.shape, call.options["permutation"]
    return call.record(shape[::-1] if order is None else [shape[axis] for axis in order])


def _expand(call: PaddedCall) -> list[MLOperand]:
    wanted = call.options["new_shape"]
    shape = agreed(wanted, common_shape(wanted, call.first.shape))
    x = call.fitted("input", aligned(call.first.shape, shape))
    return call.record(shape, input=x, new_shape=capacities(shape))


def _reshape(call: PaddedCall) -> list[MLOperand]:
    b, shape = call.b, call.options["new_shape"]
    x, done = whole(b, call.first), list[int]()
    groups = list(_groups(call.first.shape, shape))
    for number, (old, new) in enumerate(groups):
        require(math.prod(old) == math.prod(new), f"{list(old)} cannot take the shape {list(new)}")
        count, wanted = math.prod(capacities(old)), capacities(new)
        after = [size for later, _ in groups[number + 1 :] for size in capacities(later)]
        if varies(*old[1:], *new[1:]):
            rows = b.reshape(x, [math.prod(done), count, math.prod(after)])
            arguments = (len(old), *old, *capacities(old), *new)
            x = b.gather(rows, whole(b, b.table(new, "int32", _in_order, *arguments)), axis=1)
        elif count != math.prod(wanted):  # the elements lie at the start of the group, in order
            rows = b.reshape(x, [math.prod(done), count, math.prod(after)])
            x = valid_part(b, rows, with_size(rows.shape, 1, math.prod(wanted)))
        done += wanted
    return [valid_part(b, b.as_shape(x, capacities(shape)), shape)]


def _groups(old: Sequence[int], new: Sequence[int]) -> Iterator[tuple[Shape, Shape]]:
    """The shortest runs of axes that hold the same elements in both shapes."""
    old, new = (tuple(size for size in it if not same(size, 1)) for it in (old, new))
    while old or new:
        ends = ((i, j) for i in range(1, len(old) + 1) for j in range(1, len(new) + 1))
        matches = ((i, j) for i, j in ends if same(math.prod(old[:i]), math.prod(new[:j])))
        i, j = next(matches, (len(old), len(new)))
        yield old[:i], new[:j]
        old, new = old[i:], new[j:]


def _in_order(rank: int, *sizes: int) -> Array:
    """Where each element lies in a padded tensor, given its shape and then its capacities."""
    shape, padded = sizes[:rank], sizes[rank : 2 * rank]
    return cropped(np.arange(math.prod(padded), dtype=np.int32).reshape(padded), shape)


def _slice(call: PaddedCall) -> list[MLOperand]:
    b, x = call.b, call.first
    strides = call.options["strides"] or [1] * len(x.shape)
    picks = zip(call.options["starts"], call.options["sizes"], map(int, strides), strict=True)
    for axis, (start, span, stride) in enumerate(picks):
        size, count = x.shape[axis], ceil_div(span, stride)
        require(start >= 0 and count >= 0 and start + span <= size, "a slice passes its axis")
        capacity = capacities(x.shape)[axis]
        if varies(start):
            x = _picked(b, x, axis, count, _stepping, start, count, stride)
        elif not (start == 0 and stride == 1 and same(count, size)):
            start = min(start, capacity - 1)
            most = min(*capacities([count]), ceil_div(capacity - start, stride))
            part = b.part(whole(b, x), axis, start, most, stride)
            x = valid_part(b, part, with_size(x.shape, axis, count))
    return [x]


def _stepping(start: int, count: int, step: int) -> Array:
    return start + step * np.arange(count)


def _split(call: PaddedCall) -> list[MLOperand]:
    x, axis, lengths = call.first, call.options["axis"], call.options["splits"]
    if not isinstance(lengths, Sequence):
        lengths = [x.shape[axis] // int(lengths)] * int(lengths)
    require(sum(lengths) == x.shape[axis], "the parts do not add up to the axis")
    return [call.b.part(x, axis, sum(lengths[:at]), it) for at, it in enumerate(lengths)]


def _concat(call: PaddedCall) -> list[MLOperand]:
    b, axis = call.b, call.options["axis"]
    past, *others = call.operands.values()
    if len(others) == 1 and has_room(b, past, others[0], axis):
        return [grown(b, past, others[0], axis)]
    lengths = [it.shape[axis] for it in call.operands.values()]
    shape = tuple(agreed(*(with_size(it.shape, axis, 1) for it in call.operands.values())))
    parts = {
        name: call.fitted(name, with_size(shape, axis, length))
        for name, length in zip(call.operands, lengths, strict=True)
    }
    if not varies(*lengths[:-1]):
        return call.record(with_size(shape, axis, sum(lengths)), **parts)
    padded = capacities(lengths)
    [joined] = call.record(with_size(shape, axis, sum(padded)), **parts)
    return [_picked(b, joined, axis, sum(lengths), _without_gaps, padded, *lengths)]


def _without_gaps(padded: Shape, *lengths: int) -> Array:
    gaps = np.subtract(padded, lengths)
    return np.asarray(np.arange(sum(lengths)) + np.repeat(gaps.cumsum() - gaps, lengths))


def _pad(call: PaddedCall) -> list[MLOperand]:
    b, x, options = call.b, call.first, call.options
    mode, none = options["mode"], (0,) * len(x.shape)
    margins = zip(options["beginning_padding"], options["ending_padding"], strict=True)
    for axis, (before, after) in enumerate(margins):
        size = x.shape[axis]
        length = before + size + after
        require(before >= 0 and after >= 0, "the padding is negative")
        if same(length, size):
            continue
        if mode != "constant" and varies(before, size, after):
            require(size > 0, "an empty axis has no edge")
            x = _picked(b, x, axis, length, _extended, size, before, after, mode)
            continue
        is_shifted = varies(before)  # then one element of filling serves the whole margin
        start, end = (1, 1) if is_shifted else (before, *capacities([after]))
        source = whole(b, masked(b, x, [] if same(after, 0) else [axis], options["value"]))
        ends = with_size(none, axis, start), with_size(none, axis, end)
        source = b.pad(source, *ends, mode=mode, value=options["value"])
        x = valid_part(
            b, source, with_size(x.shape, axis, source.shape[axis] if is_shifted else length)
        )
        if is_shifted:
            x = _picked(b, x, axis, length, _filled, size, before, after)
    return [x]


def _extended(size: int, before: int, after: int, mode: str) -> Array:
    return np.pad(np.arange(size), (before, after), "edge" if mode == "edge" else "reflect")


def _filled(size: int, before: int, after: int) -> Array:
    return np.pad(np.arange(1, size + 1), (before, after))


def _reverse(call: PaddedCall) -> list[MLOperand]:
    b, x, axes = call.b, call.first, call.options["axes"]
    for axis in range(len(x.shape)) if axes is None else axes:
        size = x.shape[axis]
        if varies(size):
            x = _picked(b, x, axis, size, _stepping, size - 1, size, -1)
        else:
            x = valid_part(b, b.reverse(whole(b, x), axes=[axis]), x.shape)
    return [x]


def _tile(call: PaddedCall) -> list[MLOperand]:
    x = call.first
    for axis, count in enumerate(call.options["repetitions"]):
        if not same(count, 1):
            x = _picked(call.b, x, axis, x.shape[axis] * count, _repeating, x.shape[axis], count)
    return [x]


def _repeating(size: int, count: int) -> Array:
    return np.tile(np.arange(size), count)


RULES: dict[str, Rule] = {
    "concat": _concat,
    "expand": _expand,
    "pad": _pad,
    "reshape": _reshape,
    "reverse": _reverse,
    "slice": _slice,
    "split": _split,
    "tile": _tile,
    "transpose": _transpose,
}
