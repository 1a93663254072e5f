"""Operators that combine the elements along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, integer_range
from nnapi._onnx.converters.movement import padded_along
from nnapi._onnx.converters.registry import Ints, Result, axes_in, axis_in, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor

# By operator: the builder's method, its result over no elements, and the function that folds it.
_REDUCTIONS: dict[str, tuple[str, float, Callable[..., Any] | None]] = {
    "ReduceL1": ("reduce_l1", 0, None),
    "ReduceL2": ("reduce_l2", 0, None),
    "ReduceLogSum": ("reduce_log_sum", -math.inf, None),
    "ReduceLogSumExp": ("reduce_log_sum_exp", -math.inf, None),
    "ReduceMax": ("reduce_max", -math.inf, np.max),
    "ReduceMean": ("reduce_mean", math.nan, None),
    "ReduceMin": ("reduce_min", math.inf, np.min),
    "ReduceProd": ("reduce_product", 1, np.prod),
    "ReduceSum": ("reduce_sum", 0, np.sum),
    "ReduceSumSquare": ("reduce_sum_square", 0, None),
}
_FLOATS_ONLY = ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
_SUMS_OF_PRODUCTS = ("Einsum", "MatMul", "MatMulInteger")


def value_over_nothing(op: str, data_type: str) -> float:
    """What an operator gives where it combines no elements at all."""
    if op in _SUMS_OF_PRODUCTS:
        return 0
    if op not in _REDUCTIONS:
        raise NotSupportedError("WebNN has no empty tensors")
    value = _REDUCTIONS[op][1]
    if math.isfinite(value) or np.dtype(data_type).kind == "f":
        return value
    low, high = (0, 1) if data_type == "bool" else integer_range(data_type)
    return high if value > 0 else low if value < 0 else 0


@converts(*_REDUCTIONS)
def reduction(
    b: Emitter, x: Tensor, axes: Ints = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Result:
    op = b.node.op
    method, _, fold = _REDUCTIONS[op]
    axes = axes_in(x.rank, axes if axes or noop_with_empty_axes else range(x.rank))
    if fold and not x.is_empty and (array := x.foldable) is not None:
        return np.asarray(fold(array, tuple(axes), keepdims=bool(keepdims))).astype(x.data_type)
    operand = b.operand(x)
    options: dict[str, Any] = {"axes": axes, "keep_dimensions": bool(keepdims)}
    if x.data_type not in FLOAT_TYPES and op == "ReduceMean":
        return b.reduce_sum(operand, **options) / math.prod(x.shape[axis] for axis in axes)
    if x.data_type not in FLOAT_TYPES and op in _FLOATS_ONLY:
        return b.cast(getattr(b, method)(b.cast(operand, "float32"), **options), x.data_type)
    result: MLOperand = getattr(b, method)(operand, **options)
    return result


@converts("ArgMax", "ArgMin")
def arg_extreme(
    b: Emitter, x: MLOperand, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Result:
    axis = axis_in(len(x.shape), axis)
    find = b.arg_max if b.node.op == "ArgMax" else b.arg_min
    searched = b.reverse(x, axes=[axis]) if select_last_index else x
    found = find(searched, axis, keep_dimensions=bool(keepdims), output_data_type="int64")
    return x.shape[axis] - 1 - found if select_last_index else found


@converts("CumSum")
def cumulative_sum(
    b: Emitter, x: MLOperand, axis: int, *, exclusive: int = 0, reverse: int = 0
) -> Result:
    axis = axis_in(len(x.shape), axis)
    return b.cumulative_sum(x, axis, exclusive=bool(exclusive), reversed=bool(reverse))


@converts("CumProd")
def cumulative_product(
    b: Emitter, x: MLOperand, axis: int, *, exclusive: int = 0, reverse: int = 0
) -> Result:
    axis = axis_in(len(x.shape), axis)
    size = x.shape[axis]

    def shifted(operand: MLOperand, by: int) -> MLOperand:
        padded = padded_along(b, operand, axis, *((0, by) if reverse else (by, 0)), value=1)
        return b.part(padded, axis, by if reverse else 0, size)

    result = shifted(x, 1) if exclusive else x
    for level in range((size - 1).bit_length()):  # each step doubles the span of every product
        result = result * shifted(result, 2**level)
    return result
