"""ONNX's operators as builder calls. Importing a family's module registers its converters."""

from nnapi._onnx.converters import (  # noqa: F401
    attention,
    convolution,
    einsum,
    elementwise,
    fused,
    indexing,
    integer_products,
    integers,
    matrices,
    microsoft,
    movement,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    rotary,
    sampling,
    scatter,
    shapes,
    signals,
    transcendental,
)
from nnapi._onnx.converters.registry import CONVERTERS

__all__ = ["CONVERTERS"]
