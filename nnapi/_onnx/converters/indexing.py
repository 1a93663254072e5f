"""Operators that read at positions given by a tensor, or find such positions."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.operators.movement import with_size
from nnapi._onnx.converters.movement import joined
from nnapi._onnx.converters.registry import Result, axis_in, converts
from nnapi._onnx.converters.shapes import reshaped
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.tensor import SMALL, STORED_AS, Tensor, check_limits

MAX_TOP_K = 2048  # each takes a pass over the input


def from_start(b: Emitter, indices: MLOperand, size: MLOperand) -> MLOperand:
    """Indices that may count from the end, as ones that do not."""
    return b.where(b.lesser(indices, b.constant(0, indices.data_type)), indices + size, indices)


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
            return b.as_shape(b.part(b.operand(x), axis, known.item() % size, 1), shape)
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
        raise NotSupportedError("the data that the model is given decides the size of its output")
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
        hot = from_start(b, hot, b.constant(depth, "int64"))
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
    b: Emitter, x: Tensor, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Result]:
    """Finds the best element that is left, `k` times, so the results are always sorted."""
    axis = axis_in(x.rank, axis)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}, for an axis of size {x.shape[axis]}")
    if k > MAX_TOP_K:
        raise NotSupportedError(f"k is {k:,}; the limit is {MAX_TOP_K:,}")
    if not k:
        return [np.zeros(with_size(x.shape, axis, 0), it) for it in (x.data_type, "int64")]
    source = b.operand(x)
    find, worst = (b.arg_max, -math.inf) if largest else (b.arg_min, math.inf)
    positions = b.positions(x.shape[axis], axis, x.rank, "int32")
    found = [find(source, axis, keep_dimensions=True)]
    taken = b.equal(positions, found[0])
    while len(found) < k:
        left = b.where(taken, b.constant(worst, x.data_type), source)
        best = find(left, axis, keep_dimensions=True)
        only_worst_left = b.gather_elements(taken, best, axis=axis)
        found.append(b.where(only_worst_left, b.arg_min(taken, axis, keep_dimensions=True), best))
        taken = b.logical_or(taken, b.equal(positions, found[-1]))
    indices = joined(b, found, axis)
    return [b.gather_elements(source, indices, axis=axis), b.cast(indices, "int64")]
