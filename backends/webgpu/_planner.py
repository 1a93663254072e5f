"""From a graph to a plan. Every choice is made here, from limits alone and with no device."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from nnapi._compiler import compile_graph
from nnapi._compiler.memory_plan import plan_memory
from nnapi._compiler.program import Program
from nnapi._compiler.view import Buffer, View
from nnapi._graph.data_types import ITEM_SIZES
from nnapi._graph.graph import Graph
from nnapi.backends._packing import Packing
from nnapi.backends.webgpu._kernels import Dispatch, dispatches_for, has_kernel
from nnapi.backends.webgpu._kernels.constants import PackedBuffer
from nnapi.backends.webgpu._kernels.guards import with_guards
from nnapi.backends.webgpu._limits import BINDING_ALIGNMENT, MAX_BINDINGS, Limits, grid_for, padded
from nnapi.backends.webgpu._plan import Allocation, Plan, PlannedLaunch, Range
from nnapi.backends.webgpu._shaders import Shader

_DISPATCHES_PER_UNIFORM = 4096


def plan_graph(graph: Graph, limits: Limits, *, checked: bool = False) -> Plan:
    """A checked plan has guard bytes around the tensors that its kernels write."""
    program = compile_graph(graph, partial(has_kernel, limits))
    dispatches = dispatches_for(program, limits)
    overruns = []
    if checked:
        dispatches, report = with_guards(dispatches, program.outputs.values(), limits)
        overruns = [report]
    linker = _Linker(replace(program, steps=dispatches), limits, overruns)
    launches = [
        launch
        for first in range(0, len(dispatches), _DISPATCHES_PER_UNIFORM)
        for launch in linker.launches(dispatches[first : first + _DISPATCHES_PER_UNIFORM])
    ]
    return Plan(
        shaders=tuple(linker.shaders),
        buffers=tuple(linker.buffers),
        launches=tuple(launches),
        inputs={name: linker.placed[buffer] for name, buffer in program.inputs.items()},
        outputs={name: linker.placed[buffer] for name, buffer in program.outputs.items()},
        overruns=linker.placed[overruns[0]] if checked else None,
    )


class _Linker:
    """Gives a program of dispatches its buffers and its uniforms."""

    def __init__(self, program: Program, limits: Limits, reports: Sequence[Buffer]) -> None:
        self._limits = limits
        self._constants: dict[Hashable, int] = {}
        self.shaders: dict[Shader, int] = {}
        memory = plan_memory(program)
        self.buffers = [Allocation(padded(nbytes)) for nbytes in memory.slot_bytes]
        self.placed = dict(memory.slot_of)
        for buffer in (*program.inputs.values(), *program.outputs.values(), *reports):
            self.placed[buffer] = self._allocate(buffer.nbytes)
        self._placeholder = Range(self._allocate(16), 0, 16)  # for bindings that go unused

    def launches(self, dispatches: Sequence[Dispatch]) -> list[PlannedLaunch]:
        """They share one uniform buffer.

        Equal parameters, as a model's layers have, are there once, and so stay in the GPU's cache.
        """
        uniform, contents = self._allocate(0), bytearray()
        starts: dict[bytes, int] = {}
        launches = []
        for dispatch in dispatches:
            shader = dispatch.shader
            ranges, offsets = self._storage_bindings(dispatch)
            size = padded(shader.parameter_bytes, BINDING_ALIGNMENT)
            packed = shader.pack({**dispatch.parameters, "offsets": offsets}).ljust(size, b"\0")
            start = starts.setdefault(bytes(packed), len(contents))
            contents[start : start + size] = packed
            launches.append(
                PlannedLaunch(
                    shader=self.shaders.setdefault(shader, len(self.shaders)),
                    ranges=(Range(uniform, start, size), *ranges),
                    grid=grid_for(dispatch.workgroups),
                    kernel=dispatch.kernel,
                    nodes=dispatch.nodes,
                    flops=dispatch.flops,
                )
            )
        self.buffers[uniform] = Allocation(len(contents), bytes(contents))
        return launches

    def _storage_bindings(self, dispatch: Dispatch) -> tuple[list[Range], list[int]]:
        """What to bind after the uniform, and how far into each binding its view starts."""
        views = {"output": dispatch.output, **dispatch.reads}
        ranges, offsets = [], [0] * MAX_BINDINGS
        for number, _, name in dispatch.shader.bindings[1:]:
            if (view := views.get(name)) is None:
                ranges.append(self._placeholder)
                continue
            window = self._limits.window(view)
            ranges.append(self._range(view.buffer, window))
            offsets[number] = view.offset - window.start // ITEM_SIZES[view.data_type]
        return ranges, offsets

    def _range(self, buffer: Buffer, window: range) -> Range:
        if buffer.constant is None:
            return Range(self.placed[buffer], window.start, len(window))
        if isinstance(buffer, PackedBuffer):
            return Range(self._constant(buffer.packing), window.start, len(window))
        if padded(buffer.nbytes) <= self._limits.buffer_bytes:
            return Range(self._constant(Packing.whole(buffer)), window.start, len(window))
        # No buffer can hold all of it, so each part that is bound gets one of its own.
        item_size = ITEM_SIZES[buffer.data_type]
        first, end = window.start // item_size, min(window.stop // item_size, buffer.size)
        part = View(buffer, (end - first,), (1,), first)
        return Range(self._constant(Packing.of(part)), 0, len(window))

    def _constant(self, packing: Packing) -> int:
        if (key := packing.key) not in self._constants:
            self._constants[key] = self._allocate(packing.nbytes, packing)
        return self._constants[key]

    def _allocate(self, nbytes: int, contents: Packing | None = None) -> int:
        self.buffers.append(Allocation(padded(nbytes), contents))
        return len(self.buffers) - 1
