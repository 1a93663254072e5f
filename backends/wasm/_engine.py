"""The wasmtime engine, and native code for the binaries, kept for the process and on disk."""

import contextlib
import functools
import hashlib
from importlib import resources
from pathlib import Path

import platformdirs
import wasmtime

from nnapi._errors import NotSupportedError
from nnapi._util.files import atomic_write

_DIGEST_BYTES = hashlib.sha256().digest_size


def engine_config() -> wasmtime.Config:
    config = wasmtime.Config()
    config.wasm_threads = True
    config.shared_memory = True
    config.memory_may_move = False  # NumPy arrays point into it
    # A forked child has none of wasmtime's threads: neither the pool that compiles in parallel, nor
    # the one that receives traps through a Mach port on macOS. Other systems ignore the latter.
    config.parallel_compilation = False
    config.macos_use_mach_ports = False
    return config


@functools.cache
def default_engine() -> wasmtime.Engine:
    return wasmtime.Engine(engine_config())


@functools.cache
def load_module(engine: wasmtime.Engine, variant: str) -> wasmtime.Module:
    binary = resources.files("nnapi.wasm") / f"{variant}.wasm"
    if not binary.is_file():
        raise NotSupportedError(f"{binary} is missing; reinstall nnapi, or run wasm/build.py")
    cache_file = platformdirs.user_cache_path("nnapi") / "wasm" / f"{variant}.cwasm"
    return compile_cached(engine, binary.read_bytes(), cache_file)


def compile_cached(engine: wasmtime.Engine, binary: bytes, cache_file: Path) -> wasmtime.Module:
    """Compile `binary`, unless `cache_file` has native code for it that this engine accepts."""

    def digest(native: bytes) -> bytes:
        return hashlib.sha256(binary + native).digest()

    # wasmtime runs whatever it is given to deserialize, so the digest comes first.
    with contextlib.suppress(OSError, wasmtime.WasmtimeError):
        stored = cache_file.read_bytes()
        if stored[:_DIGEST_BYTES] == digest(stored[_DIGEST_BYTES:]):
            return wasmtime.Module.deserialize(engine, stored[_DIGEST_BYTES:])
    module = wasmtime.Module(engine, binary)
    native = bytes(module.serialize())
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(cache_file) as file:
            file.write(digest(native) + native)
    return module
