"""Calls into wgpu-native itself, through the handle that wgpu loaded.

wgpu's Python layer costs more for each dispatch than a small kernel takes to run, and it waits for
a mapping on a second thread. This is the only module that knows wgpu's private attributes.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, NewType

import numpy as np
import wgpu
from wgpu.backends.wgpu_native import _api, ffi, lib, lib_version_info

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.webgpu._abort_guard import AbortedError, call_guarded
from nnapi.backends.webgpu._panic_count import forget_panic

# `lib` ignores errors, which suits calls that only report them when the encoder finishes.
_checked: Any = _api.libf
_LOSS = re.compile("device (is |was )?lost", re.IGNORECASE)
_EMPTY_LAYOUT = ffi.new("WGPUBindGroupLayoutDescriptor *")
_unanswered_callbacks: list[object] = []  # a lost device may still call them
_failed: set[wgpu.GPUDevice] = set()  # those on which wgpu has panicked

Commands = NewType("Commands", object)  # a command buffer, which can be submitted once


class Launch(NamedTuple):
    pipeline: wgpu.GPUComputePipeline
    bind_group: wgpu.GPUBindGroup
    grid: tuple[int, int]


class Copy(NamedTuple):
    source: wgpu.GPUBuffer
    source_offset: int
    target: wgpu.GPUBuffer
    target_offset: int
    size: int


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except wgpu.GPUError as error:
        message = " ".join(str(error).split())
        if _LOSS.search(message):
            raise BackendLostError("the GPU device was lost or destroyed") from None
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "enough memory" in message:
            raise OperationError("the GPU is out of memory") from None
        raise OperationError(f"WebGPU refused a request: {message}") from None


@contextmanager
def quiet() -> Iterator[None]:
    """Drop what wgpu logs, such as a warning for each graphics API that this machine lacks."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    wgpu.logger.addFilter(drop)
    try:
        yield
    finally:
        wgpu.logger.removeFilter(drop)


# A loss is raised as an error, so wgpu need not print it too.
wgpu.logger.addFilter(lambda record: not _LOSS.search(record.getMessage()))


def keep_until_exit(gpu: wgpu.GPUDevice) -> None:
    """Never free the device. That waits for its work, and aborts if its driver has failed."""
    lib.wgpuDeviceAddRef(gpu._internal)
    lib.wgpuQueueAddRef(gpu.queue._internal)


def owner_of(texture: wgpu.GPUTexture) -> Any:
    return texture._device


def nanoseconds_per_tick(gpu: wgpu.GPUDevice) -> float:
    return float(lib.wgpuQueueGetTimestampPeriod(gpu.queue._internal))


def create_shader_module(gpu: wgpu.GPUDevice, source: str, checked: bool) -> wgpu.GPUShaderModule:
    """WebGPU's checks of bounds and loops slow every inner loop, so they are left out as a rule."""
    if checked:
        return gpu.create_shader_module(code=source)
    text = ffi.new("char[]", source.encode())
    wgsl = ffi.new("WGPUShaderSourceWGSL *", {"code": (text, len(text) - 1)})
    wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", [ffi.addressof(wgsl, "chain")])
    module = _checked.wgpuDeviceCreateShaderModuleTrusted(
        gpu._internal, descriptor, lib.WGPUShaderRuntimeChecks_None
    )
    return _api.GPUShaderModule("", module, gpu)


def encode(
    gpu: wgpu.GPUDevice,
    before: Iterable[Copy] = (),
    launches: Sequence[Launch] = (),
    after: Iterable[Copy] = (),
) -> Commands:
    encoder = ffi.gc(
        _checked.wgpuDeviceCreateCommandEncoder(gpu._internal, ffi.NULL),
        lib.wgpuCommandEncoderRelease,
    )
    _encode_copies(encoder, before)
    if launches:
        _encode_launches(encoder, launches)
    _encode_copies(encoder, after)
    return _finish(encoder)


def _finish(encoder: Any) -> Commands:
    commands = _checked.wgpuCommandEncoderFinish(encoder, ffi.NULL)
    if lib_version_info == (29, 0, 1, 1) and ffi.sizeof("void *") == 8:
        # This release frees a command buffer only if a flag says that it was submitted, and ours
        # often are not. The flag follows a pointer and an id, and is harmless to set early.
        ffi.cast("bool *", commands)[16] = True
    return Commands(ffi.gc(commands, lib.wgpuCommandBufferRelease))


def _encode_copies(encoder: Any, copies: Iterable[Copy]) -> None:
    for source, source_offset, target, target_offset, size in copies:
        lib.wgpuCommandEncoderCopyBufferToBuffer(
            encoder, source._internal, source_offset, target._internal, target_offset, size
        )


