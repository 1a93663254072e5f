"""Quantized operators. Their integer products are computed in float32, where those are exact."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, integer_range
from nnapi._onnx.converters.convolution import conv
from nnapi._onnx.converters.matrices import matmul
from nnapi._onnx.converters.registry import Result, axis_in, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.tensor import Tensor, stored_type
from nnapi._onnx.weights import type_name
from nnapi._rounding import ceil_div

_EXACT_IN_FLOAT32 = 2**24


def _along(b: Emitter, parameter: MLOperand, axis: int, rank: int) -> MLOperand:
    """A scale or zero point for the whole tensor, or for each position on an axis."""
    size = math.prod(parameter.shape)
    return b.as_shape(parameter, along(axis_in(rank, axis), rank, size) if size > 1 else [1] * rank)


def _in_blocks(
    b: Emitter, x: MLOperand, scale: MLOperand, zero: MLOperand, axis: int, block_size: int
) -> list[MLOperand]:
    """The scale and zero point as WebNN takes them: of the input's rank, in blocks of one size."""
    rank = len(x.shape)
    if not block_size:
        scale = _along(b, scale, axis, rank)
        zero = _along(b, zero, axis, rank)
    parameters = [scale, zero if zero.shape == scale.shape else b.expand(zero, scale.shape)]
    if block_size and x.shape[axis] % block_size:
        blocks = b.constant(np.arange(x.shape[axis]) // block_size, "int32")
        return [b.gather(it, blocks, axis=axis_in(rank, axis)) for it in parameters]
    return parameters


@converts("QuantizeLinear")
def quantize(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    zero: MLOperand | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns 8-bit floats only, which are refused
) -> MLOperand:
    if precision and type_name(precision) != "float32":
        raise NotSupportedError(f"WebNN divides in float32, not in {type_name(precision)}")
    zero = zero or b.constant(0, stored_type(type_name(output_dtype)) if output_dtype else "uint8")
    if x.data_type != scale.data_type or x.data_type not in FLOAT_TYPES:
        x, scale = b.as_type(x, "float32"), b.as_type(scale, "float32")
    return b.quantize_linear(x, *_in_blocks(b, x, scale, zero, axis, block_size))


@converts("DequantizeLinear")
def dequantize(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    zero: MLOperand | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Result:
    data_type = stored_type(type_name(output_dtype)) if output_dtype else scale.data_type
    scale = scale if scale.data_type == data_type else b.as_type(scale, "float32")
    parameters = _in_blocks(b, x, scale, zero or b.constant(0, x.data_type), axis, block_size)
    return b.as_type(b.dequantize_linear(x, *parameters), data_type)


def _lined_up(b: Emitter, parameter: MLOperand, axis: int, rank: int) -> MLOperand:
    """In float32 and ready to broadcast. One of several axes is so already."""
    wide = b.as_type(parameter, "float32")
    return wide if len(parameter.shape) > 1 else _along(b, wide, axis, rank)


def _centred(b: Emitter, x: MLOperand, zero: Tensor | None, axis: int) -> MLOperand:
    wide = b.cast(x, "float32")
    if zero is None or (zero.array is not None and not zero.array.any()):
        return wide
    return wide - _lined_up(b, b.operand(zero), axis, len(x.shape))


def _largest_centred(x: MLOperand, zero: Tensor | None) -> int:
    low, high = integer_range(x.data_type)
    points = np.zeros(1) if zero is None else [low, high] if zero.array is None else zero.array
    return max(high - int(np.min(points)), int(np.max(points)) - low)


def _exact_sum(
    b: Emitter, count: int, largest_term: int, partial_sum: Callable[[int, int], MLOperand]
) -> MLOperand:
    """Add up `count` integer terms in runs that are short enough to be exact in float32."""
    runs = ceil_div(count, max(_EXACT_IN_FLOAT32 // largest_term, 1))
    length = ceil_div(count, runs)

    def partial_sums() -> Iterator[MLOperand]:
        for start in range(0, count, length):
            yield b.cast(partial_sum(start, min(length, count - start)), "int32")

    return reduce(b.add, partial_sums())


@converts("MatMulInteger")
def matmul_integer(
    b: Emitter,
    left: MLOperand,
    right: MLOperand,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
) -> Result:
    rows, columns = _centred(b, left, left_zero, -2), _centred(b, right, right_zero, -1)
    row_axis, column_axis = len(left.shape) - 1, max(len(right.shape) - 2, 0)
    if left.shape[row_axis] != right.shape[column_axis]:
        raise ValueError(f"{list(left.shape)} and {list(right.shape)} cannot be multiplied")
    return _exact_sum(
        b,
        left.shape[-1],
        _largest_centred(left, left_zero) * _largest_centred(right, right_zero),
        lambda *run: matmul(b, b.part(rows, row_axis, *run), b.part(columns, column_axis, *run)),
    )


@converts("QLinearMatMul")
def quantized_matmul(
    b: Emitter,
    left: MLOperand,
    left_scale: MLOperand,
    left_zero: Tensor,
    right: MLOperand,
    right_scale: MLOperand,
    right_zero: Tensor,
    scale: MLOperand,
    zero: MLOperand,
) -> Result:
    product = matmul(b, _centred(b, left, left_zero, -2), _centred(b, right, right_zero, -1))
    rank = len(product.shape)
    unit = _lined_up(b, left_scale, -2, rank) * _lined_up(b, right_scale, -1, rank)
    return quantize(b, product * unit, scale, zero, axis=-2)


@converts("ConvInteger", attributes_of=conv)
def conv_integer(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **attributes: Any,
) -> Result:
    image, filters = _centred(b, x, x_zero, 1), _centred(b, w, w_zero, 0)
    groups, channels = attributes.get("group", 1), w.shape[1]

    def partial_sum(start: int, count: int) -> MLOperand:
        grouped = b.as_shape(image, [x.shape[0], groups, channels, *x.shape[2:]])
        some = merged(b, b.part(grouped, 2, start, count), 1, 3)
        return conv(b, some, b.part(filters, 1, start, count), **attributes)

    largest = _largest_centred(x, x_zero) * _largest_centred(w, w_zero) * math.prod(w.shape[2:])
    return _exact_sum(b, channels, largest, partial_sum)


@converts("QLinearConv", attributes_of=conv)
def quantized_conv(
    b: Emitter,
    x: MLOperand,
    x_scale: MLOperand,
    x_zero: Tensor,
    w: MLOperand,
    w_scale: MLOperand,
    w_zero: Tensor,
    scale: MLOperand,
    zero: MLOperand,
    bias: MLOperand | None = None,
    **attributes: Any,
) -> Result:
    image, filters = _centred(b, x, x_zero, 1), _centred(b, w, w_zero, 0)
    total = conv(b, image, filters, bias and b.cast(bias, "float32"), **attributes)
    return quantize(b, total * _along(b, x_scale * w_scale, 1, len(x.shape)), scale, zero)
