"""The reference backend: the graph as built, node for node, on ONNX Runtime's CPU kernels."""

from nnapi.backends.onnxruntime._backend import open_backend, open_reference
from nnapi.backends.onnxruntime._saving import save_onnx, to_model

__all__ = ["open_backend", "open_reference", "save_onnx", "to_model"]