def _encode_launches(encoder: Any, launches: Iterable[Launch]) -> None:
    compute = ffi.gc(
        lib.wgpuCommandEncoderBeginComputePass(encoder, ffi.NULL), lib.wgpuComputePassEncoderRelease
    )
    current = None
    for pipeline, bind_group, (x, y) in launches:
        if pipeline is not current:
            lib.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
            current = pipeline
        lib.wgpuComputePassEncoderSetBindGroup(compute, 0, bind_group._internal, 0, ffi.NULL)
        lib.wgpuComputePassEncoderDispatchWorkgroups(compute, x, y, 1)
    _checked.wgpuComputePassEncoderEnd(compute)


def finish(encoder: wgpu.GPUCommandEncoder) -> Commands:
    """For the rarer commands, which are recorded through wgpu's own encoder."""
    return _finish(encoder._internal)


def is_lost(gpu: wgpu.GPUDevice) -> bool:
    try:
        check_not_lost(gpu)
    except wgpu.GPUError:
        return True
    return gpu in _failed


def check_not_lost(gpu: wgpu.GPUDevice) -> None:
    """Makes the cheapest object that a lost device refuses with an error instead of an abort."""
    layout = _checked.wgpuDeviceCreateBindGroupLayout(gpu._internal, _EMPTY_LAYOUT)
    lib.wgpuBindGroupLayoutRelease(layout)


def submit(gpu: wgpu.GPUDevice, commands: Sequence[Commands]) -> None:
    check_not_lost(gpu)
    _call_that_may_abort(gpu, lib.wgpuQueueSubmit, gpu.queue._internal, len(commands), [*commands])


def poll(gpu: wgpu.GPUDevice) -> bool:
    """Let finished work deliver its mappings, without waiting. True if no work is left."""
    is_idle = _call_that_may_abort(gpu, lib.wgpuDevicePoll, gpu._internal, False, ffi.NULL)
    return bool(is_idle & 0xFF)  # the header says four bytes, but only one is set


def _call_that_may_abort(gpu: wgpu.GPUDevice, function: Any, *arguments: object) -> Any:
    """wgpu-native answers any error in these with a panic, and they are where a loss shows."""
    if gpu not in _failed:
        try:
            return call_guarded(function, *arguments)
        except AbortedError:
            _failed.add(gpu)
            keep_until_exit(gpu)
            forget_panic()
    raise BackendLostError("the GPU device was lost: its driver failed")


class Mapper:
    """Maps one buffer into host memory, again and again."""

    def __init__(self, buffer: wgpu.GPUBuffer) -> None:
        self.buffer = buffer
        is_read = buffer.usage & wgpu.BufferUsage.MAP_READ
        self._mode = wgpu.MapMode.READ if is_read else wgpu.MapMode.WRITE
        self._may_be_mapped = self._is_requested = False
        # The callback takes only its first argument, so that it can be a built-in method.
        # Python code there would swallow a Ctrl-C, and lose the status with it.
        self._statuses: list[int] = []
        self._callback = ffi.callback("void(WGPUMapAsyncStatus)", self._statuses.append)
        self._request = ffi.new("WGPUBufferMapCallbackInfo *")
        self._request.mode = lib.WGPUCallbackMode_AllowProcessEvents
        self._request.callback = ffi.cast("WGPUBufferMapCallback", self._callback)

    def request(self) -> None:
        """Does nothing if an earlier request stands."""
        if self._is_requested:
            return
        self.unmap()
        self._statuses.clear()
        self._may_be_mapped = True
        handle, size = self.buffer._internal, self.buffer.size
        _checked.wgpuBufferMapAsync(handle, self._mode, 0, size, self._request[0])
        self._is_requested = True

    @property
    def is_answered(self) -> bool:
        return bool(self._statuses)

    def memory(self) -> Array:
        """The bytes, valid until `unmap`."""
        if self._statuses != [lib.WGPUMapAsyncStatus_Success]:
            raise BackendLostError("the GPU device stopped before its work was done")
        check_not_lost(self.buffer._device)
        pointer = lib.wgpuBufferGetMappedRange(self.buffer._internal, 0, self.buffer.size)
        return np.frombuffer(ffi.buffer(pointer, self.buffer.size), np.uint8)

    def unmap(self) -> None:
        """Also withdraws a request. Safe in any state that an interruption can leave."""
        self._is_requested = False
        if self._may_be_mapped:
            with suppress(wgpu.GPUError):
                _checked.wgpuBufferUnmap(self.buffer._internal)
            if not self.is_answered:
                _unanswered_callbacks.append(self._callback)
            self._may_be_mapped = False
