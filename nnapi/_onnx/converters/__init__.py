"""ONNX's operators as builder calls. Importing a family's module registers its converters."""

from nnapi._onnx.converters import (  # noqa: F401
    convolution,
    einsum,
    elementwise,
    fused,
    indexing,
    integers,
    matrices,
    movement,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    scatter,
    shapes,
    signals,
    transcendental,
)
from nnapi._onnx.converters.registry import CONVERTERS

__all__ = ["CONVERTERS"]
