"""The runner: puts a plan on a device, and runs it in one submit."""

import mmap
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

import numpy as np
import wgpu

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, describe_nodes
from nnapi.backends._packing import Packing
from nnapi.backends._protocol import StepTime
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.webgpu._device import Device, Region, ShaderCall, bytes_of
from nnapi.backends.webgpu._driver import translated_errors
from nnapi.backends.webgpu._limits import Limits
from nnapi.backends.webgpu._plan import Allocation, PlannedLaunch
from nnapi.backends.webgpu._planner import plan_graph
from nnapi.backends.webgpu._profiling import time_launches
from nnapi.backends.webgpu._replay import Replay
from nnapi.backends.webgpu._resources import DOWNLOAD, STORAGE, UNIFORM, UPLOAD
from nnapi.backends.webgpu._staging import Staging
from nnapi.backends.webgpu._tensors import DeviceTensor, TensorRuns


class WebGPUExecutable:
    @translated_errors()
    def __init__(
        self, device: Device, weights: SharedWeights[wgpu.GPUBuffer], graph: Graph, limits: Limits
    ) -> None:
        self._device = device
        self._weights = weights
        self._results = {name: value.stored for name, value in graph.outputs.items()}
        self.plan = plan = plan_graph(graph, limits, checked=device.checked)
        for shader in plan.shaders:
            device.pipelines.get(shader)  # they compile while the weights upload

        with ExitStack() as owner:
            self._buffers = [self._allocate(each, owner) for each in plan.buffers]
            if plan.overruns is not None:
                report = self._buffers[plan.overruns]
                device.write(report, np.zeros(report.size, np.uint8))
            device.submit()
            calls = [self._call(launch) for launch in plan.launches]
            self._launches = [device.bind(call) for call in calls]
            inputs = {name: self._buffers[index] for name, index in plan.inputs.items()}
            outputs = {name: self._buffers[index] for name, index in plan.outputs.items()}
            self._upload = Staging(device, UPLOAD, inputs, owner)
            self._download = Staging(device, DOWNLOAD, outputs, owner)
            self._tensor_runs = TensorRuns(
                device, calls, self._launches, inputs, outputs, graph.in_place
            )
            self._owned = owner.pop_all()
        self._replay = Replay(device, self._upload.copies, self._launches, self._download.copies)

    @translated_errors()
    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        self._download.unmap()
        self._upload.transfer(inputs)
        self._replay.submit()
        self._upload.map_ahead()
        self._replay.prepare()
        results = {name: np.empty(v.shape, v.data_type) for name, v in self._results.items()}
        for result in results.values():
            bytes_of(result)[:: mmap.PAGESIZE] = 0  # take the page faults while the GPU works
        self._download.transfer(results)
        self._check_guards()
        return results

    @translated_errors()
    def run(self, inputs: Mapping[str, DeviceTensor], outputs: Mapping[str, DeviceTensor]) -> None:
        self._tensor_runs.run(inputs, outputs)
        self._check_guards()

    @translated_errors()
    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        self._upload.transfer(inputs)
        self._device.submit(self._device.encode(self._upload.copies))
        times = time_launches(self._device, self._launches)
        return [
            StepTime(launch.kernel, launch.nodes, seconds, launch.flops)
            for launch, seconds in zip(self.plan.launches, times, strict=True)
        ]

    def release(self) -> None:
        self._owned.close()

    def _allocate(self, allocation: Allocation, owner: ExitStack) -> wgpu.GPUBuffer:
        """The buffer is given back when `owner` closes."""
        if isinstance(allocation.contents, Packing):
            key = allocation.contents.key
            buffer = self._weights.acquire(key, partial(self._create, allocation))
            owner.callback(self._weights.release, [key])
        else:
            buffer = self._create(allocation)
            owner.callback(self._device.resources.release, buffer)
        return buffer

    def _create(self, allocation: Allocation) -> wgpu.GPUBuffer:
        nbytes, contents = allocation
        resources = self._device.resources
        with ExitStack() as on_failure:
            buffer = resources.buffer(nbytes, UNIFORM if isinstance(contents, bytes) else STORAGE)
            on_failure.callback(resources.release, buffer)
            if isinstance(contents, bytes):
                self._device.write(buffer, np.frombuffer(contents, np.uint8))
            elif contents:
                self._device.write(buffer, contents.array())
            on_failure.pop_all()
        return buffer

    def _call(self, launch: PlannedLaunch) -> ShaderCall:
        shader = self.plan.shaders[launch.shader]
        regions = {
            binding.name: Region(self._buffers[buffer], offset, size)
            for binding, (buffer, offset, size) in zip(shader.bindings, launch.ranges, strict=True)
        }
        return ShaderCall(shader, regions, launch.grid)

    def _check_guards(self) -> None:
        if self.plan.overruns is None:
            return
        report = self._buffers[self.plan.overruns]
        culprits = np.empty(report.size // 4, np.uint32)
        self._device.read(report, culprits)
        if culprits.any():
            launch = self.plan.launches[culprits[culprits > 0][0]]
            raise OperationError(
                f"{describe_nodes(launch.nodes)}: {launch.kernel} wrote outside its tensor"
            )
