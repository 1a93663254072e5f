"""Runs graphs as WGSL compute shaders. Planning needs no wgpu, so that is imported late."""

from typing import Any

from nnapi.backends._protocol import Backend, BackendOptions
from nnapi.backends.webgpu._vulkan import drivers_started

__all__ = ["describe_adapters", "has_hardware_adapter", "open_backend"]


def open_backend(options: BackendOptions) -> Backend:
    if options.device is None:
        drivers_started()
    from nnapi.backends.webgpu._adapters import device_for

    device = device_for(options)
    from nnapi.backends.webgpu._backend import WebGPUBackend

    return WebGPUBackend(device, options)


def describe_adapters() -> list[dict[str, Any]]:
    """Every adapter of this machine, fit for JSON, in the order of their indices."""
    drivers_started()
    from nnapi.backends.webgpu._adapters import adapters, describe

    return [describe(it) | {"adapter_index": index} for index, it in enumerate(adapters())]


def has_hardware_adapter(options: BackendOptions) -> bool:
    """Whether there is a GPU that these options allow."""
    return options.accelerated and any(it["adapter_type"] != "CPU" for it in describe_adapters())
