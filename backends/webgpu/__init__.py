"""Runs graphs as WGSL compute shaders, through wgpu."""

from nnapi.backends.webgpu._adapters import has_hardware_adapter
from nnapi.backends.webgpu._backend import WebGPUBackend as open_backend

__all__ = ["has_hardware_adapter", "open_backend"]
