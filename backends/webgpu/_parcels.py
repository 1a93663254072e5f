"""Uploads large inputs in parcels, so that one crosses the bus while threads copy the next."""

from collections.abc import Mapping
from contextlib import ExitStack
from mmap import PAGESIZE

import wgpu

from nnapi._graph.data_types import Array
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._device import Device, bytes_of
from nnapi.backends.webgpu._driver import Copy, Mapper
from nnapi.backends.webgpu._limits import padded
from nnapi.backends.webgpu._resources import UPLOAD

LARGE_INPUT_BYTES = 8 << 20  # a parcel of less would cross in the time that its submit takes
_PARCELS = 3  # of each input


class Parcels:
    def __init__(
        self, device: Device, buffers: Mapping[str, wgpu.GPUBuffer], owner: ExitStack
    ) -> None:
        self._device = device
        self._parcels: list[tuple[str, Mapper, Copy]] = []
        for name, buffer in buffers.items():
            most = padded(ceil_div(buffer.size, _PARCELS), PAGESIZE)
            for start in range(0, buffer.size, most):
                size = min(most, buffer.size - start)
                owner.callback(device.release_mapper, mapper := device.mapper(size, UPLOAD))
                self._parcels.append((name, mapper, Copy(mapper.buffer, 0, buffer, start, size)))

    def send(self, arrays: Mapping[str, Array]) -> None:
        device = self._device
        if not self._parcels:
            return
        sources = [
            bytes_of(arrays[name])[it.target_offset :][: it.size] for name, _, it in self._parcels
        ]
        with ExitStack() as stack:
            for _, mapper, _ in self._parcels:
                stack.callback(device.unmap, mapper)
            copy = stack.enter_context(device.host_copy(sources, UPLOAD))
            memories = [device.mapped(mapper) for _, mapper, _ in self._parcels]
            pairs = [(to[: len(it)], it) for to, it in zip(memories, sources, strict=True)]
            for (_, mapper, onward), _ in zip(self._parcels, copy.in_order(pairs), strict=True):
                device.unmap(mapper)
                device.submit(device.encode([onward]))

    def map_ahead(self) -> None:
        for _, mapper, _ in self._parcels:
            self._device.request_mapping(mapper)
