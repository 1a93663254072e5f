"""What `Device` needs from an implementation of WebGPU. See `_native.py` and `_dawn.py`.

Buffers and textures are made through the standard API of `Driver.gpu`. The rest is here: what a
build or a run repeats, and what WebGPU leaves to the implementation.
"""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self, TypeAlias

import wgpu

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.webgpu._c_structs import Handle
from nnapi.backends.webgpu._limits import MatrixShape

if TYPE_CHECKING:
    from nnapi.backends.webgpu._shaders import Shader

ERRORS: list[type[Exception]] = [wgpu.GPUError]  # another implementation adds its own
LOSS = re.compile(r"device]? (is |was )?lost", re.IGNORECASE)


def is_hardware(adapter: wgpu.GPUAdapter) -> bool:
    return bool(adapter.info["adapter_type"] != "CPU")


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except tuple(ERRORS) as error:
        message = " ".join(str(error).split())
        if LOSS.search(message):
            raise BackendLostError("the GPU device was lost or destroyed") from None
        if isinstance(error, MemoryError) or "enough memory" in message:
            raise OperationError("the GPU is out of memory") from None
        raise OperationError(f"WebGPU refused a request: {message}") from None


class Region(NamedTuple):
    buffer: wgpu.GPUBuffer
    offset: int
    size: int


class Pipeline(NamedTuple):
    compiled: Handle
    layout: Handle  # of its one bind group


class Launch(NamedTuple):
    pipeline: Handle
    bind_group: Handle
    grid: tuple[int, int]
    buffers: Sequence[wgpu.GPUBuffer]  # those in the bind group


class Copy(NamedTuple):
    source: wgpu.GPUBuffer
    source_offset: int
    target: wgpu.GPUBuffer
    target_offset: int
    size: int


class Recording(Protocol):
    """A command encoder with its commands, which can be submitted once."""

    def finish(self) -> object:
        """Its command buffer, made at the first call. After that it must be submitted."""


Commands: TypeAlias = Sequence[Recording]  # in pieces, which are submitted one after another


class Mapper(Protocol):
    """Maps one buffer into host memory, again and again."""

    buffer: wgpu.GPUBuffer

    def request(self) -> None:
        """Does nothing if an earlier request stands."""

    @property
    def is_answered(self) -> bool: ...

    def memory(self) -> Array:
        """The bytes, valid until `unmap`."""

    def unmap(self) -> None:
        """Also withdraws a request. Safe in any state that an interruption can leave."""


class Driver(Protocol):
    """One device. On a lost one, `submit`, `poll` and `Mapper.memory` raise."""

    gpu: wgpu.GPUDevice
    lock: threading.RLock  # held for each call on the queue or a mapping, and never while waiting

    @property
    def implementation(self) -> str:
        """Its name and version."""

    @staticmethod
    def find_adapters() -> list[wgpu.GPUAdapter]: ...

    @classmethod
    def open(cls, adapter: wgpu.GPUAdapter, checked: bool) -> Self:
        """With every limit as high as the adapter goes."""

    @staticmethod
    def matrix_shapes(adapter: wgpu.GPUAdapter) -> tuple[MatrixShape, ...]:
        """The subgroup matrices that shaders can use on a device from `open`."""

    def keep_until_exit(self) -> None: ...

    @property
    def is_lost(self) -> bool: ...

    @property
    def nanoseconds_per_tick(self) -> float:
        """Of timestamp queries."""

    def compile(self, shader: "Shader", checked: bool) -> Pipeline:
        """Unless `checked`, it may leave out WebGPU's bounds checks."""

    def bind_group(
        self, pipeline: Pipeline, resources: Mapping[int, Region | wgpu.GPUTextureView]
    ) -> Handle:
        """The resources are by their binding numbers."""

    def write(self, buffer: wgpu.GPUBuffer, offset: int, data: Array) -> None: ...

    def record(
        self, before: Sequence[Copy], launches: Sequence[Launch], after: Sequence[Copy]
    ) -> Recording: ...

    def record_timed(self, launches: Sequence[Launch], ticks: wgpu.GPUBuffer) -> Recording:
        """It writes two 64-bit timestamps for each launch: its start and its end."""

    def adopt(self, encoder: wgpu.GPUCommandEncoder) -> Recording:
        """For the rarer commands, which are recorded through the standard API."""

    def submit(self, recordings: Sequence[Recording]) -> None: ...

    def poll(self) -> bool:
        """Let finished work deliver its mappings, without waiting. True if no work is left."""

    def mapper(self, buffer: wgpu.GPUBuffer) -> Mapper: ...

    def owns(self, texture: wgpu.GPUTexture) -> bool: ...
