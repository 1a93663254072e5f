"""The `Driver` for wgpu, Firefox's WebGPU."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import _api, ffi, lib
from wgpu.backends.wgpu_native._mappings import enum_int2str
from wgpu.backends.wgpu_native.extras import set_instance_extras

from nnapi.backends.webgpu._c_api import CDriver
from nnapi.backends.webgpu._c_structs import Handle, Structs
from nnapi.backends.webgpu._driver import LOSS
from nnapi.backends.webgpu._limits import MatrixShape

_WANTED_FEATURES = {
    "shader-f16": lib.WGPUFeatureName_ShaderF16,
    "subgroup": lib.WGPUNativeFeature_Subgroup,
    "timestamp-query": lib.WGPUFeatureName_TimestampQuery,
}
_EMPTY_LAYOUT = ffi.new(ffi.typeof(lib.wgpuDeviceCreateBindGroupLayout).args[1])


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


def _report_error(device: Handle, kind: int, message: Any, *_: object) -> None:
    """wgpu-py raises it from the call that is in progress on this thread."""
    _api.error_handler.handle_error(
        enum_int2str["ErrorType"][kind], _api.from_c_string_view(message)
    )


_device_structs = Structs(ffi)  # a device may call back for as long as the process lasts


def _request_device(adapter: wgpu.GPUAdapter, features: list[int]) -> Handle:
    """As `adapter.request_device_sync`, which is slow to start: see `_c_structs.py`."""
    request, answers = lib.wgpuAdapterRequestDevice, []

    def answer(status: int, device: Handle, message: Any, *_: object) -> None:
        answers.append(device or RuntimeError(_api.from_c_string_view(message)))

    limits = ffi.new(ffi.typeof(lib.wgpuAdapterGetLimits).args[1])
    lib.wgpuAdapterGetLimits(adapter._internal, limits)
    descriptor = {
        "requiredFeatureCount": len(features),
        "requiredFeatures": features,
        "requiredLimits": limits,
        "deviceLostCallbackInfo": {"callback": lambda *_: None},  # the default one aborts
        "uncapturedErrorCallbackInfo": {"callback": _report_error},
    }
    callback = dict.fromkeys(("nextInChain", "userdata1", "userdata2"), ffi.NULL)  # passed by value
    callback |= {"mode": lib.WGPUCallbackMode_AllowSpontaneous, "callback": answer}
    request(  # wgpu-native answers before it returns
        adapter._internal,
        _device_structs.argument(request, 1, descriptor),
        _device_structs.argument(request, 2, callback),
    )
    if isinstance(answers[0], RuntimeError):
        raise answers[0]
    return answers[0]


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
        features = _WANTED_FEATURES.keys() & adapter.features
        with _quiet():
            device = _request_device(adapter, [_WANTED_FEATURES[name] for name in features])
        queue = _api.GPUQueue("", lib.wgpuDeviceGetQueue(device), None)
        return cls(_api.GPUDevice("", device, adapter, features, adapter.limits, queue))

    @staticmethod
    def matrix_shapes(adapter: wgpu.GPUAdapter) -> tuple[MatrixShape, ...]:
        return ()

    @property
    def nanoseconds_per_tick(self) -> float:
        return float(lib.wgpuQueueGetTimestampPeriod(self.gpu.queue._internal))

    def shader_module(self, source: str, checked: bool) -> wgpu.GPUShaderModule:
        # wgpu's compiler, naga, has subgroups but rejects the directive that the standard demands.
        source = source.replace("enable subgroups;", "")
        if checked:
            return super().shader_module(source, checked)
        text = ffi.from_buffer(source.encode())
        wgsl = ffi.new("WGPUShaderSourceWGSL *", {"code": (text, len(text))})
        wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
        descriptor = [{"nextInChain": ffi.addressof(wgsl, "chain")}]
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
