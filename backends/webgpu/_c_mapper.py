"""The `Mapper` for every implementation of `webgpu.h`."""

import ctypes
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import wgpu

from nnapi._graph.data_types import Array
from nnapi.backends._protocol import BackendLostError

if TYPE_CHECKING:
    from nnapi.backends.webgpu._c_api import CDriver

# It takes only the first argument, the status, so that it can be a built-in method. Python code
# there would swallow a Ctrl-C, and lose the status with it.
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int)
_unanswered_callbacks: list[object] = []  # the library may still call them


class CMapper:
    def __init__(self, driver: "CDriver", buffer: wgpu.GPUBuffer) -> None:
        self.buffer = buffer
        self._driver = driver
        self._is_read = buffer.usage & wgpu.BufferUsage.MAP_READ
        self._may_be_mapped = self._is_requested = False
        self._make_callback()

    def _make_callback(self) -> None:
        ffi, lib = self._driver.ffi, self._driver.lib
        self._statuses: list[int] = []
        self._callback = _Callback(self._statuses.append)
        fields = dict(ffi.typeof(lib.wgpuBufferMapAsync).args[-1].fields)
        address = ctypes.cast(self._callback, ctypes.c_void_p).value
        # cffi does not clear a struct that it passes by value, and Dawn aborts on a stray pointer.
        self._request = dict.fromkeys(fields, ffi.NULL) | {
            "mode": lib.WGPUCallbackMode_AllowProcessEvents,
            "callback": ffi.cast(fields["callback"].type, address),
        }

    def request(self) -> None:
        if self._is_requested:
            return
        self.unmap()
        self._statuses.clear()
        self._may_be_mapped = True
        handle, size = self.buffer._internal, self.buffer.size
        mode = wgpu.MapMode.READ if self._is_read else wgpu.MapMode.WRITE
        self._driver.checked_lib.wgpuBufferMapAsync(handle, mode, 0, size, self._request)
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
