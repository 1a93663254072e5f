"""What a runner needs to run a graph on any WebGPU device, as plain data.

A runner makes each buffer and fills those that have contents, compiles each shader, and makes one
bind group for each launch. A run writes the inputs, dispatches the launches in order, and reads
the outputs. No buffer needs clearing. Everything is referred to by its index in the plan.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nnapi._graph.graph import Node
from nnapi.backends._packing import Packing
from nnapi.backends.webgpu._shaders import Shader


class Allocation(NamedTuple):
    """One GPU buffer. Its contents never change, and may stop short of its end."""

    nbytes: int  # a multiple of 16
    contents: Packing | bytes | None = None  # bytes make a uniform buffer; the rest are storage


class Range(NamedTuple):
    """Bytes of a buffer."""

    buffer: int
    offset: int
    size: int


class PlannedLaunch(NamedTuple):
    shader: int
    ranges: tuple[Range, ...]  # one for each of the shader's bindings, all of group 0
    grid: tuple[int, int]  # workgroups along x and y
    # For a profile:
    kernel: str
    nodes: tuple[Node, ...]
    flops: int


@dataclass(frozen=True, eq=False)
class Plan:
    shaders: tuple[Shader, ...]  # each has the entry point `main`
    buffers: tuple[Allocation, ...]
    launches: tuple[PlannedLaunch, ...]
    # Each is row-major, from the start of a buffer of its own.
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]
    # In a checked plan, a buffer of words that starts as zeros and is read after each run. Any
    # word other than 0 is the index of a launch that wrote outside its tensor.
    overruns: int | None = None
