"""The storage behind an `MLTensor`."""

from typing import NamedTuple

import wgpu

from nnapi._graph.graph import Value


class Tensor(NamedTuple):
    value: Value
    buffer: wgpu.GPUBuffer
