"""The `Driver` for wgpu, which calls wgpu-native's C API through the handle that wgpu loaded.

wgpu's Python layer costs more for each dispatch than a small kernel takes to run, and it waits for
a mapping on a second thread. This is the only module that knows wgpu's private attributes.
"""

import logging
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native import _api, ffi, lib

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.webgpu._driver import Copy, Launch, Mapper, Recording

# `lib` ignores errors, which suits calls that only report them when the encoder finishes.
_checked: Any = _api.libf
_LOSS = re.compile("device (is |was )?lost", re.IGNORECASE)
_EMPTY_LAYOUT = ffi.new("WGPUBindGroupLayoutDescriptor *")
_unanswered_callbacks: list[object] = []  # a lost device may still call them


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


class WgpuDriver:
    def __init__(self, gpu: wgpu.GPUDevice) -> None:
        self.gpu = gpu
        self.lock = threading.RLock()

    def keep_until_exit(self) -> None:
        """Never free the device. That waits for its work, and aborts if its driver has failed."""
        lib.wgpuDeviceAddRef(self.gpu._internal)
        lib.wgpuQueueAddRef(self.gpu.queue._internal)

    @property
    def is_lost(self) -> bool:
        try:
            _check_not_lost(self.gpu)
        except wgpu.GPUError:
            return True
        return False

    @property
    def nanoseconds_per_tick(self) -> float:
        return float(lib.wgpuQueueGetTimestampPeriod(self.gpu.queue._internal))

    def compile(self, source: str, checked: bool) -> wgpu.GPUShaderModule:
        if checked:
            return self.gpu.create_shader_module(code=source)
        text = ffi.new("char[]", source.encode())
        wgsl = ffi.new("WGPUShaderSourceWGSL *", {"code": (text, len(text) - 1)})
        wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
        descriptor = ffi.new("WGPUShaderModuleDescriptor *", [ffi.addressof(wgsl, "chain")])
        module = _checked.wgpuDeviceCreateShaderModuleTrusted(
            self.gpu._internal, descriptor, lib.WGPUShaderRuntimeChecks_None
        )
        return _api.GPUShaderModule("", module, self.gpu)

    def record(
        self, before: Sequence[Copy], launches: Sequence[Launch], after: Sequence[Copy]
    ) -> Recording:
        encoder = _checked.wgpuDeviceCreateCommandEncoder(self.gpu._internal, ffi.NULL)
        recording = _Recording(encoder)
        _encode_copies(encoder, before)
        if launches:
            _encode_launches(encoder, launches)
        _encode_copies(encoder, after)
        return recording

    def adopt(self, encoder: wgpu.GPUCommandEncoder) -> Recording:
        lib.wgpuCommandEncoderAddRef(encoder._internal)
        return _Recording(encoder._internal)

    def submit(self, recordings: Sequence[Recording]) -> None:
        commands = [recording.finish() for recording in recordings]
        _check_not_lost(self.gpu)
        lib.wgpuQueueSubmit(self.gpu.queue._internal, len(commands), commands)

    def poll(self) -> bool:
        _check_not_lost(self.gpu)
        is_idle = lib.wgpuDevicePoll(self.gpu._internal, False, ffi.NULL)
        return bool(is_idle & 0xFF)  # the header says four bytes, but only one is set

    def mapper(self, buffer: wgpu.GPUBuffer) -> Mapper:
        return _Mapper(buffer)

    def owns(self, texture: wgpu.GPUTexture) -> bool:
        return texture._device is self.gpu


def _check_not_lost(gpu: wgpu.GPUDevice) -> None:
    """wgpu-native aborts on any error in a submit, a poll or the reading of a mapped range.

    So before each, make the cheapest object that a lost device refuses with an ordinary error.
    """
    layout = _checked.wgpuDeviceCreateBindGroupLayout(gpu._internal, _EMPTY_LAYOUT)
    lib.wgpuBindGroupLayoutRelease(layout)


class _Recording:
    """wgpu-native 29 frees an encoder at any time, but a command buffer only once submitted."""

    def __init__(self, encoder: Any) -> None:
        self._encoder = ffi.gc(encoder, lib.wgpuCommandEncoderRelease)
        self._commands: object = None

    def finish(self) -> object:
        if self._commands is None:
            commands = _checked.wgpuCommandEncoderFinish(self._encoder, ffi.NULL)
            self._commands = ffi.gc(commands, lib.wgpuCommandBufferRelease)
        return self._commands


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
    for pipeline, bind_group, (x, y), _ in launches:
        if pipeline is not current:
            lib.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
            current = pipeline
        lib.wgpuComputePassEncoderSetBindGroup(compute, 0, bind_group._internal, 0, ffi.NULL)
        lib.wgpuComputePassEncoderDispatchWorkgroups(compute, x, y, 1)
    _checked.wgpuComputePassEncoderEnd(compute)


class _Mapper:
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
        if self._statuses != [lib.WGPUMapAsyncStatus_Success]:
            raise BackendLostError("the GPU device stopped before its work was done")
        _check_not_lost(self.buffer._device)
        pointer = lib.wgpuBufferGetMappedRange(self.buffer._internal, 0, self.buffer.size)
        return np.frombuffer(ffi.buffer(pointer, self.buffer.size), np.uint8)

    def unmap(self) -> None:
        self._is_requested = False
        if self._may_be_mapped:
            with suppress(wgpu.GPUError):
                _checked.wgpuBufferUnmap(self.buffer._internal)
            if not self.is_answered:
                _unanswered_callbacks.append(self._callback)
            self._may_be_mapped = False
