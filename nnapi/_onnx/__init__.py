"""ONNX models, imported through the public builder.

A file is read once into a `Body` (`source`, `parsing`, `fusion`, `support`). For each set of input
shapes the `translator` has the `importer` walk it, calling one of the `converters` for each node.
"""

from nnapi._onnx.model import OnnxModel, load_onnx
from nnapi._onnx.stream import Stream

__all__ = ["OnnxModel", "Stream", "load_onnx"]
