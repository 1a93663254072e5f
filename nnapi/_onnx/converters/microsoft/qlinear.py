"""Operators on 8-bit tensors: each dequantizes its inputs, computes, and quantizes the result."""

from typing import Any

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.convolution import conv
from nnapi._onnx.converters.integer_products import quantized_conv
from nnapi._onnx.converters.movement import joined
from nnapi._onnx.converters.pooling import average_pool, spatial_mean
from nnapi._onnx.converters.quantization import dequantize, quantize, uniform_zero
from nnapi._onnx.converters.registry import MICROSOFT, Ints, Result, axes_in, axis_in, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor


def _channels_first(b: Emitter, x: MLOperand) -> MLOperand:
    return b.permuted(x, [0, len(x.shape) - 1, *range(1, len(x.shape) - 1)])


def _channels_last(b: Emitter, x: MLOperand) -> MLOperand:
    return b.permuted(x, [0, *range(2, len(x.shape)), 1])


def _sigmoid(b: Emitter, x: MLOperand) -> MLOperand:
    return b.sigmoid(x)


def _leaky_relu(b: Emitter, x: MLOperand, *, alpha: float = 0.01) -> MLOperand:
    return b.leaky_relu(x, alpha=alpha)


def _softmax(b: Emitter, x: MLOperand, *, opset: int, axis: int = -1) -> MLOperand:
    """Before opset 13, Softmax took all the axes from `axis` on."""
    axis = axis_in(len(x.shape), axis)
    rows = x if opset >= 13 else merged(b, x, axis, len(x.shape))
    return b.as_shape(b.softmax(rows, axis), x.shape)


def _reduce_mean(b: Emitter, x: MLOperand, *, axes: Ints, keepdims: int) -> MLOperand:
    axes = axes_in(len(x.shape), axes or range(len(x.shape)))
    return b.reduce_mean(x, axes=axes, keep_dimensions=bool(keepdims))


def _register_unary(op: str, function: Any) -> None:
    @converts(MICROSOFT + op, attributes_of=function)
    def unary(
        b: Emitter,
        x: MLOperand,
        x_scale: MLOperand,
        x_zero: Tensor | None,
        scale: MLOperand,
        zero: Tensor | None,
        *,
        channels_last: int = 0,
        **attributes: Any,
    ) -> Result:
        real = dequantize(b, x, x_scale, x_zero)
        if channels_last:
            result = _channels_last(b, function(b, _channels_first(b, real), **attributes))
        else:
            result = function(b, real, **attributes)
        return quantize(b, result, scale, zero or uniform_zero(x.data_type))


_register_unary("QLinearAveragePool", average_pool)
_register_unary("QLinearGlobalAveragePool", spatial_mean)
_register_unary("QLinearLeakyRelu", _leaky_relu)
_register_unary("QLinearReduceMean", _reduce_mean)
_register_unary("QLinearSigmoid", _sigmoid)
_register_unary("QLinearSoftmax", _softmax)


@converts(MICROSOFT + "QLinearAdd", MICROSOFT + "QLinearMul")
def binary(
    b: Emitter,
    x: MLOperand,
    x_scale: MLOperand,
    x_zero: Tensor | None,
    y: MLOperand,
    y_scale: MLOperand,
    y_zero: Tensor | None,
    scale: MLOperand,
    zero: Tensor | None,
) -> Result:
    combine = b.add if b.node.op.endswith("Add") else b.mul
    result = combine(dequantize(b, x, x_scale, x_zero), dequantize(b, y, y_scale, y_zero))
    return quantize(b, result, scale, zero or uniform_zero(x.data_type))


@converts(MICROSOFT + "QLinearWhere")
def where(
    b: Emitter,
    condition: MLOperand,
    x: MLOperand,
    x_scale: MLOperand,
    x_zero: Tensor,
    y: MLOperand,
    y_scale: MLOperand,
    y_zero: Tensor,
    scale: MLOperand,
    zero: Tensor,
) -> Result:
    choices = dequantize(b, x, x_scale, x_zero), dequantize(b, y, y_scale, y_zero)
    return quantize(b, b.where(condition, *choices), scale, zero)


@converts(MICROSOFT + "QLinearConcat")
def concat(b: Emitter, *inputs: Tensor, axis: int) -> Result:
    """The output's scale and zero point come first, and then each part with its own."""
    scale, zero, *rest = inputs
    parts = [
        dequantize(b, b.operand(x), b.operand(x_scale), x_zero)
        for x, x_scale, x_zero in zip(rest[::3], rest[1::3], rest[2::3], strict=True)
        if not x.is_empty
    ]
    return quantize(b, joined(b, parts, axis_in(rest[0].rank, axis)), b.operand(scale), zero)


@converts(MICROSOFT + "QLinearConv", attributes_of=conv)
def convolution(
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
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Result:
    image = _channels_first(b, x) if channels_last else x
    inputs = (image, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias)
    result = quantized_conv(b, *inputs, **attributes)
    return _channels_last(b, b.operand(result)) if channels_last else result


@converts(MICROSOFT + "QGemm")
def gemm(
    b: Emitter,
    left: MLOperand,
    left_scale: MLOperand,
    left_zero: Tensor,
    right: MLOperand,
    right_scale: MLOperand,
    right_zero: Tensor | None,
    c: MLOperand | None = None,
    scale: MLOperand | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Result:
    """`c` is in the units of the integer product. Without a scale, the result is float32."""
    right_scale = right_scale if alpha == 1 else right_scale * alpha
    product = b.gemm(
        dequantize(b, left, left_scale, left_zero),
        dequantize(b, right, right_scale, right_zero, axis=0 if transB else 1),
        c=c and b.cast(c, "float32") * (left_scale * right_scale),
        a_transpose=bool(transA),
        b_transpose=bool(transB),
    )
    return quantize(b, product, scale, zero or uniform_zero(left.data_type)) if scale else product
