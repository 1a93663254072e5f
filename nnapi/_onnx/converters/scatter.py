"""Operators that write at positions given by a tensor."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import FLOAT_TYPES, ITEM_SIZES
from nnapi._onnx.converters.indexing import from_start, matching_part
from nnapi._onnx.converters.integers import remainder
from nnapi._onnx.converters.registry import Ints, Result, axis_in, choice, converts
from nnapi._onnx.converters.windows import stated_windows
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.tensor import Tensor, check_limits

# By `reduction`: the methods that combine two and many, and the value that changes no result.
_REDUCTIONS = {
    "add": ("add", "reduce_sum", 0),
    "mean": ("add", "reduce_sum", 0),
    "mul": ("mul", "reduce_product", 1),
    "max": ("max", "reduce_max", -math.inf),
    "min": ("min", "reduce_min", math.inf),
}


def _with_axis(b: Emitter, x: MLOperand, axis: int) -> MLOperand:
    return b.as_shape(x, [*x.shape[:axis], 1, *x.shape[axis:]])


def _scatter_reduced(
    b: Emitter, x: MLOperand, indices: MLOperand, updates: MLOperand, axis: int, reduction: str
) -> MLOperand:
    """WebNN's scatters only overwrite, so each target first combines all that is aimed at it."""
    pair, many, neutral = choice("reduction", reduction, _REDUCTIONS)
    data_type, size = x.data_type, x.shape[axis]
    working = "int32" if ITEM_SIZES[data_type] == 1 else data_type
    x, updates = b.as_type(x, working), b.as_type(updates, working)
    indices = from_start(b, b.as_type(indices, "int32"), b.constant(size, "int32"))
    is_sparse = indices.shape[axis] < size
    targets = indices if is_sparse else b.positions(size, axis, len(x.shape), "int32")
    check_limits([targets.shape[axis], math.prod(updates.shape)], working)
    aimed = b.equal(_with_axis(b, targets, axis + 1), _with_axis(b, indices, axis))
    terms = b.where(aimed, _with_axis(b, updates, axis), b.constant(neutral, working))
    places = b.expand(indices, updates.shape)
    old = b.gather_elements(x, places, axis=axis) if is_sparse else x
    new: MLOperand = getattr(b, pair)(old, getattr(b, many)(terms, axes=[axis + 1]))
    if reduction == "mean":
        count = b.as_type(b.reduce_sum(b.cast(aimed, "int32"), axes=[axis + 1]) + 1, working)
        if working not in FLOAT_TYPES:  # which round down
            new = new - remainder(b, new, count, sign_of_divisor=True)
        new = new / count
    return b.as_type(b.scatter_elements(x, places, new, axis=axis) if is_sparse else new, data_type)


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
    if not updates.size:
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
    if not updates.size:
        return x
    whole, places, values = map(b.operand, (x, indices, updates))
    b.check_indices(places, *x.shape[: indices.shape[-1]])
    if reduction == "none":
        return b.scatter_nd(whole, places, values)
    depth, count = indices.shape[-1], math.prod(indices.shape[:-1])
    sizes, width = x.shape[:depth], math.prod(x.shape[depth:])
    places = b.as_shape(b.as_type(places, "int32"), [count, depth])
    strides = b.constant([math.prod(sizes[axis + 1 :]) for axis in range(depth)], "int32")
    offsets = from_start(b, places, b.constant(sizes, "int32")) * strides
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
    if not update.size:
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
