"""The WASM backend: C kernels compiled to WebAssembly, run by wasmtime on the CPU."""

from nnapi.backends._protocol import Backend, BackendOptions
from nnapi.backends.wasm._backend import WasmBackend
from nnapi.backends.wasm._engine import default_engine

__all__ = ["open_backend"]


def open_backend(options: BackendOptions) -> Backend:
    return WasmBackend(options, default_engine())
