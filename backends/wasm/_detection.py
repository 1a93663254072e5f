"""What an engine can really run, found by running small modules on it."""

import functools

import wasmtime

from nnapi._util.threads import ThreadPool
from nnapi.backends.wasm._bindings import SharedMemory
from nnapi.backends.wasm._memory import memory_type

# What the engine, or a thread that will not start, may raise.
ENGINE_ERRORS = (wasmtime.WasmtimeError, wasmtime.Trap, RuntimeError)

# Each binary and the features that it needs, best first.
VARIANTS = {
    "relaxed-simd-threads": ("simd", "relaxed_simd", "threads"),
    "simd-threads": ("simd", "threads"),
    "simd": ("simd",),
    "scalar": (),
}

_PROBES = {
    "simd": """(module (func (export "probe")
        (drop (f32x4.add (v128.const f32x4 1 2 3 4) (f32x4.splat (f32.const 1))))))""",
    "relaxed_simd": """(module (func (export "probe") (local $x v128)
        (drop (f32x4.relaxed_madd (local.get $x) (local.get $x) (local.get $x)))))""",
    "threads": """(module (import "env" "memory" (memory 1 1 shared)) (func (export "probe")
        (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))
        (drop (memory.atomic.wait32 (i32.const 0) (i32.const 1) (i64.const 0)))))""",
}
FEATURES = tuple(_PROBES)


def missing_features(engine: wasmtime.Engine) -> dict[str, str]:
    """Each feature that does not work, with the reason."""
    missing = {}
    for feature in FEATURES:
        try:
            module = _probe_module(engine, feature)
            if feature == "threads":
                memory = SharedMemory(engine, memory_type(1, 1, shared=True))
                with ThreadPool(1) as worker:
                    worker.submit(_run_probe, engine, module, [memory]).result()
            else:
                _run_probe(engine, module, [])
        except ENGINE_ERRORS as error:
            missing[feature] = root_cause(error)
    return missing


def root_cause(error: BaseException) -> str:
    """The last line of wasmtime's chain of causes."""
    return (str(error).strip() or repr(error)).splitlines()[-1].strip()


@functools.cache
def _probe_module(engine: wasmtime.Engine, feature: str) -> wasmtime.Module:
    return wasmtime.Module(engine, _PROBES[feature])


def _run_probe(
    engine: wasmtime.Engine, module: wasmtime.Module, imports: list[SharedMemory]
) -> None:
    store = wasmtime.Store(engine)
    probe = wasmtime.Instance(store, module, imports).exports(store)["probe"]
    assert isinstance(probe, wasmtime.Func)
    probe(store)
