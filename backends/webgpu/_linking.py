"""Gives a program of dispatches its buffers and its uniforms."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import wgpu

from nnapi._compiler.memory_plan import plan_memory
from nnapi._compiler.program import Program
from nnapi._compiler.view import Buffer
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import ITEM_SIZES
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.webgpu._device import Call, Device, Region
from nnapi.backends.webgpu._kernels import Dispatch
from nnapi.backends.webgpu._limits import BINDING_ALIGNMENT, padded
from nnapi.backends.webgpu._resources import STORAGE, UNIFORM

_DISPATCHES_PER_UNIFORM = 4096


class Linker:
    """Whatever it takes from the device is given back when `owner` closes."""

    def __init__(
        self, device: Device, weights: SharedWeights[wgpu.GPUBuffer], owner: ExitStack
    ) -> None:
        self._device = device
        self._weights = weights
        self._owner = owner
        self._placeholder = Region(self._allocate(16), 0, 16)  # for bindings that go unused

    def place(self, program: Program) -> dict[Buffer, wgpu.GPUBuffer]:
        plan = plan_memory(program)
        slots = [self._allocate(nbytes) for nbytes in plan.slot_bytes]
        placed = {buffer: slots[slot] for buffer, slot in plan.slot_of.items()}
        for buffer in (*program.inputs.values(), *program.outputs.values()):
            placed[buffer] = self._allocate(buffer.nbytes)
        for buffer in dict.fromkeys(view.buffer for step in program.steps for view in step.inputs):
            if constant := buffer.constant:
                placed[buffer] = self._weights.acquire(
                    constant.key, partial(self._upload, constant)
                )
                self._owner.callback(self._weights.release, [constant.key])
        return placed

    def calls(
        self, dispatches: Sequence[Dispatch], placed: Mapping[Buffer, wgpu.GPUBuffer]
    ) -> list[Call]:
        calls = []
        for first in range(0, len(dispatches), _DISPATCHES_PER_UNIFORM):
            batch = dispatches[first : first + _DISPATCHES_PER_UNIFORM]
            sizes = [padded(d.shader.parameter_bytes, BINDING_ALIGNMENT) for d in batch]
            uniform = self._allocate(sum(sizes), UNIFORM)
            contents = bytearray()
            for dispatch, size in zip(batch, sizes, strict=True):
                regions, offsets = self._storage_bindings(dispatch, placed)
                regions["p"] = Region(uniform, len(contents), size)
                parameters = dispatch.shader.pack({**dispatch.parameters, "offsets": offsets})
                contents += parameters.ljust(size, b"\0")
                calls.append(Call(dispatch.shader, regions, dispatch.workgroups))
            self._device.write(uniform, np.frombuffer(contents, np.uint8))
        self._device.submit()
        return calls

    def _storage_bindings(
        self, dispatch: Dispatch, placed: Mapping[Buffer, wgpu.GPUBuffer]
    ) -> tuple[dict[str, Region], list[int]]:
        """What to bind under each name, and how far into each binding its view starts."""
        views = {"output": dispatch.output, **dispatch.reads}
        regions: dict[str, Region] = {}
        offsets = [0] * 8
        for number, _, name in dispatch.shader.bindings:
            if (view := views.get(name)) is None:
                regions[name] = self._placeholder
                continue
            window = self._device.limits.window(view)
            regions[name] = Region(placed[view.buffer], window.start, len(window))
            offsets[number] = view.offset - window.start // ITEM_SIZES[view.data_type]
        return regions, offsets

    def _allocate(self, nbytes: int, usage: int = STORAGE) -> wgpu.GPUBuffer:
        buffer = self._device.resources.buffer(nbytes, usage)
        self._owner.callback(self._device.resources.release, buffer)
        return buffer

    def _upload(self, constant: Constant) -> wgpu.GPUBuffer:
        data = constant.read()
        with ExitStack() as on_failure:
            buffer = self._device.resources.buffer(data.nbytes)
            on_failure.callback(self._device.resources.release, buffer)
            self._device.write(buffer, data)
            on_failure.pop_all()
        return buffer
