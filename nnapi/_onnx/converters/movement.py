"""Operators that rearrange elements at positions which are known at import."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, TypeAlias

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.limits import MAX_TENSOR_COUNT
from nnapi._graph.operators.movement import with_size
from nnapi._onnx.converters.elementwise import cast_tensor
from nnapi._onnx.converters.registry import Ints, Result, axes_in, axis_in, choice, converts
from nnapi._onnx.converters.shapes import broadcast, reshaped, squeeze
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.sizes import (
    capacities,
    has_no_elements,
    largest,
    same,
    same_shape,
    smallest,
    varies,
)
from nnapi._onnx.tensor import SMALL, Tensor, TensorSequence, check_limits, foldable_arrays
from nnapi._util.rounding import ceil_div

Pick: TypeAlias = tuple[int, int, int]  # along an axis: the first position, the count and the step

_PAD_MODES = {"constant": "constant", "edge": "edge", "reflect": "reflection", "wrap": None}


@converts("Transpose")
def transpose(b: Emitter, x: Tensor, *, perm: Ints | None = None) -> Result:
    order = range(x.rank)[::-1] if perm is None else axes_in(x.rank, perm)
    if (array := x.foldable) is not None:
        return array.transpose(order)
    return b.permuted(b.operand(x), order)


@converts("Concat")
def concat(b: Emitter, *inputs: Tensor, axis: int) -> Tensor:
    axis = axis_in(max(tensor.rank for tensor in inputs), axis)
    parts = [tensor for tensor in inputs if not tensor.is_empty] or inputs
    if len(parts) == 1:
        return parts[0]
    if arrays := foldable_arrays(parts):
        check_limits([sum(array.size for array in arrays)], parts[0].data_type)
        return Tensor.known(np.concatenate(arrays, axis))
    return Tensor.computed(joined(b, [b.operand(it) for it in parts], axis), parts[0].data_type)


def joined(b: Emitter, parts: list[MLOperand], axis: int) -> MLOperand:
    """A concatenation of any number of parts."""
    while len(parts) > 1:
        starts = range(0, len(parts), MAX_TENSOR_COUNT)
        parts = [b.concat(parts[start : start + MAX_TENSOR_COUNT], axis) for start in starts]
    return parts[0]


def sliced(b: Emitter, x: Tensor, picks: Mapping[int, Pick]) -> Tensor:
    """The positions that are picked on some axes, and all of the others."""
    everything = [(0, size, 1) for size in x.shape]
    chosen = [picks.get(axis, it) for axis, it in enumerate(everything)]
    shape = [count for _, count, _ in chosen]
    if has_no_elements(shape):
        return Tensor.known(np.zeros(shape, x.data_type))
    if all(map(same_shape, chosen, everything)):
        return x
    if (array := x.foldable) is not None and not varies(*chain(*chosen)):
        for axis, (start, count, step) in picks.items():
            array = array.take(range(start, start + count * step, step), axis)
        return Tensor.known(array)
    steps = [1 if same(count, 1) else abs(step) for _, count, step in chosen]
    starts = [start + (count - 1) * min(step, 0) for start, count, step in chosen]
    spans = [(count - 1) * step + 1 for count, step in zip(shape, steps, strict=True)]
    result = b.slice(b.operand(x), starts, spans, strides=steps)
    if backwards := [axis for axis, (_, _, step) in enumerate(chosen) if step < 0]:
        result = b.reverse(result, axes=backwards)
    return Tensor.computed(result, x.data_type)


@converts("Slice")
def slice_(
    b: Emitter,
    x: Tensor,
    starts: Ints,
    ends: Ints,
    axes: Ints | None = None,
    steps: Ints | None = None,
) -> Result:
    axes = axes_in(x.rank, range(len(starts)) if axes is None else axes)
    rows = zip(axes, starts, ends, steps or [1] * len(axes), strict=True)
    return sliced(b, x, {axis: _pick(x.shape[axis], *row) for axis, *row in rows})


def _pick(size: int, start: int, end: int, step: int) -> Pick:
    step = int(step)
    start, end = (it + size if it < 0 else it for it in (start, end))
    last = size if step > 0 else size - 1
    # A window that moves keeps its length, under guards. A fixed one may be cut short by the size.
    least, most = (min, max) if varies(start) else (smallest, largest)
    start, end = least(most(start, 0), last), least(most(end, 0 if step > 0 else -1), last)
    return start, largest(ceil_div(end - start, step), 0), step


def _parts(b: Emitter, x: Tensor, axis: int, lengths: Ints) -> list[Tensor]:
    if sum(lengths) != x.shape[axis] or any(it < 0 for it in lengths):
        raise ValueError(f"a size of {x.shape[axis]} does not split into parts of {list(lengths)}")
    starts = accumulate(lengths, initial=0)
    return [
        sliced(b, x, {axis: (start, it, 1)}) for start, it in zip(starts, lengths, strict=False)
    ]


@converts("Split")
def split_(
    b: Emitter, x: Tensor, split: Ints = (), *, axis: int = 0, num_outputs: int | None = None
) -> Sequence[Result]:
    axis = axis_in(x.rank, axis)
    length, count = x.shape[axis], len(b.node.outputs)
    if not split:
        each = ceil_div(length, count)
        split = [largest(smallest(each, length - index * each), 0) for index in range(count)]
    if {len(split), num_outputs or count} != {count}:
        raise ValueError(f"a size of {length} does not split into {count} parts of {list(split)}")
    return _parts(b, x, axis, split)


@converts("SplitToSequence")
def split_to_sequence(
    b: Emitter, x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> Any:
    axis = axis_in(x.rank, axis)
    lengths = b.integers(split) if split else [1]
    if not split or not split.rank:
        size, each = int(x.shape[axis]), int(lengths[0])
        if ceil_div(size, each) > MAX_TENSOR_COUNT:
            raise NotSupportedError(f"it makes more than {MAX_TENSOR_COUNT:,} tensors")
        lengths = [min(each, size - start) for start in range(0, size, each)]
    parts = _parts(b, x, axis, lengths)
    return TensorSequence(
        tuple(it if split or keepdims else squeeze(b, it, [axis]) for it in parts)
    )


@converts("Tile")
def tile(b: Emitter, x: Tensor, repeats: Ints) -> Result:
    shape = [size * count for size, count in zip(x.shape, repeats, strict=True)]
    check_limits(shape, x.data_type)
    if has_no_elements(shape):
        return np.zeros(shape, x.data_type)
    if (array := x.foldable) is not None and not varies(*shape) and np.prod(shape) <= SMALL:
        return np.tile(array, repeats)
    return b.tile(b.operand(x), repeats)


@converts("Pad")
def pad(
    b: Emitter,
    x: Tensor,
    pads: Ints,
    value: Tensor | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Result:
    axes = range(x.rank) if axes is None else axes_in(x.rank, axes)
    before, after, kept = [0] * x.rank, [0] * x.rank, {}
    for axis, start, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        before[axis], after[axis] = max(start, 0), max(end, 0)
        if start < 0 or end < 0:
            kept[axis] = _pick(
                x.shape[axis], max(-start, 0), max(x.shape[axis] + min(end, 0), 0), 1
            )
    shape = list(x.shape)
    for axis, start, end in zip(axes, pads, pads[len(axes) :], strict=False):
        shape[axis] += start + end
    check_limits(shape, x.data_type)
    native = choice("mode", mode, _PAD_MODES)
    x = sliced(b, x, kept)
    fill = cast_tensor(b, value if value and value.size else Tensor.known(0), x.data_type)
    if x.is_empty and (mode == "constant" or 0 in shape):
        return broadcast(b, reshaped(b, fill, []), shape)
    if all(same(it, 0) for it in before + after):
        return x
    source = b.operand(x)
    if mode == "constant":
        return _pad_with(b, source, before, after, fill)
    widths = list(zip(before, after, strict=True))
    is_narrow = all(
        max(width) < size for width, size in zip(widths, x.shape, strict=True) if any(width)
    )
    if native == "edge" or (native and is_narrow):
        return b.pad(source, before, after, mode=native)
    for axis, width in enumerate(widths):
        if any(width):
            check_limits([shape[axis]], "int64")
            positions = np.pad(np.arange(x.shape[axis], dtype=np.int32), width, mode)  # type: ignore[call-overload]
            source = b.gather(source, b.constant(positions), axis=axis)
    return source


def _pad_with(b: Emitter, x: MLOperand, before: Ints, after: Ints, fill: Tensor) -> MLOperand:
    if fill.array is not None:
        return b.pad(x, before, after, value=fill.array.item())
    inside = b.pad(b.expand(b.constant(1, "uint8"), x.shape), before, after)
    return b.where(inside, b.pad(x, before, after), b.as_shape(b.operand(fill), []))


@converts("Trilu")
def trilu(b: Emitter, x: MLOperand, k: int = 0, *, upper: int = 1) -> Result:
    reach = max(capacities(x.shape))
    return b.triangular(x, upper=bool(upper), diagonal=max(min(k, reach), -reach))


@converts("DepthToSpace")
def depth_to_space(b: Emitter, x: MLOperand, *, blocksize: int, mode: str = "DCR") -> Result:
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, [blocksize, blocksize]
    layouts = {
        "DCR": ([*block, depth], [0, 3, 4, 1, 5, 2]),
        "CRD": ([depth, *block], [0, 1, 4, 2, 5, 3]),
    }
    split, order = choice("mode", mode, layouts)
    moved = b.permuted(b.reshape(x, [batch, *split, height, width]), order)
    return b.reshape(moved, [batch, depth, height * blocksize, width * blocksize])


@converts("SpaceToDepth")
def space_to_depth(b: Emitter, x: MLOperand, *, blocksize: int, mode: str = "DCR") -> Result:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    order = choice("mode", mode, {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]})
    blocks = b.reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
    return b.reshape(b.permuted(blocks, order), [batch, channels * blocksize**2, rows, columns])


def padded_along(
    b: Emitter, x: MLOperand, axis: int, before: int, after: int, value: float = 0
) -> MLOperand:
    if not before and not after:
        return x
    none = (0,) * len(x.shape)
    return b.pad(x, with_size(none, axis, before), with_size(none, axis, after), value=value)


def cropped(b: Emitter, x: MLOperand, axis: int, start: int, length: int) -> MLOperand:
    """`length` elements from `start`, with zeros where that lies outside."""
    after = max(start + length - x.shape[axis], 0)
    return b.part(padded_along(b, x, axis, max(-start, 0), after), axis, max(start, 0), length)
