"""Operators that write at positions given by a tensor."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import FLOAT_TYPES, ITEM_SIZES
from nnapi._onnx.converters.indexing import matching_part
from nnapi._onnx.converters.integers import remainder
from nnapi._onnx.converters.registry import Ints, Result, axis_in, choice, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.converters.windows import stated_windows
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.padding.indexing import from_start
from nnapi._onnx.sizes import same_shape
from nnapi._onnx.tensor import Tensor, check_limits

# By `reduction`: the methods that combine two and many, and the value that changes no result.
_REDUCTIONS = {
    "add": ("add", "reduce_sum", 0),
    "mean": ("add", "reduce_sum", 0),
    "mul": ("mul", "reduce_product", 1),
    "max": ("max", "reduce_max", -math.inf),
    "min": ("min", "reduce_min", math.inf),
}
_COMBINED_TYPES = ("float32", "int32")  # those of scatter_reduce


def _scatter_reduced(
    b: Emitter, x: MLOperand, indices: MLOperand, updates: MLOperand, axis: int, reduction: str
) -> MLOperand:
    """As `scatter_elements`. Off the axis, the indices may have a size of 1."""
    pair, _, _ = choice("reduction", reduction, _REDUCTIONS)
    data_type = x.data_type
    working = {"float16": "float32", "int8": "int32", "uint8": "int32"}.get(data_type, data_type)
    x, updates = b.as_type(x, working), b.as_type(updates, working)
    indices = from_start(b, b.as_type(indices, "int32"), x.shape[axis])
    is_linear = "scatter_reduce" in b.extensions and (working in _COMBINED_TYPES or pair == "add")
    combine = _by_extension if is_linear else _by_comparing
    result = combine(b, x, indices, updates, axis, reduction)
    if reduction == "mean":
        ones = [b.expand(b.constant(1, "int32"), it.shape) for it in (x, updates)]
        count = b.as_type(combine(b, ones[0], indices, ones[1], axis, "add"), working)
        if working not in FLOAT_TYPES:  # which round down
            result = result - remainder(b, result, count, sign_of_divisor=True)
        result = result / count
    return b.as_type(result, data_type)


def _by_extension(
    b: Emitter, x: MLOperand, indices: MLOperand, updates: MLOperand, axis: int, reduction: str
) -> MLOperand:
    rank, strides = len(x.shape), [math.prod(x.shape[at + 1 :]) for at in range(len(x.shape))]
    if axis == 0 and same_shape(indices.shape[1:], [1] * (rank - 1)):
        rows, count, width = indices, x.shape[0], strides[0]
    else:  # each element is a row
        rows, count, width = indices * strides[axis], math.prod(x.shape), 1
        for at in set(range(rank)) - {axis}:
            rows += b.positions(x.shape[at], at, rank, "int32") * strides[at]
    rows = merged(b, rows, 0, rank)
    table, values = b.as_shape(x, [count, width]), b.as_shape(updates, [*rows.shape, width])
    if x.data_type in _COMBINED_TYPES:
        result = b.scatter_reduce(table, rows, values, _REDUCTIONS[reduction][0])
    else:  # wider integers are added a byte at a time
        result, zeros = table, b.expand(b.constant(0, "int32"), table.shape)
        for place in range(ITEM_SIZES[x.data_type]):
            values, digits = values / 256, b.cast(values - values / 256 * 256, "int32")
            sums = b.cast(b.scatter_reduce(zeros, rows, digits, "add"), x.data_type)
            result += sums * 256**place
    return b.as_shape(result, x.shape)


def _by_comparing(
    b: Emitter, x: MLOperand, indices: MLOperand, updates: MLOperand, axis: int, reduction: str
) -> MLOperand:
    """WebNN's scatters only overwrite, so each target first combines all that is aimed at it."""

    def with_axis(operand: MLOperand, at: int) -> MLOperand:
        return b.as_shape(operand, [*operand.shape[:at], 1, *operand.shape[at:]])

    (pair, many, neutral), size = _REDUCTIONS[reduction], x.shape[axis]
    is_sparse = indices.shape[axis] < size
    targets = indices if is_sparse else b.positions(size, axis, len(x.shape), "int32")
    check_limits([targets.shape[axis], math.prod(updates.shape)], x.data_type)
    aimed = b.equal(with_axis(targets, axis + 1), with_axis(indices, axis))
    terms = b.where(aimed, with_axis(updates, axis), b.constant(neutral, x.data_type))
    places = b.expand(indices, updates.shape)
    old = b.gather_elements(x, places, axis=axis) if is_sparse else x
    new: MLOperand = getattr(b, pair)(old, getattr(b, many)(terms, axes=[axis + 1]))
    return b.scatter_elements(x, places, new, axis=axis) if is_sparse else new


