"""A graph that is ready to run: one command buffer's worth of launches."""

import mmap
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import wgpu

from nnapi._compiler import compile_graph
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph
from nnapi.backends._protocol import StepTime
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.webgpu._device import Device, bytes_of
from nnapi.backends.webgpu._kernels import dispatches_for
from nnapi.backends.webgpu._linking import Linker
from nnapi.backends.webgpu._native import Commands, translated_errors
from nnapi.backends.webgpu._profiling import time_launches
from nnapi.backends.webgpu._resources import DOWNLOAD, UPLOAD
from nnapi.backends.webgpu._staging import Staging
from nnapi.backends.webgpu._tensors import Tensor, TensorRuns


class WebGPUExecutable:
    @translated_errors()
    def __init__(
        self, device: Device, weights: SharedWeights[wgpu.GPUBuffer], graph: Graph
    ) -> None:
        self._device = device
        self._results = graph.outputs
        program = compile_graph(graph)
        dispatches = dispatches_for(program, device.limits)
        for shader in dict.fromkeys(dispatch.shader for dispatch in dispatches):
            device.pipelines.get(shader)  # they compile while the weights upload
        self._lines = [StepTime(d.kernel, d.nodes, 0.0, d.flops) for d in dispatches]

        with ExitStack() as owner:
            linker = Linker(device, weights, owner)
            placed = linker.place(replace(program, steps=dispatches))
            calls = linker.calls(dispatches, placed)
            self._launches = [device.bind(call) for call in calls]
            inputs = {name: placed[buffer] for name, buffer in program.inputs.items()}
            outputs = {name: placed[buffer] for name, buffer in program.outputs.items()}
            self._upload = Staging(device, UPLOAD, inputs, owner)
            self._download = Staging(device, DOWNLOAD, outputs, owner)
            self._tensor_runs = TensorRuns(device, calls, self._launches, inputs, outputs)
            self._owned = owner.pop_all()

        # A command buffer runs only once, so each run encodes the next one's while it waits.
        self._next_compute: Commands | None = None

    @translated_errors()
    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        commands, self._next_compute = self._next_compute, None
        self._download.unmap()
        self._upload.transfer(inputs)
        self._device.submit(commands or self._encode_compute())
        self._upload.map_ahead()
        self._next_compute = self._encode_compute()
        results = {name: np.empty(v.shape, v.data_type) for name, v in self._results.items()}
        for result in results.values():
            bytes_of(result)[:: mmap.PAGESIZE] = 0  # take the page faults while the GPU works
        self._download.transfer(results)
        return results

    @translated_errors()
    def run(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        self._tensor_runs.run(inputs, outputs)

    @translated_errors()
    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        self._upload.transfer(inputs)
        self._device.submit(self._device.encode(self._upload.copies))
        times = time_launches(self._device, self._launches)
        return [replace(line, seconds=time) for line, time in zip(self._lines, times, strict=True)]

    def release(self) -> None:
        self._owned.close()

    def _encode_compute(self) -> Commands:
        return self._device.encode(self._upload.copies, self._launches, self._download.copies)
