"""The part of a `Driver` that is the same for every implementation of `webgpu.h`.

A Python layer costs more for each dispatch than a small kernel takes to run, so what a run repeats
goes straight to C, through the handle that the layer loaded.
"""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import wgpu

from nnapi._graph.data_types import Array
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.webgpu._driver import Copy, Launch, Mapper, Recording

_unanswered_callbacks: list[object] = []  # the library may still call them


class CDriver:
    ffi: ClassVar[Any]
    lib: ClassVar[Any]  # ignores errors, which suits calls that report them when an encoder ends
    checked_lib: ClassVar[Any]  # raises them, as `error`
    error: ClassVar[type[Exception]]

    def __init__(self, gpu: wgpu.GPUDevice) -> None:
        self.gpu = gpu
        self.lock = threading.RLock()

    def check_not_lost(self) -> None:
        raise NotImplementedError

    @property
    def is_lost(self) -> bool:
        try:
            self.check_not_lost()
        except (self.error, BackendLostError):
            return True
        return False

    def keep_until_exit(self) -> None:
        """Never free the device. That waits for its work, and aborts if its driver has failed."""
        self.lib.wgpuDeviceAddRef(self.gpu._internal)
        self.lib.wgpuQueueAddRef(self.gpu.queue._internal)

    def record(
        self, before: Sequence[Copy], launches: Sequence[Launch], after: Sequence[Copy]
    ) -> Recording:
        encoder = self.checked_lib.wgpuDeviceCreateCommandEncoder(self.gpu._internal, self.ffi.NULL)
        recording = _Recording(self, encoder)
        self._encode_copies(encoder, before)
        if launches:
            self._encode_launches(encoder, launches)
        self._encode_copies(encoder, after)
        return recording

    def adopt(self, encoder: wgpu.GPUCommandEncoder) -> Recording:
        self.lib.wgpuCommandEncoderAddRef(encoder._internal)
        return _Recording(self, encoder._internal)

    def submit(self, recordings: Sequence[Recording]) -> None:
        commands = [recording.finish() for recording in recordings]
        self.check_not_lost()
        self.checked_lib.wgpuQueueSubmit(self.gpu.queue._internal, len(commands), commands)

    def mapper(self, buffer: wgpu.GPUBuffer) -> Mapper:
        return _Mapper(self, buffer)

    def owns(self, texture: wgpu.GPUTexture) -> bool:
        return texture._device is self.gpu

    def _encode_copies(self, encoder: Any, copies: Iterable[Copy]) -> None:
        for source, source_offset, target, target_offset, size in copies:
            self.lib.wgpuCommandEncoderCopyBufferToBuffer(
                encoder, source._internal, source_offset, target._internal, target_offset, size
            )

    def _encode_launches(self, encoder: Any, launches: Iterable[Launch]) -> None:
        lib, null = self.lib, self.ffi.NULL
        compute = self.ffi.gc(
            lib.wgpuCommandEncoderBeginComputePass(encoder, null), lib.wgpuComputePassEncoderRelease
        )
        current = None
        for pipeline, bind_group, (x, y), _ in launches:
            if pipeline is not current:
                lib.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
                current = pipeline
            lib.wgpuComputePassEncoderSetBindGroup(compute, 0, bind_group._internal, 0, null)
            lib.wgpuComputePassEncoderDispatchWorkgroups(compute, x, y, 1)
        self.checked_lib.wgpuComputePassEncoderEnd(compute)


class _Recording:
    """wgpu-native 29 frees an encoder at any time, but a command buffer only once submitted."""

    def __init__(self, driver: CDriver, encoder: Any) -> None:
        self._driver = driver
        self._encoder = driver.ffi.gc(encoder, driver.lib.wgpuCommandEncoderRelease)
        self._commands: object = None

    def finish(self) -> object:
        if self._commands is None:
            driver = self._driver
            commands = driver.checked_lib.wgpuCommandEncoderFinish(self._encoder, driver.ffi.NULL)
            self._commands = driver.ffi.gc(commands, driver.lib.wgpuCommandBufferRelease)
        return self._commands


class _Mapper:
    def __init__(self, driver: CDriver, buffer: wgpu.GPUBuffer) -> None:
        self.buffer = buffer
        self._driver = driver
        self._is_read = buffer.usage & wgpu.BufferUsage.MAP_READ
        self._may_be_mapped = self._is_requested = False
        self._request = driver.ffi.new("WGPUBufferMapCallbackInfo *")
        self._request.mode = driver.lib.WGPUCallbackMode_AllowProcessEvents
        self._make_callback()

    def _make_callback(self) -> None:
        # It takes only its first argument, so that it can be a built-in method. Python code there
        # would swallow a Ctrl-C, and lose the status with it.
        ffi = self._driver.ffi
        self._statuses: list[int] = []
        self._callback = ffi.callback("void(WGPUMapAsyncStatus)", self._statuses.append)
        self._request.callback = ffi.cast("WGPUBufferMapCallback", self._callback)

    def request(self) -> None:
        if self._is_requested:
            return
        self.unmap()
        self._statuses.clear()
        self._may_be_mapped = True
        handle, size = self.buffer._internal, self.buffer.size
        mode = wgpu.MapMode.READ if self._is_read else wgpu.MapMode.WRITE
        self._driver.checked_lib.wgpuBufferMapAsync(handle, mode, 0, size, self._request[0])
        self._is_requested = True

    @property
    def is_answered(self) -> bool:
        return bool(self._statuses)

    def memory(self) -> Array:
        lib, size = self._driver.lib, self.buffer.size
        if self._statuses != [lib.WGPUMapAsyncStatus_Success]:
            raise BackendLostError("the GPU device was lost before its work was done")
        self._driver.check_not_lost()
        range_of = (
            lib.wgpuBufferGetConstMappedRange if self._is_read else lib.wgpuBufferGetMappedRange
        )
        pointer = range_of(self.buffer._internal, 0, size)
        return np.frombuffer(self._driver.ffi.buffer(pointer, size), np.uint8)

    def unmap(self) -> None:
        self._is_requested = False
        if self._may_be_mapped:
            with suppress(self._driver.error):
                self._driver.checked_lib.wgpuBufferUnmap(self.buffer._internal)
            if not self.is_answered:  # a late answer must not pass for that of the next request
                _unanswered_callbacks.append(self._callback)
                self._make_callback()
            self._may_be_mapped = False
