"""Finds adapters, and keeps one device for each."""

import atexit
import os
import tempfile
import threading
import weakref
from functools import cache

import wgpu

from nnapi._errors import NotSupportedError
from nnapi.backends._daemons import wait_for_daemons
from nnapi.backends._exit_handlers import (
    skip_native_exit_handlers,
    skip_native_exit_handlers_in_children,
)
from nnapi.backends._protocol import BackendOptions
from nnapi.backends.webgpu import _native
from nnapi.backends.webgpu._device import Device, is_hardware

_NO_ADAPTER = (
    "no WebGPU adapter was found. Install your GPU's driver; on Linux that means its Vulkan driver "
    "and libvulkan1, or the package mesa-vulkan-drivers to run without a GPU"
)
_FASTEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_THRIFTIEST_FIRST = ("IntegratedGPU", "DiscreteGPU", "VirtualGPU", "Unknown", "CPU")
_WANTED_FEATURES = {"timestamp-query"}
_SECONDS_TO_SETTLE = 0.5

_lock = threading.Lock()
_in_use: "weakref.WeakValueDictionary[tuple[wgpu.GPUDevice, bool], Device]" = (
    weakref.WeakValueDictionary()
)
_kept: dict[tuple[wgpu.GPUAdapter, bool], Device] = {}  # with their pipelines


@cache
def _first_process() -> int:
    """The one that asked first, to which the drivers belong."""
    skip_native_exit_handlers_in_children()
    return os.getpid()


@cache
def _enumerate() -> list[wgpu.GPUAdapter]:
    _first_process()
    # Mesa looks for a Wayland display, and complains on stderr if it has nowhere to look.
    is_unset = "XDG_RUNTIME_DIR" not in os.environ
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    try:
        with _native.quiet():
            adapters = wgpu.gpu.enumerate_adapters_sync()
    finally:
        if is_unset:
            del os.environ["XDG_RUNTIME_DIR"]
    # OpenGL lists the same GPUs again, with less than WebGPU needs.
    return [a for a in adapters if a.info["backend_type"] != "OpenGL"]


def _adapters() -> list[wgpu.GPUAdapter]:
    with _lock:
        return _enumerate()


def has_hardware_adapter(options: BackendOptions) -> bool:
    """Whether `open_backend` with these options would run on a GPU."""
    if isinstance(options.device, wgpu.GPUDevice):
        return is_hardware(options.device.adapter)
    return options.accelerated and any(map(is_hardware, _adapters()))


def choose_adapter(adapters: list[wgpu.GPUAdapter], options: BackendOptions) -> wgpu.GPUAdapter:
    if not adapters:
        raise NotSupportedError(_NO_ADAPTER)
    allowed = [adapter for adapter in adapters if options.accelerated or not is_hardware(adapter)]
    if not allowed:
        raise NotSupportedError(
            "accelerated=False needs a software adapter, and there is none. On Linux install "
            "mesa-vulkan-drivers; or use the wasm backend"
        )
    order = _THRIFTIEST_FIRST if options.power_preference == "low-power" else _FASTEST_FIRST
    return min(allowed, key=lambda adapter: order.index(adapter.info["adapter_type"]))


def device_for(options: BackendOptions) -> Device:
    if _first_process() != os.getpid():
        raise NotSupportedError(
            "WebGPU was opened before this process was forked, and drivers do not survive that; "
            "start processes with the 'spawn' method"
        )
    if options.device is not None:
        if not isinstance(options.device, wgpu.GPUDevice):
            raise TypeError(f"device must be a wgpu GPUDevice, not {type(options.device).__name__}")
        with _lock:
            key = (options.device, options.checked)
            return _in_use.setdefault(key, _in_use.get(key) or Device(*key))

    adapter = choose_adapter(_adapters(), options)
    with _lock:
        kind = (adapter, options.checked)
        if kind not in _kept or _native.is_lost(_kept[kind].gpu):
            device = _kept[kind] = Device(_request_device(adapter), options.checked)
            _in_use[device.gpu, options.checked] = device
        return _kept[kind]


@atexit.register
def _leave_software_drivers() -> None:
    """Mesa compiles shaders as it runs them, and crashes if its compiler is torn down meanwhile."""
    software = [device for device in _in_use.values() if device.limits.is_software]
    if software and _first_process() == os.getpid():
        wait_for_daemons()
        if not all(device.goes_idle(_SECONDS_TO_SETTLE) for device in software):
            skip_native_exit_handlers()


def _request_device(adapter: wgpu.GPUAdapter) -> wgpu.GPUDevice:
    """With every limit as high as the adapter goes, which is what wgpu asks for by default."""
    features = sorted(_WANTED_FEATURES & adapter.features)
    try:
        with _native.quiet():
            gpu: wgpu.GPUDevice = adapter.request_device_sync(required_features=features)
    except RuntimeError as error:
        raise NotSupportedError(f"{adapter.summary} cannot be opened: {error}") from None
    _native.keep_until_exit(gpu)
    return gpu
