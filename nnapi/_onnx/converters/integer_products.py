"""Matrix products and convolutions of 8-bit tensors.

One that is scaled is written as the product of its dequantized operands, which the compiler runs
on integers. One that gives int32 is computed in float32, in runs for which that is exact.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import integer_range
from nnapi._onnx.converters.convolution import conv
from nnapi._onnx.converters.matrices import matmul
from nnapi._onnx.converters.quantization import dequantize, quantize
from nnapi._onnx.converters.registry import MICROSOFT, Result, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.fusion import FUSED_SCALED
from nnapi._onnx.tensor import Tensor
from nnapi._util.rounding import ceil_div

_EXACT_IN_FLOAT32 = 2**24


def _real(b: Emitter, x: MLOperand, scale: MLOperand, zero: Tensor | None, axis: int) -> MLOperand:
    return dequantize(b, x, b.as_type(scale, "float32"), zero, axis)


def _centred(b: Emitter, x: MLOperand, zero: Tensor | None, axis: int) -> MLOperand:
    return dequantize(b, x, b.constant(1, "float32"), zero, axis)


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
) -> MLOperand:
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


@converts("ConvInteger", attributes_of=conv)
def conv_integer(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **attributes: Any,
) -> MLOperand:
    image, filters = _centred(b, x, x_zero, 1), _centred(b, w, w_zero, 0)
    groups, channels = attributes.get("group", 1), w.shape[1]

    def partial_sum(start: int, count: int) -> MLOperand:
        grouped = b.as_shape(image, [x.shape[0], groups, channels, *x.shape[2:]])
        some = merged(b, b.part(grouped, 2, start, count), 1, 3)
        return conv(b, some, b.part(filters, 1, start, count), **attributes)

    largest = _largest_centred(x, x_zero) * _largest_centred(w, w_zero) * math.prod(w.shape[2:])
    return _exact_sum(b, channels, largest, partial_sum)


@converts(MICROSOFT + "MatMulIntegerToFloat")
def matmul_to_float(
    b: Emitter,
    left: MLOperand,
    right: MLOperand,
    left_scale: MLOperand,
    right_scale: MLOperand,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
    bias: MLOperand | None = None,
) -> MLOperand:
    rows = _real(b, left, left_scale, left_zero, -2)
    product = matmul(b, rows, _real(b, right, right_scale, right_zero, -1))
    total = product + b.as_type(bias, "float32") if bias else product
    return b.as_type(total, left_scale.data_type)


@converts(*FUSED_SCALED.values(), attributes_of=conv)
def scaled_product(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    one: Tensor,
    other: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    bias: MLOperand | None = None,
    **attributes: Any,
) -> MLOperand:
    """Only the product of the scales counts. The weights take the one that is constant."""
    x_scale, w_scale = map(b.operand, (other, one) if one.array is not None else (one, other))
    if bias:
        unbiased = scaled_product(b, x, w, one, other, x_zero, w_zero, **attributes)
        return unbiased + b.cast(bias, "float32") * (x_scale * w_scale)
    is_conv, rank = b.node.op == FUSED_SCALED["ConvInteger"], len(x.shape)
    channels = (w.shape[0], *[1] * (rank - 2)) if is_conv else w.shape[-1:]
    given = w_scale.shape
    is_per_channel = given[-len(channels) :] == channels and math.prod(given) == channels[0]
    fits = math.prod(x_scale.shape) == 1 and (math.prod(given) == 1 or is_per_channel)
    if not fits or len(w.shape) < 2 or max(one.rank, other.rank) > rank:
        product = conv_integer if is_conv else matmul_integer
        sums = product(b, x, w, x_zero, w_zero, **attributes)
        return b.cast(sums, "float32") * (x_scale * w_scale)
    w_scale = b.as_shape(w_scale, [math.prod(given)])
    if not is_conv:
        return matmul_to_float(b, x, w, x_scale, w_scale, x_zero, w_zero)
    return conv(b, _real(b, x, x_scale, x_zero, 1), _real(b, w, w_scale, w_zero, 0), **attributes)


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
    zero: Tensor,
) -> Result:
    wide = b.as_type(left_scale, "float32")
    product = matmul_to_float(b, left, right, wide, right_scale, left_zero, right_zero)
    return quantize(b, product, scale, zero, axis=-2)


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
    zero: Tensor,
    bias: MLOperand | None = None,
    **attributes: Any,
) -> Tensor:
    image, filters = _real(b, x, x_scale, x_zero, 1), _real(b, w, w_scale, w_zero, 0)
    shift = bias and dequantize(b, bias, x_scale * w_scale, None, 0)
    return quantize(b, conv(b, image, filters, shift, **attributes), scale, zero)
