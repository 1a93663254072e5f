"""W3C WebNN for Python, on WebGPU, WASM and ONNX Runtime."""

import importlib
from typing import TYPE_CHECKING, Any

from nnapi._api.backend_choice import create_context
from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.descriptors import MLOperandDescriptor
from nnapi._api.graph import MLGraph
from nnapi._api.operand import MLOperand
from nnapi._api.spelling import spelling_hint as _spelling_hint
from nnapi._api.tensor import MLTensor
from nnapi._api.timeline import MLContextLostInfo
from nnapi._errors import InvalidStateError, MLError, NotSupportedError, OperationError

if TYPE_CHECKING:
    from nnapi import image, testing
    from nnapi._diff import DiffReport, diff
    from nnapi._export import export
    from nnapi._onnx import OnnxModel, Stream, load_onnx

__version__ = "0.1.0"
__all__ = [
    "DiffReport",
    "InvalidStateError",
    "MLContext",
    "MLContextLostInfo",
    "MLError",
    "MLGraph",
    "MLGraphBuilder",
    "MLOperand",
    "MLOperandDescriptor",
    "MLTensor",
    "NotSupportedError",
    "OnnxModel",
    "OperationError",
    "Stream",
    "create_context",
    "diff",
    "export",
    "image",
    "load_onnx",
    "testing",
]

# These bring in ONNX or Pillow, so they load on first use.
_LAZY_MODULES = ("image", "testing")
_LAZY_NAMES = {
    "DiffReport": "_diff",
    "diff": "_diff",
    "export": "_export",
    "OnnxModel": "_onnx",
    "Stream": "_onnx",
    "load_onnx": "_onnx",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _LAZY_MODULES:
            return importlib.import_module(f"nnapi.{name}")
        if name in _LAZY_NAMES:
            return getattr(importlib.import_module(f"nnapi.{_LAZY_NAMES[name]}"), name)
        hint = _spelling_hint(name, __all__)
        raise AttributeError(f"module 'nnapi' has no attribute {name!r}{hint}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
