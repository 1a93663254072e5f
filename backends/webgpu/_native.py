"""The `Driver` for wgpu, Firefox's WebGPU."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import wgpu
from wgpu.backends.wgpu_native import _api, ffi, lib
from wgpu.backends.wgpu_native.extras import set_instance_extras

from nnapi.backends.webgpu._c_api import CDriver
from nnapi.backends.webgpu._driver import LOSS
from nnapi.backends.webgpu._limits import MatrixShape

_WANTED_FEATURES = {"subgroup", "timestamp-query"}
_EMPTY_LAYOUT = ffi.new("WGPUBindGroupLayoutDescriptor *")


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop what wgpu logs, such as a warning for each graphics API that this machine lacks."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    wgpu.logger.addFilter(drop)
    try:
        yield
    finally:
        wgpu.logger.removeFilter(drop)


# A loss is raised as an error, so wgpu need not print it too.
wgpu.logger.addFilter(lambda record: not LOSS.search(record.getMessage()))


class WgpuDriver(CDriver):
    ffi, lib, checked_lib, error = ffi, lib, _api.libf, wgpu.GPUError
    implementation = f"wgpu {wgpu.__version__}"

    @staticmethod
    def find_adapters() -> list[wgpu.GPUAdapter]:
        with _quiet():
            # By default wgpu loads OpenGL too. Mesa's exports LLVM's symbols to the whole process,
            # which crashes a library that brings its own LLVM, as Triton does.
            with suppress(RuntimeError):  # the program has made the instance; its choice stands
                set_instance_extras(backends=["Primary"], dx12_compiler="Undefined")
            return list(wgpu.gpu.enumerate_adapters_sync())

    @classmethod
    def open(cls, adapter: wgpu.GPUAdapter, checked: bool) -> "WgpuDriver":
        features = sorted(_WANTED_FEATURES & adapter.features)
        with _quiet():
            return cls(adapter.request_device_sync(required_features=features))

    @staticmethod
    def matrix_shapes(adapter: wgpu.GPUAdapter) -> tuple[MatrixShape, ...]:
        return ()

    @property
    def nanoseconds_per_tick(self) -> float:
        return float(lib.wgpuQueueGetTimestampPeriod(self.gpu.queue._internal))

    def compile(self, source: str, checked: bool) -> wgpu.GPUShaderModule:
        # wgpu's compiler, naga, has subgroups but rejects the directive that the standard demands.
        source = source.replace("enable subgroups;", "")
        if checked:
            return self.gpu.create_shader_module(code=source)
        text = ffi.new("char[]", source.encode())
        wgsl = ffi.new("WGPUShaderSourceWGSL *", {"code": (text, len(text) - 1)})
        wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
        descriptor = ffi.new("WGPUShaderModuleDescriptor *", [ffi.addressof(wgsl, "chain")])
        module = self.checked_lib.wgpuDeviceCreateShaderModuleTrusted(
            self.gpu._internal, descriptor, lib.WGPUShaderRuntimeChecks_None
        )
        return _api.GPUShaderModule("", module, self.gpu)

    def poll(self) -> bool:
        self.check_not_lost()
        is_idle = lib.wgpuDevicePoll(self.gpu._internal, False, ffi.NULL)
        return bool(is_idle & 0xFF)  # the header says four bytes, but only one is set

    def check_not_lost(self) -> None:
        """wgpu-native aborts on any error in a submit, a poll or the reading of a mapped range.

        So before each, make the cheapest object that a lost device refuses with an ordinary error.
        """
        layout = self.checked_lib.wgpuDeviceCreateBindGroupLayout(self.gpu._internal, _EMPTY_LAYOUT)
        lib.wgpuBindGroupLayoutRelease(layout)
