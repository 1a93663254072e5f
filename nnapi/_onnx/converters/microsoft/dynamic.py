"""Operators with 8-bit weights that quantize their input to its own range at each run."""

from collections.abc import Sequence
from typing import Any

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.integer_products import matmul_to_float
from nnapi._onnx.converters.quantization import dequantize, dynamic_quantize
from nnapi._onnx.converters.recurrent import network
from nnapi._onnx.converters.registry import MICROSOFT, Result, converts
from nnapi._onnx.converters.shapes import reshaped
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor


@converts(MICROSOFT + "DynamicQuantizeMatMul")
def dynamic_matmul(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    w_scale: MLOperand,
    w_zero: Tensor | None = None,
    bias: MLOperand | None = None,
) -> Result:
    codes, scale, zero = dynamic_quantize(b, x)
    return matmul_to_float(b, codes, w, scale, w_scale, Tensor.computed(zero), w_zero, bias)


@converts(MICROSOFT + "DynamicQuantizeLSTM", attributes_of=network)
def dynamic_lstm(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    r: MLOperand,
    bias: MLOperand | None,
    sequence_lens: Tensor | None,
    initial_h: MLOperand | None,
    initial_c: MLOperand | None,
    peepholes: MLOperand | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    **attributes: Any,
) -> Sequence[Result]:
    """Its weights are LSTM's transposed. The hidden state is quantized anew at each step."""

    def weights(codes: MLOperand, *parameters: Tensor) -> MLOperand:
        ways = codes.shape[0]
        scale, zero = (reshaped(b, it, [ways, 1, it.size // ways]) for it in parameters)
        return b.permuted(dequantize(b, codes, b.operand(scale), zero), [0, 2, 1])

    def rounded(values: MLOperand) -> MLOperand:
        codes, scale, zero = dynamic_quantize(b, values)
        return dequantize(b, codes, scale, Tensor.computed(zero))

    w, r = weights(w, w_scale, w_zero), weights(r, r_scale, r_zero)
    inputs = (x, w, r, bias, sequence_lens, initial_h, initial_c, peepholes)
    return network(b, "LSTM", rounded, *inputs, **attributes)
