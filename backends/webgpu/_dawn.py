"""The `Driver` for Dawn, Chrome's WebGPU, which reaches tensor cores through subgroup matrices."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import wgpu
import wgpudawn
from wgpudawn.backends.dawn import _api, extras, ffi, lib

from nnapi.backends._protocol import BackendLostError
from nnapi.backends.webgpu._c_api import CDriver
from nnapi.backends.webgpu._driver import ERRORS, Recording
from nnapi.backends.webgpu._limits import MatrixShape

_MATRIX_FEATURES = {"chromium-experimental-subgroup-matrix", "shader-f16", "subgroups"}
_WANTED_FEATURES = {
    *_MATRIX_FEATURES,
    "implicit-device-synchronization",  # for calls from several threads
    "subgroup-size-control",
    "timestamp-query",
}
_INSTANCE_TOGGLES = ("allow_unsafe_apis", "vulkan_enable_f16_on_nvidia", "use_vulkan_memory_model")
_NEEDLESS_TOGGLES = (
    "enable_spirv_validation",
    "lazy_clear_resource_on_first_use",
    "timestamp_quantization",
)
# Dawn settles these for a whole device, where wgpu takes them with each shader.
_UNCHECKED_TOGGLES = ("disable_robustness", "disable_workgroup_init")
_DOES_NOTHING = ffi.callback("void(WGPUQueueWorkDoneStatus)", set().discard)

ERRORS.append(wgpudawn.GPUError)


class DawnDriver(CDriver):
    ffi, lib, checked_lib, error = ffi, lib, _api.libf, wgpudawn.GPUError
    implementation = f"Dawn (wgpudawn {wgpudawn.__version__})"
    nanoseconds_per_tick = 1.0

    def __init__(self, gpu: wgpu.GPUDevice) -> None:
        super().__init__(gpu)
        self._instance = _api.get_wgpu_instance()
        self._loss = lib.wgpuDeviceGetLostFuture(gpu._internal)
        self._work: Any = None  # the future of all that is submitted, once it has been asked for

    @staticmethod
    def find_adapters() -> list[wgpu.GPUAdapter]:
        with suppress(RuntimeError):  # the program has made Dawn's instance, and its choice stands
            extras.set_instance_extras(backends=["Primary"], enable_toggles=_INSTANCE_TOGGLES)
        return list(wgpudawn.gpu.enumerate_adapters_sync())

    @classmethod
    def open(cls, adapter: wgpu.GPUAdapter, checked: bool) -> "DawnDriver":
        """Each of Dawn's adapter objects gives one device only, so this takes a new one."""
        fresh = next((it for it in cls.find_adapters() if it.info == adapter.info), None)
        if fresh is None:
            raise RuntimeError("it is no longer there")
        return cls(
            extras.request_device_sync(
                fresh,
                required_features=sorted(_WANTED_FEATURES & adapter.features),
                enable_toggles=() if checked else _UNCHECKED_TOGGLES,
                disable_toggles=_NEEDLESS_TOGGLES,
            )
        )

    @staticmethod
    def matrix_shapes(adapter: wgpu.GPUAdapter) -> tuple[MatrixShape, ...]:
        """The largest for each kind of product whose sums are in 32 bits."""
        if not _MATRIX_FEATURES.issubset(adapter.features):
            return ()
        shapes: dict[bool, MatrixShape] = {}
        offered = extras.get_adapter_properties(adapter).get("subgroup_matrix_configs", [])
        for each in sorted(offered, key=lambda each: each["m"] * each["n"] * each["k"]):
            types = (each["component_type"], each["result_component_type"])
            size_varies = each["min_subgroup_size"] != each["max_subgroup_size"]
            has_known_size = not size_varies or "subgroup-size-control" in adapter.features
            if types in (("f16", "f32"), ("i8", "i32")) and has_known_size:
                is_integer, sizes = (
                    each["component_type"] == "i8",
                    (each["m"], each["n"], each["k"]),
                )
                shapes[is_integer] = MatrixShape(
                    is_integer, *sizes, each["max_subgroup_size"], size_varies
                )
        return tuple(shapes.values())

    def check_not_lost(self) -> None:
        if self._has_come(self._loss):
            raise BackendLostError("the GPU device was lost or destroyed")

    def submit(self, recordings: Sequence[Recording]) -> None:
        self._work = None
        super().submit(recordings)

    def poll(self) -> bool:
        if self._work is None:
            request = ffi.new("WGPUQueueWorkDoneCallbackInfo *")
            request.mode = lib.WGPUCallbackMode_AllowProcessEvents
            request.callback = ffi.cast("WGPUQueueWorkDoneCallback", _DOES_NOTHING)
            self._work = lib.wgpuQueueOnSubmittedWorkDone(self.gpu.queue._internal, request[0])
        lib.wgpuInstanceProcessEvents(self._instance)
        self.check_not_lost()
        return self._has_come(self._work)

    def _has_come(self, future: Any) -> bool:
        awaited = ffi.new("WGPUFutureWaitInfo *", {"future": future})
        lib.wgpuInstanceWaitAny(self._instance, 1, awaited, 0)
        return bool(awaited.completed)
