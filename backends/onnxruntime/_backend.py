"""The backend. Its tensors are NumPy arrays, which sessions read and write in place."""

import os
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi._graph.limits import MAX_TENSOR_BYTES
from nnapi._util.cpus import usable_cpus
from nnapi.backends._protocol import BackendOptions
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.onnxruntime._executable import OnnxRuntimeExecutable
from nnapi.backends.onnxruntime._session import Settings


class OnnxRuntimeBackend:
    accelerated = False
    max_tensor_bytes = MAX_TENSOR_BYTES

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._weights = SharedWeights[Array](free=lambda array: None)

    @property
    def info(self) -> dict[str, Any]:
        version, threads = onnxruntime.__version__, self._settings.threads
        return {
            "description": f"ONNX Runtime {version} on the CPU",
            "version": version,
            "threads": threads,
            "optimized": self._settings.optimize,
        }

    def allocate(self, tensor: Value) -> Array:
        return np.zeros(tensor.shape, tensor.data_type)

    def write(self, storage: Array, data: Array) -> None:
        storage[...] = data

    def read(self, storage: Array) -> Array:
        return storage.copy()

    def release(self, storage: Array) -> None:
        """An array is freed with its last reference."""

    def compile(self, graph: Graph) -> OnnxRuntimeExecutable:
        return OnnxRuntimeExecutable(graph, self._settings, self._weights)

    def close(self) -> None:
        """The threads belong to the sessions, which have been released."""


def _threads(options: BackendOptions) -> int | None:
    """None lets ONNX Runtime choose. It uses every core, even those denied to this process."""
    usable = usable_cpus()
    return options.threads or (None if usable == os.cpu_count() else usable)


def open_backend(options: BackendOptions) -> OnnxRuntimeBackend:
    return OnnxRuntimeBackend(Settings(_threads(options), optimize=True))


def open_reference(options: BackendOptions) -> OnnxRuntimeBackend:
    """The same backend with no fusion or folding, so that each node runs as it was written."""
    return OnnxRuntimeBackend(Settings(_threads(options), optimize=False))
