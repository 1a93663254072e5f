"""A WebGPU device as all the contexts of a process share it."""

import math
import mmap
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import wgpu

from nnapi._graph.data_types import Array
from nnapi._util.cpus import usable_cpus
from nnapi._util.threads import ThreadPool
from nnapi.backends._daemons import left_before_exit
from nnapi.backends._packing import Packing
from nnapi.backends.webgpu._copying import HostCopy
from nnapi.backends.webgpu._driver import (
    Commands,
    Copy,
    Driver,
    Launch,
    Mapper,
    Recording,
    Region,
    is_hardware,
)
from nnapi.backends.webgpu._limits import Limits, padded
from nnapi.backends.webgpu._pipelines import Pipelines
from nnapi.backends.webgpu._resources import DOWNLOAD, Resources
from nnapi.backends.webgpu._shaders import Shader

__all__ = ["Device", "Region", "ShaderCall", "bytes_of"]

_THREADS = min(usable_cpus(), 8)
_UPLOAD_THREADS = min(_THREADS, 6)  # they start asleep, and more take longer to wake than they save
_TRANSFER_BYTES = 32 << 20  # the most that one write or read stages at a time
_BYTES_WORTH_A_THREAD = 1 << 18
_PAGES_WORTH_THREADS = 1 << 13
_SPIN_SECONDS = 0.02  # waking from sleep would add a noticeable share to any shorter run
_WORKGROUPS_PER_PIECE = 256  # on a software adapter


def bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


class ShaderCall(NamedTuple):
    """A shader with its resources, by their names in its source."""

    shader: Shader
    regions: Mapping[str, Region]
    grid: tuple[int, int]
    textures: Mapping[str, wgpu.GPUTextureView] = MappingProxyType({})


