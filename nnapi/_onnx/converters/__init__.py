"""ONNX's operators as builder calls. Importing a family's module registers its converters."""

from nnapi._onnx.converters import (  # noqa: F401
    convolution,
    elementwise,
    indexing,
    matrices,
    movement,
    normalization,
    pooling,
    reductions,
    shapes,
)
from nnapi._onnx.converters.registry import CONVERTERS

__all__ = ["CONVERTERS"]
