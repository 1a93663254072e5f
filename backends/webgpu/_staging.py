"""The host-visible buffers through which a graph's inputs or outputs travel."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

import wgpu

from nnapi._graph.data_types import Array
from nnapi.backends.webgpu._device import Device
from nnapi.backends.webgpu._driver import Copy, Mapper
from nnapi.backends.webgpu._limits import BINDING_ALIGNMENT, padded
from nnapi.backends.webgpu._resources import UPLOAD


@dataclass
class _Group:
    """Tensors that share a buffer, since each mapping has a fixed cost."""

    offsets: dict[str, int] = field(default_factory=dict)
    size: int = 0


class Staging:
    """For one direction, `UPLOAD` or `DOWNLOAD`. `copies` moves the data on the GPU."""

    def __init__(
        self, device: Device, usage: int, buffers: Mapping[str, wgpu.GPUBuffer], owner: ExitStack
    ) -> None:
        self._device = device
        self._groups: dict[Mapper, _Group] = {}
        self.copies: list[Copy] = []
        for group in _grouped(buffers, device.limits.buffer_bytes):
            mapper = device.mapper(group.size, usage)
            owner.callback(device.release_mapper, mapper)
            self._groups[mapper] = group
            for name, offset in group.offsets.items():
                own = buffers[name]
                upload = Copy(mapper.buffer, offset, own, 0, own.size)
                download = Copy(own, 0, mapper.buffer, offset, own.size)
                self.copies.append(upload if usage == UPLOAD else download)

    def transfer(self, arrays: Mapping[str, Array]) -> None:
        """Copy from the arrays, or into them."""
        for mapper, group in self._groups.items():
            self._device.transfer(mapper, {at: arrays[name] for name, at in group.offsets.items()})

    def map_ahead(self) -> None:
        """Ask now for the next transfer's mappings, so that they come with the running work's."""
        for mapper in self._groups:
            self._device.request_mapping(mapper)

    def unmap(self) -> None:
        """Undo what an interrupted transfer left, since no mapped buffer may be submitted."""
        for mapper in self._groups:
            self._device.unmap(mapper)


def _grouped(buffers: Mapping[str, wgpu.GPUBuffer], limit: int) -> list[_Group]:
    groups: list[_Group] = []
    for name, buffer in buffers.items():
        if not groups or padded(groups[-1].size, BINDING_ALIGNMENT) + buffer.size > limit:
            groups.append(_Group())
        group = groups[-1]
        group.offsets[name] = padded(group.size, BINDING_ALIGNMENT)
        group.size = group.offsets[name] + buffer.size
    return groups