class Device:
    def __init__(self, driver: Driver, checked: bool) -> None:
        self.driver = driver
        self.gpu = gpu = driver.gpu
        self.checked = checked
        self.limits = Limits(
            buffer_bytes=gpu.limits["max-buffer-size"] // 16 * 16,
            binding_bytes=gpu.limits["max-storage-buffer-binding-size"],
            workgroup_bytes=gpu.limits["max-compute-workgroup-storage-size"],
            is_software=not is_hardware(gpu.adapter),
            matrix_shapes=driver.matrix_shapes(gpu.adapter),
            has_subgroups=not {"subgroup", "subgroups"}.isdisjoint(gpu.features),  # wgpu, Dawn
            has_float16="shader-f16" in gpu.features,
        )
        self._lock = driver.lock
        self._mappers: dict[wgpu.GPUBuffer, Mapper] = {}
        self.resources = Resources(gpu, self._lock)
        self.pipelines = Pipelines(driver, ThreadPool(_THREADS, "nnapi-compile"), checked)
        self._copiers = ThreadPool(_THREADS, "nnapi-copy")
        self.finisher = ThreadPool(1, "nnapi-finish")  # of command buffers
        self.submits = 0

    def bind(self, call: ShaderCall) -> Launch:
        pipeline = self.pipelines.get(call.shader).result()
        resources = {
            number: call.regions.get(name) or call.textures[name]
            for number, _, name in call.shader.bindings
        }
        bind_group = self.driver.bind_group(pipeline, resources)
        buffers = [region.buffer for region in call.regions.values()]
        return Launch(pipeline.compiled, bind_group, call.grid, buffers)

    def encode(
        self,
        before: Sequence[Copy] = (),
        launches: Sequence[Launch] = (),
        after: Sequence[Copy] = (),
    ) -> Commands:
        """Submitted work cannot be stopped, so a software adapter gets a long run in pieces.

        Ctrl-C, the exit and other contexts then wait for one piece, not for the whole run.
        """
        pieces = _in_pieces(launches) if self.limits.is_software else [launches]
        last = len(pieces) - 1
        # Each of its many calls gives up the GIL. The lock keeps pollers from taking it each time.
        with self._lock:
            return [
                self.driver.record(() if index else before, piece, () if index < last else after)
                for index, piece in enumerate(pieces)
            ]

    def submit(self, *commands: Commands) -> None:
        batch: list[Recording] = []
        for first, *later_pieces in commands:
            batch.append(first)
            for piece in later_pieces:
                self._submit(batch)
                batch = [piece]
        self._submit(batch)
        self.submits += 1

    def _submit(self, batch: Sequence[Recording]) -> None:
        for _ in self._attempts():
            with left_before_exit(), self._lock:
                # Mesa's software driver would block in the submit until earlier work is done.
                if not self.limits.is_software or self.driver.poll():
                    self.driver.submit(batch)
                    return

    def write(self, buffer: wgpu.GPUBuffer, data: Array) -> None:
        """The write reaches the GPU with the next submit."""
        contents = bytes_of(data)
        for start in range(0, len(contents), _TRANSFER_BYTES):
            piece = contents[start : start + _TRANSFER_BYTES]
            if len(piece) % 4:
                piece = np.pad(piece, (0, -len(piece) % 4))
            if start:
                self.submit()  # lets wgpu free the staging memory of the pieces before
            with self._lock:
                self.driver.write(buffer, start, piece)

    def fill(self, packings: Mapping[wgpu.GPUBuffer, Packing]) -> None:
        """Pack weights and write them, the large ones side by side."""

        def fill_one(buffer: wgpu.GPUBuffer) -> None:
            self.write(buffer, packings[buffer].array())

        jobs: dict[wgpu.GPUBuffer, Future[None]] = {}
        try:
            for buffer in packings:
                if buffer.size >= _BYTES_WORTH_A_THREAD:
                    jobs[buffer] = self._copiers.submit(fill_one, buffer)
            for buffer in packings.keys() - jobs.keys():
                fill_one(buffer)
            for job in jobs.values():
                job.result()
        finally:  # after a failure the buffers are released, so no write may come later
            wait([job for job in jobs.values() if not job.cancel()])

    def read(self, buffer: wgpu.GPUBuffer, result: Array) -> None:
        """Fill an array from the start of a buffer, once all submitted work is done."""
        contents = bytes_of(result)
        size = min(1 << (len(contents) - 1).bit_length(), _TRANSFER_BYTES)  # few sizes pool well
        mapper = self.mapper(size, DOWNLOAD)
        try:
            for start in range(0, len(contents), size):
                piece = contents[start : start + size]
                copy = Copy(buffer, start, mapper.buffer, 0, padded(len(piece)))
                self.submit(self.encode([copy]))
                self.transfer(mapper, {0: piece})
        finally:
            self.release_mapper(mapper)

    def mapper(self, nbytes: int, usage: int) -> Mapper:
        """A staging buffer, to give back with `release_mapper`."""
        buffer = self.resources.buffer(nbytes, usage)
        mapper = self._mappers[buffer] = self.driver.mapper(buffer)
        return mapper

    def transfer(self, mapper: Mapper, arrays: Mapping[int, Array]) -> None:
        """Between a staging buffer, once the GPU has finished with it, and arrays by offset."""
        usage = mapper.buffer.usage
        try:
            with self.host_copy(arrays.values(), usage) as copy:
                memory, pairs = self.mapped(mapper), []
                for offset, array in arrays.items():
                    host, staged = bytes_of(array), memory[offset : offset + array.nbytes]
                    pairs.append((host, staged) if usage == DOWNLOAD else (staged, host))
                copy.run(pairs)
        finally:
            self.unmap(mapper)

    def host_copy(self, arrays: Iterable[Array], usage: int) -> closing[HostCopy]:
        threads = _THREADS if usage == DOWNLOAD else _UPLOAD_THREADS
        return closing(HostCopy(self._copiers, threads, arrays))

    def mapped(self, mapper: Mapper) -> Array:
        """Its bytes, once the GPU has finished with them, and until `unmap`."""
        self.request_mapping(mapper)
        self._wait_for(mapper)
        return mapper.memory()

    def touch(self, arrays: Iterable[Array]) -> None:
        """Give new arrays their pages, a large one on several threads."""
        for pages in [bytes_of(array)[:: mmap.PAGESIZE] for array in arrays]:
            if len(pages) < _PAGES_WORTH_THREADS:
                pages.fill(0)
            else:
                wait([self._copiers.submit(it.fill, 0) for it in np.array_split(pages, _THREADS)])

    def request_mapping(self, mapper: Mapper) -> None:
        with self._lock:
            mapper.request()

    def unmap(self, mapper: Mapper) -> None:
        with self._lock:
            mapper.unmap()

    def unmap_among(self, buffers: Iterable[wgpu.GPUBuffer]) -> None:
        for mapper in filter(None, map(self._mappers.get, buffers)):
            self.unmap(mapper)

    def release_mapper(self, mapper: Mapper) -> None:
        self.unmap(mapper)
        del self._mappers[mapper.buffer]
        self.resources.release(mapper.buffer)

    def wait_until_idle(self) -> None:
        for _ in self._attempts():
            with self._lock:
                if self.driver.is_lost or self.driver.poll():
                    return

    def _wait_for(self, mapper: Mapper) -> None:
        for _ in self._attempts():
            with self._lock:
                if not mapper.is_answered:
                    self.driver.poll()
            if mapper.is_answered:
                return

    def _attempts(self) -> Iterator[None]:
        """Waiting is polling rather than blocking, so that Ctrl-C and other threads get a turn."""
        started = time.perf_counter()
        while True:
            yield
            waited = time.perf_counter() - started
            if waited > _SPIN_SECONDS or self.limits.is_software:  # whose work needs the core
                time.sleep(min(waited / 100, 0.01))


def _in_pieces(launches: Sequence[Launch]) -> list[Sequence[Launch]]:
    starts, workgroups = [0], 0
    for position, launch in enumerate(launches):
        if workgroups >= _WORKGROUPS_PER_PIECE:
            starts.append(position)
            workgroups = 0
        workgroups += math.prod(launch.grid)
    return [launches[start:end] for start, end in pairwise([*starts, len(launches)])]
