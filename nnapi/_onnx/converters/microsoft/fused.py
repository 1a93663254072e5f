"""GELUs, and products with a transpose or an activation fused in."""

from collections.abc import Sequence
from typing import Any

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.activations import activation_functions
from nnapi._onnx.converters.convolution import conv
from nnapi._onnx.converters.elementwise import gelu, selu
from nnapi._onnx.converters.matrices import gemm, matmul
from nnapi._onnx.converters.registry import MICROSOFT, Result, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor


@converts(*(MICROSOFT + op for op in ("Gelu", "BiasGelu", "FastGelu")))
def biased_gelu(b: Emitter, x: MLOperand, bias: MLOperand | None = None) -> Result:
    approximate = "tanh" if b.node.op.endswith("FastGelu") else "none"
    return gelu(b, x + bias if bias else x, approximate=approximate)


@converts(MICROSOFT + "QuickGelu")
def quick_gelu(b: Emitter, x: MLOperand, *, alpha: float = 1.702) -> Result:
    wide = b.as_type(x, "float32")
    return b.as_type(wide * b.sigmoid(wide if alpha == 1 else wide * alpha), x.data_type)


def _transposed(b: Emitter, x: MLOperand, matrix: int, batch: int) -> MLOperand:
    """`batch` moves the first axis behind the batch's, and then `matrix` swaps the last two."""
    order = list(range(len(x.shape)))
    if batch:
        order[:-1] = [*order[1:-1], 0]
    if matrix:
        order[-2:] = order[-2:][::-1]
    return b.permuted(x, order)


@converts(MICROSOFT + "FusedMatMul", MICROSOFT + "TransposeMatMul")
def fused_matmul(
    b: Emitter,
    left: MLOperand,
    right: MLOperand,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Result:
    rows = _transposed(b, left, transA, transBatchA)
    product = matmul(b, rows, _transposed(b, right, transB, transBatchB))
    return product if alpha == 1 else product * alpha


def _activated(b: Emitter, x: MLOperand, name: str, parameters: Sequence[float]) -> MLOperand:
    match name:
        case "":
            return x
        case "Clip":
            return b.clamp(x, min_value=parameters[0], max_value=parameters[1])
        case "HardSwish":
            return b.hard_swish(x)
    [function] = activation_functions(b, [name], parameters[:1], parameters[1:])
    return function(x)


@converts(MICROSOFT + "FusedGemm")
def fused_gemm(
    b: Emitter,
    left: Tensor,
    right: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Result:
    product = gemm(b, left, right, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    stated = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    given = {name: it for name, it in stated.items() if it is not None}
    if activation == "Selu":
        return selu(b, product, **given)
    return _activated(b, product, activation, list(given.values()))


@converts(MICROSOFT + "FusedConv", attributes_of=conv)
def fused_conv(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    bias: MLOperand | None = None,
    residual: MLOperand | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Result:
    total = conv(b, x, w, bias, **attributes)
    return _activated(b, total + residual if residual else total, activation, activation_params)