@converts("ScatterElements", "Scatter")
def scatter_elements(
    b: Emitter,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Result:
    if updates.is_empty:
        return x
    axis = axis_in(x.rank, axis)
    whole, places, values = map(b.operand, (x, indices, updates))
    b.check_indices(places, x.shape[axis])
    part = matching_part(b, whole, places, axis)
    if reduction == "none":
        part = b.scatter_elements(part, places, values, axis=axis)
    else:
        part = _scatter_reduced(b, part, places, values, axis, reduction)
    if part.shape == x.shape:
        return _as_before(b, part, x)
    margins = [0] * x.rank, np.subtract(x.shape, part.shape).tolist()
    inside = b.pad(b.expand(b.constant(1, "uint8"), part.shape), *margins)
    return _as_before(b, b.where(inside, b.pad(part, *margins), whole), x)


def _as_before(b: Emitter, result: MLOperand, x: Tensor) -> MLOperand:
    """A sum of bools is their disjunction."""
    return b.clamp(result, max_value=1) if x.data_type == "bool" else result


@converts("ScatterND")
def scatter_nd(
    b: Emitter, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Result:
    if updates.is_empty:
        return x
    whole, places, values = map(b.operand, (x, indices, updates))
    b.check_indices(places, *x.shape[: indices.shape[-1]])
    if reduction == "none":
        return b.scatter_nd(whole, places, values)
    depth, count = indices.shape[-1], math.prod(indices.shape[:-1])
    sizes, width = x.shape[:depth], math.prod(x.shape[depth:])
    places = b.as_shape(b.as_type(places, "int32"), [count, depth])
    strides = b.constant([math.prod(sizes[axis + 1 :]) for axis in range(depth)], "int32")
    offsets = from_start(b, places, *sizes) * strides
    rows = b.reduce_sum(offsets, axes=[1], keep_dimensions=True)
    table, values = b.as_shape(whole, [math.prod(sizes), width]), b.as_shape(values, [count, width])
    result = _scatter_reduced(b, table, rows, values, 0, reduction)
    return _as_before(b, b.as_shape(result, x.shape), x)


@converts("TensorScatter")
def tensor_scatter(
    b: Emitter,
    cache: Tensor,
    update: Tensor,
    starts: MLOperand | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Result:
    if update.is_empty:
        return cache
    rank, axis = cache.rank, axis_in(cache.rank, axis)
    places = b.positions(update.shape[axis], axis, rank, "int64")
    if starts:
        places = places + b.reshape(starts, along(0, rank, cache.shape[0]))
    if choice("mode", mode, {"linear": False, "circular": True}):
        places = remainder(b, places, b.constant(cache.shape[axis], "int64"), sign_of_divisor=True)
    b.check_indices(places, cache.shape[axis], from_end=False)
    places = b.expand(places, update.shape)
    return b.scatter_elements(b.operand(cache), places, b.operand(update), axis=axis)


@converts("MaxUnpool")
def max_unpool(
    b: Emitter,
    x: MLOperand,
    indices: MLOperand,
    output_shape: Ints = (),
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Result:
    windows = stated_windows(x.shape[2:], kernel_shape, strides, (), pads)
    sizes = [(it.size - 1) * it.stride + it.kernel - it.before - it.after for it in windows]
    shape = output_shape or [*x.shape[:2], *sizes]
    check_limits(shape, x.data_type)
    b.check_indices(indices, math.prod(shape), from_end=False)
    zeros = b.expand(b.constant(0, x.data_type), [math.prod(shape)])
    row = [math.prod(x.shape)]
    return b.reshape(b.scatter_elements(zeros, b.reshape(indices, row), b.reshape(x, row)), shape)
