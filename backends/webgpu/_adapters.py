"""Finds adapters, and keeps one device for each."""

import atexit
import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import wgpu

from nnapi._errors import NotSupportedError
from nnapi._util.threads import in_background
from nnapi.backends._daemons import wait_for_daemons
from nnapi.backends._protocol import BackendOptions
from nnapi.backends.webgpu._driver import Driver, is_hardware
from nnapi.backends.webgpu._vulkan import drivers_started

if TYPE_CHECKING:
    from nnapi.backends.webgpu._device import Device

_NO_ADAPTER = (
    "no WebGPU adapter was found. Install your GPU's driver; on Linux that means its Vulkan driver "
    "and libvulkan1, or the package mesa-vulkan-drivers to run without a GPU"
)
_NO_DAWN_ADAPTER = (
    "Dawn found no adapter that it accepts. It needs a GPU with a recent driver, SwiftShader, or a "
    "recent Mesa such as conda-forge's mesa-lavapipe"
)
_FASTEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_THRIFTIEST_FIRST = ("IntegratedGPU", "DiscreteGPU", "VirtualGPU", "Unknown", "CPU")

_lock = threading.Lock()
# Each key says too whether the device is checked.
_in_use: WeakValueDictionary[tuple[wgpu.GPUDevice, bool], "Device"] = WeakValueDictionary()
_kept: dict[tuple[wgpu.GPUAdapter, bool], "Device"] = {}  # with their pipelines, for later


@cache
def _first_process() -> int:
    """The one that asked first, to which the drivers belong."""
    return os.getpid()


def driver_for(variant: str | None) -> type[Driver]:
    """Each is imported only when it is wanted, since that loads its library."""
    if variant in (None, "wgpu"):
        from nnapi.backends.webgpu._native import WgpuDriver

        return WgpuDriver
    if variant != "dawn":
        raise TypeError(f"the variant of webgpu must be 'wgpu' or 'dawn', not {variant!r}")
    try:
        from nnapi.backends.webgpu._dawn import DawnDriver
    except ModuleNotFoundError:
        raise NotSupportedError("webgpu:dawn needs an extra: pip install 'nnapi[dawn]'") from None
    return DawnDriver


def adapters(variant: str | None = None) -> list[wgpu.GPUAdapter]:
    """The fastest kind first, so that a machine's discrete GPUs are numbered from 0."""
    with _lock:
        return _enumerate(driver_for(variant))


@cache
def _enumerate(driver: type[Driver]) -> list[wgpu.GPUAdapter]:
    _first_process()
    drivers_started().result()
    # OpenGL would list the same GPUs again, with less than WebGPU needs.
    usable = [it for it in driver.find_adapters() if it.info["backend_type"] != "OpenGL"]
    return sorted(usable, key=lambda adapter: _FASTEST_FIRST.index(adapter.info["adapter_type"]))


def describe(adapter: wgpu.GPUAdapter) -> dict[str, Any]:
    info = adapter.info
    kind = "hardware" if is_hardware(adapter) else "software"
    return {
        "description": f"{info['device']}, {info['backend_type']}, {kind}",
        "adapter": info["device"],
        "adapter_type": info["adapter_type"],
        "api": info["backend_type"],
        "driver": info["description"],
    }


def choose_adapter(found: Sequence[wgpu.GPUAdapter], options: BackendOptions) -> wgpu.GPUAdapter:
    if not found:
        raise NotSupportedError(_NO_ADAPTER)
    if options.adapter is not None:
        adapter = _look_up(found, options.adapter)
        if is_hardware(adapter) and not options.accelerated:
            raise TypeError(f"accelerated=False rules out the adapter {adapter.info['device']}")
        return adapter
    allowed = [adapter for adapter in found if options.accelerated or not is_hardware(adapter)]
    if not allowed:
        raise NotSupportedError(
            "accelerated=False needs a software adapter, and there is none. On Linux install "
            "mesa-vulkan-drivers; or use the wasm backend"
        )
    order = _THRIFTIEST_FIRST if options.power_preference == "low-power" else _FASTEST_FIRST
    return min(allowed, key=lambda adapter: order.index(adapter.info["adapter_type"]))


def _look_up(found: Sequence[wgpu.GPUAdapter], wanted: int | str) -> wgpu.GPUAdapter:
    """By index, or by part of a name. Of several cards of one model, a name gives the first."""
    names = [adapter.info["device"] for adapter in found]
    if isinstance(wanted, int):
        matches = names[wanted : wanted + 1] if wanted >= 0 else []
    else:
        folded = wanted.casefold()
        matches = [name for name in names if name.casefold() == folded]
        matches = matches or [name for name in names if folded in name.casefold()]
    if len(set(matches)) != 1:
        problem = "more than one adapter matches" if matches else "there is no adapter"
        choices = "".join(f"\n  {index}: {name}" for index, name in enumerate(names))
        raise TypeError(f"{problem} {wanted!r}; give an index or part of a name:{choices}")
    return found[wanted if isinstance(wanted, int) else names.index(matches[0])]


def device_for(options: BackendOptions) -> "Device":
    if _first_process() != os.getpid():
        raise NotSupportedError(
            "WebGPU was opened before this process was forked, and drivers do not survive that; "
            "start processes with the 'spawn' method"
        )
    implementation = driver_for(options.variant)
    if options.device is not None:
        if options.variant == "dawn":
            raise TypeError("device= takes a device of wgpu, so it rules out variant='dawn'")
        if not isinstance(options.device, wgpu.GPUDevice):
            raise TypeError(f"device must be a wgpu GPUDevice, not {type(options.device).__name__}")
        with _lock:
            return _on_users_device(options.device, options.checked)

    found = adapters(options.variant)
    if not found and options.variant == "dawn":
        raise NotSupportedError(_NO_DAWN_ADAPTER)
    adapter = choose_adapter(found, options)
    with _lock:
        device = _kept.get((adapter, options.checked))
        if device is None or device.driver.is_lost:
            opening = in_background(_open, implementation, adapter, options.checked)
            from nnapi.backends.webgpu._device import Device  # which takes about as long

            device = _kept[adapter, options.checked] = Device(opening.result(), options.checked)
            _in_use[device.gpu, options.checked] = device
        return device


def _on_users_device(gpu: wgpu.GPUDevice, checked: bool) -> "Device":
    """Checked and unchecked contexts share a driver, and so its lock, but no pipelines."""
    from nnapi.backends.webgpu._device import Device
    from nnapi.backends.webgpu._native import WgpuDriver

    if (device := _in_use.get((gpu, checked))) is None:
        other = _in_use.get((gpu, not checked))
        device = _in_use[gpu, checked] = Device(other.driver if other else WgpuDriver(gpu), checked)
    return device


def _open(implementation: type[Driver], adapter: wgpu.GPUAdapter, checked: bool) -> Driver:
    try:
        driver = implementation.open(adapter, checked)
    except RuntimeError as error:
        raise NotSupportedError(f"{adapter.summary} cannot be opened: {error}") from None
    driver.keep_until_exit()
    return driver


@atexit.register
def _wait_for_software_adapters() -> None:
    """Mesa compiles shaders as it runs them, and crashes if its compiler is torn down meanwhile."""
    software = [device for device in _in_use.values() if device.limits.is_software]
    if software and _first_process() == os.getpid():
        wait_for_daemons()
        for device in software:
            device.wait_until_idle()
