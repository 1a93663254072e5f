"""Operators that read at positions given by a tensor, or find such positions."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import FLOAT_TYPES
from nnapi._graph.operators.movement import with_size
from nnapi._onnx.converters.movement import joined
from nnapi._onnx.converters.registry import Result, axis_in, converts
from nnapi._onnx.converters.shapes import reshaped
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.host import RunOnHostError
from nnapi._onnx.padding.indexing import from_start
from nnapi._onnx.sizes import has_no_elements
from nnapi._onnx.tensor import SMALL, STORED_AS, Tensor, check_limits

# The largest `k` that TopK computes in a graph: in a stage, and in one that must be whole.
_MOST_PASSES = 16, 2048


def matching_part(b: Emitter, x: MLOperand, indices: MLOperand, axis: int) -> MLOperand:
    """Off the axis, ONNX lets the indices be smaller than the data; WebNN does not."""
    shape = with_size(indices.shape, axis, x.shape[axis])
    return x if shape == x.shape else b.slice(x, [0] * len(shape), shape)


@converts("Gather")
def gather(b: Emitter, x: Tensor, indices: Tensor, *, axis: int = 0) -> Result:
    axis = axis_in(x.rank, axis)
    size, known = x.shape[axis], indices.foldable
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    check_limits(shape, x.data_type)
    if known is not None:
        b.index_bound(size).check(known)
        array = x.foldable
        if array is not None and (math.prod(shape) <= SMALL or x.data_type not in STORED_AS):
            return np.asarray(array.take(known, axis))
        if known.size == 1:
            return b.as_shape(
                b.part(b.operand(x), axis, known.item() + size * (known.item() < 0), 1), shape
            )
    if has_no_elements(shape):
        return np.zeros(shape, x.data_type)
    if x.is_empty:
        if indices.size:
            raise ValueError("it takes indices into an axis of size 0")
        return np.zeros(shape, x.data_type)
    b.check_indices(b.operand(indices), size)
    return b.gather(b.operand(x), b.operand(indices), axis=axis)


@converts("GatherElements")
def gather_elements(b: Emitter, x: MLOperand, indices: MLOperand, *, axis: int = 0) -> Result:
    axis = axis_in(len(x.shape), axis)
    b.check_indices(indices, x.shape[axis])
    return b.gather_elements(matching_part(b, x, indices, axis), indices, axis=axis)


@converts("GatherND")
def gather_nd(b: Emitter, x: MLOperand, indices: MLOperand, *, batch_dims: int = 0) -> Result:
    rank, column = len(indices.shape), [*indices.shape[:-1], 1]
    b.check_indices(indices, *x.shape[batch_dims : batch_dims + indices.shape[-1]])
    batches = [
        b.expand(b.positions(size, axis, rank, indices.data_type), column)
        for axis, size in enumerate(x.shape[:batch_dims])
    ]
    return b.gather_nd(x, joined(b, [*batches, indices], rank - 1))


@converts("Compress")
def compress(b: Emitter, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Result:
    if not b.is_constant(condition):
        raise RunOnHostError
    source = reshaped(b, x, [x.size]) if axis is None else x
    return gather(b, source, Tensor.known(np.flatnonzero(b.array(condition))), axis=axis or 0)


@converts("OneHot")
def one_hot(
    b: Emitter, indices: MLOperand, depth: int, values: MLOperand, *, axis: int = -1
) -> Result:
    rank = len(indices.shape) + 1
    axis = axis_in(rank, axis)
    hot = b.as_shape(b.as_type(indices, "int64"), [*indices.shape[:axis], 1, *indices.shape[axis:]])
    if b.node.opset >= 11:
        hot = from_start(b, hot, depth)
    off, on = (b.part(values, 0, position, 1) for position in (0, 1))
    return b.where(b.equal(hot, b.positions(depth, axis, rank, "int64")), on, off)


@converts("ReverseSequence")
def reverse_sequence(
    b: Emitter, x: MLOperand, lengths: MLOperand, *, batch_axis: int = 1, time_axis: int = 0
) -> Result:
    rank = len(x.shape)
    batch_axis, time_axis = axis_in(rank, batch_axis), axis_in(rank, time_axis)
    ends = b.reshape(b.cast(lengths, "int32"), along(batch_axis, rank, x.shape[batch_axis]))
    times = b.positions(x.shape[time_axis], time_axis, rank, "int32")
    sources = b.where(b.lesser(times, ends), ends - 1 - times, times)
    return b.gather_elements(x, b.expand(sources, x.shape), axis=time_axis)


@converts("TopK")
def top_k(
    b: Emitter, x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Result]:
    """Finds the best element that is left, `k` times, so the results are always sorted."""
    if not b.is_constant(k) or not b.may_unroll(count := int(b.array(k).item()), *_MOST_PASSES):
        raise RunOnHostError
    axis = axis_in(x.rank, axis)
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"k is {count}, for an axis of size {x.shape[axis]}")
    if not count:
        return [np.zeros(with_size(x.shape, axis, 0), it) for it in (x.data_type, "int64")]
    source, found = b.operand(x), []
    find, worst = (b.arg_max, -math.inf) if largest else (b.arg_min, math.inf)
    positions = b.positions(x.shape[axis], axis, x.rank, "int32")
    # 0 where an element is left, 1 for a NaN that must come after the numbers, and 2 once taken.
    states = b.is_nan(source) if not largest and source.data_type in FLOAT_TYPES else None
    for _ in range(count):
        if states is None:
            best = find(source, axis, keep_dimensions=True)
        else:
            left = b.where(states, b.constant(worst, source.data_type), source)
            best = find(left, axis, keep_dimensions=True)
            only_worst_left = b.gather_elements(states, best, axis=axis)
            best = b.where(only_worst_left, b.arg_min(states, axis, keep_dimensions=True), best)
        found.append(best)
        earlier = states or b.constant(0, "uint8")
        states = b.where(b.equal(positions, best), b.constant(2, "uint8"), earlier)
    indices = joined(b, found, axis)
    return [b.gather_elements(source, indices, axis=axis), b.cast(indices, "int64")]
