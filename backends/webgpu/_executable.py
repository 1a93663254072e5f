"""The runner: puts a plan on a device, and runs it in one submit."""

from collections.abc import Mapping, Sequence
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
from nnapi.backends.webgpu._device import Device, Region, ShaderCall
from nnapi.backends.webgpu._driver import translated_errors
from nnapi.backends.webgpu._host_runs import HostRuns
from nnapi.backends.webgpu._limits import Limits
from nnapi.backends.webgpu._plan import Allocation, Plan, PlannedLaunch
from nnapi.backends.webgpu._planner import plan_graph
from nnapi.backends.webgpu._profiling import time_launches
from nnapi.backends.webgpu._resources import STORAGE, UNIFORM
from nnapi.backends.webgpu._tensors import DeviceTensor, TensorRuns

_PLACEHOLDER = Allocation(16)


class WebGPUExecutable:
    @translated_errors()
    def __init__(
        self, device: Device, weights: SharedWeights[wgpu.GPUBuffer], graph: Graph, limits: Limits
    ) -> None:
        self._device = device
        self._weights = weights
        self._graph = graph
        self.plan = plan = plan_graph(graph, limits, checked=device.checked)
        for shader in plan.shaders:
            device.pipelines.get(shader)  # they compile while the weights upload

        with ExitStack() as owner:
            unfilled: dict[wgpu.GPUBuffer, Packing] = {}
            self._buffers = [
                self._allocate(each, owner, unfilled) for each in _allocations(plan, graph)
            ]
            device.fill(unfilled)
            self._guards = _Guards(device, plan, self._buffers)
            device.submit()
            calls = [self._call(launch) for launch in plan.launches]
            self._launches = [device.bind(_bindable(call)) for call in calls]
            inputs = {name: self._buffers[index] for name, index in plan.inputs.items()}
            outputs = {name: self._buffers[index] for name, index in plan.outputs.items()}
            self._inputs, self._outputs = inputs, outputs
            self._host_runs = HostRuns(
                device, graph, self._launches, inputs, outputs, self._guards.check
            )
            owner.callback(self._host_runs.release)
            self._tensor_runs = TensorRuns(
                device, calls, self._launches, inputs, outputs, graph.in_place
            )
            self._owned = owner.pop_all()

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._host_runs.compute(inputs)

    @translated_errors()
    def bind(
        self, inputs: Mapping[str, DeviceTensor], outputs: Mapping[str, DeviceTensor]
    ) -> HostRuns:
        stand_ins = {self._inputs[name]: it.buffer for name, it in inputs.items()}
        stand_ins |= {self._outputs[name]: it.buffer for name, it in outputs.items()}
        return HostRuns(
            self._device,
            self._graph,
            self._tensor_runs.launches_with(stand_ins),
            {name: it for name, it in self._inputs.items() if name not in inputs},
            {name: it for name, it in self._outputs.items() if name not in outputs},
            self._guards.check,
            [it.buffer for it in outputs.values()],
        )

    @translated_errors()
    def run(self, inputs: Mapping[str, DeviceTensor], outputs: Mapping[str, DeviceTensor]) -> None:
        self._tensor_runs.run(inputs, outputs)
        self._guards.check()

    @translated_errors()
    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        self._host_runs.upload(inputs)
        times = time_launches(self._device, self._launches)
        return [
            StepTime(launch.kernel, launch.nodes, seconds, launch.flops)
            for launch, seconds in zip(self.plan.launches, times, strict=True)
        ]

    def release(self) -> None:
        self._owned.close()

    def _allocate(
        self, allocation: Allocation, owner: ExitStack, unfilled: dict[wgpu.GPUBuffer, Packing]
    ) -> wgpu.GPUBuffer:
        """The buffer is given back when `owner` closes. New weights are added to `unfilled`."""
        (nbytes, contents), resources = allocation, self._device.resources
        if isinstance(contents, Packing):
            key = contents.key
            is_new = key not in self._weights
            buffer = self._weights.acquire(key, partial(resources.buffer, nbytes))
            owner.callback(self._weights.release, [key])
            if is_new:
                unfilled[buffer] = contents
            return buffer
        buffer = resources.buffer(nbytes, STORAGE if contents is None else UNIFORM)
        owner.callback(resources.release, buffer)
        if contents:
            self._device.write(buffer, np.frombuffer(contents, np.uint8))
        return buffer

    def _call(self, launch: PlannedLaunch) -> ShaderCall:
        shader = self.plan.shaders[launch.shader]
        regions = {
            binding.name: Region(self._buffers[buffer], offset, size)
            for binding, (buffer, offset, size) in zip(shader.bindings, launch.ranges, strict=True)
        }
        return ShaderCall(shader, regions, launch.grid)


def _allocations(plan: Plan, graph: Graph) -> list[Allocation]:
    """Every run brings its own tensor for an update in place, so a placeholder will do for it.

    Otherwise each of a decoder's graphs would hold four idle copies of the cache, with staging.
    """
    read = {it.buffer for launch in plan.launches for it in launch.ranges}
    unused = {plan.inputs[name] for name in graph.in_place.values()} - read
    unused |= {plan.outputs[name] for name in graph.in_place}
    return [_PLACEHOLDER if index in unused else it for index, it in enumerate(plan.buffers)]


def _bindable(call: ShaderCall) -> ShaderCall:
    """With each region of a placeholder cut to fit. Such a call is bound again before it runs."""
    regions = {
        name: it if it.offset + it.size <= it.buffer.size else Region(it.buffer, 0, it.buffer.size)
        for name, it in call.regions.items()
    }
    return call._replace(regions=regions)


class _Guards:
    """The report of a checked plan. See `Plan.overruns`."""

    def __init__(self, device: Device, plan: Plan, buffers: Sequence[wgpu.GPUBuffer]) -> None:
        self._device, self._launches = device, plan.launches
        self._report = None if plan.overruns is None else buffers[plan.overruns]
        if self._report:
            device.write(self._report, np.zeros(self._report.size, np.uint8))

    def check(self) -> None:
        if self._report is None:
            return
        culprits = np.empty(self._report.size // 4, np.uint32)
        self._device.read(self._report, culprits)
        if culprits.any():
            launch = self._launches[culprits[culprits > 0][0]]
            raise OperationError(
                f"{describe_nodes(launch.nodes)}: {launch.kernel} wrote outside its tensor"
            )
