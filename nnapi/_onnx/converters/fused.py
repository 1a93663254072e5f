"""The operators that `fusion` makes of arithmetic."""

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.normalization import log_softmax, normalize, rms_norm, root_mean_square
from nnapi._onnx.converters.registry import Ints, Result, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.fusion import (
    FUSED_GELU,
    FUSED_LAYER_NORM,
    FUSED_LOG_SOFTMAX,
    FUSED_RMS_NORM,
    FUSED_ROOT_MEAN_SQUARE,
    SPATIAL,
)
from nnapi._onnx.tensor import Tensor


def _with_rank(b: Emitter, x: MLOperand, rank: int) -> MLOperand:
    return b.as_shape(x, (1,) * (rank - len(x.shape)) + x.shape)


def _listed(x: MLOperand | Tensor, axes: Ints | str) -> Ints:
    return range(2, len(x.shape)) if axes == SPATIAL else list(map(int, axes))


@converts(FUSED_GELU)
def gelu(b: Emitter, x: MLOperand, *, rank: int) -> Result:
    return _with_rank(b, b.gelu(x), rank)


@converts(FUSED_LOG_SOFTMAX)
def fused_log_softmax(b: Emitter, x: MLOperand, *, axes: Ints, rank: int) -> Result:
    return log_softmax(b, x, axes)


@converts(FUSED_LAYER_NORM)
def layer_norm(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand | None = None,
    bias: MLOperand | None = None,
    *,
    axes: Ints | str,
    epsilon: float,
    rank: int,
) -> Result:
    return _with_rank(b, normalize(b, x, scale, bias, _listed(x, axes), epsilon), rank)


@converts(FUSED_RMS_NORM)
def rms(b: Emitter, x: MLOperand, *, axes: Ints | str, epsilon: float, rank: int) -> Result:
    return _with_rank(b, rms_norm(b, x, _listed(x, axes), epsilon), rank)


@converts(FUSED_ROOT_MEAN_SQUARE)
def root(b: Emitter, x: Tensor, *, axes: Ints | str, epsilon: float, rank: int) -> Result:
    if x.is_empty:  # the result is empty too, or a mean of nothing
        sums = b.array(x).sum(tuple(_listed(x, axes)), keepdims=True)
        return np.array(sums * np.nan, ndmin=rank)
    result = root_mean_square(b, b.operand(x), _listed(x, axes), epsilon)
    return _with_rank(b, b.as_type(result, x.data_type), rank)
