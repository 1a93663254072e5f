"""One context's share of a device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import wgpu

from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Graph, Value
from nnapi.backends._protocol import BackendOptions
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.webgpu import _corners
from nnapi.backends.webgpu._adapters import adapters, choose_adapter, describe
from nnapi.backends.webgpu._device import Device
from nnapi.backends.webgpu._driver import translated_errors
from nnapi.backends.webgpu._executable import WebGPUExecutable
from nnapi.backends.webgpu._sizing import processors_of
from nnapi.backends.webgpu._tensors import DeviceTensor
from nnapi.backends.webgpu._textures import import_texture


class WebGPUBackend:
    def __init__(self, device: Device, options: BackendOptions) -> None:
        self._device = device
        self._adapter_index = None
        if options.device is None:
            found = adapters(options.variant)
            self._adapter_index = found.index(choose_adapter(found, options))
        with translated_errors():
            processors = processors_of(self._device)
        self._limits = self._device.limits._replace(processors=processors)
        self._weights: SharedWeights[wgpu.GPUBuffer] = SharedWeights(self._device.resources.release)

    @property
    def accelerated(self) -> bool:
        return not self._device.limits.is_software

    @property
    def device(self) -> wgpu.GPUDevice:
        return self._device.gpu

    @property
    def max_tensor_bytes(self) -> int:
        return self._device.limits.buffer_bytes

    @property
    def info(self) -> dict[str, Any]:
        return describe(self.device.adapter) | {
            "adapter_index": self._adapter_index,
            "features": sorted(self.device.features),
            "max_buffer_bytes": self._device.limits.buffer_bytes,
            "max_binding_bytes": self._device.limits.binding_bytes,
            "processors": self._limits.processors,
            "implementation": self._device.driver.implementation,
            "subgroup_matrices": [str(shape) for shape in self._device.limits.matrix_shapes],
            "wgpu": wgpu.__version__,
        }

    def counters(self) -> dict[str, int]:
        """What the device has made and holds, for all of its contexts together."""
        return {
            **self._device.resources.counters(),
            "pipelines_created": self._device.pipelines.created,
            "submits": self._device.submits,
        }

    @translated_errors()
    def allocate(self, tensor: Value) -> DeviceTensor:
        encoder = self.device.create_command_encoder()
        buffer = self._device.resources.buffer(tensor.nbytes)
        encoder.clear_buffer(buffer)
        self._device.submit([self._device.driver.adopt(encoder)])
        return DeviceTensor(tensor, buffer)

    @translated_errors()
    def write(self, storage: DeviceTensor, data: Array) -> None:
        self._device.write(storage.buffer, data)
        self._device.submit()

    @translated_errors()
    def read(self, storage: DeviceTensor) -> Array:
        result = np.empty(storage.value.shape, storage.value.data_type)
        self._device.read(storage.buffer, result)
        return result

    @translated_errors()
    def write_corners(self, pairs: Sequence[tuple[DeviceTensor, Array]]) -> None:
        _corners.write_corners(self._device, pairs)

    @translated_errors()
    def read_corners(self, pairs: Sequence[tuple[DeviceTensor, Shape]]) -> list[Array]:
        return _corners.read_corners(self._device, pairs)

    @translated_errors()
    def import_texture(self, texture: wgpu.GPUTexture, storage: DeviceTensor) -> None:
        import_texture(self._device, texture, storage)

    def release(self, storage: DeviceTensor) -> None:
        self._device.resources.release(storage.buffer)

    def compile(self, graph: Graph) -> WebGPUExecutable:
        return WebGPUExecutable(self._device, self._weights, graph, self._limits)

    def close(self) -> None:
        self._device.resources.trim()
