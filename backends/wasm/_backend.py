"""Chooses a binary, and keeps a context's tensors and graphs in its memory."""

import os
import platform
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import wasmtime

from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, Shape, cropped
from nnapi._graph.graph import Graph, Value
from nnapi._graph.limits import MAX_TENSOR_BYTES
from nnapi._util.cpus import usable_cpus
from nnapi.backends._protocol import BackendOptions
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._checked import CheckedExecutable
from nnapi.backends.wasm._detection import (
    ENGINE_ERRORS,
    FEATURES,
    VARIANTS,
    missing_features,
    root_cause,
)
from nnapi.backends.wasm._engine import load_module
from nnapi.backends.wasm._executable import WasmExecutable, WasmTensor
from nnapi.backends.wasm._planner import plan_graph
from nnapi.backends.wasm._runtime import Runtime
from nnapi.backends.wasm._weights import WeightStore

# On x86, wasmtime has no one instruction for a dot product of bytes, as other engines may.
_GROUPS_BYTES = platform.machine().lower() in ("x86_64", "amd64")


class WasmBackend:
    accelerated = False
    max_tensor_bytes = MAX_TENSOR_BYTES

    def __init__(self, options: BackendOptions, engine: wasmtime.Engine) -> None:
        missing = missing_features(engine)
        passed_over: dict[str, str] = {}
        variant, self._runtime = _start_best(options, engine, missing, passed_over)
        self._weights = WeightStore(self._runtime)
        self._runner = CheckedExecutable if options.checked else WasmExecutable
        threads = self._runtime.threads
        self._chosen = {
            "description": f"{variant} on {threads} thread{'s' * (threads > 1)}",
            "variant": variant,
            "threads": threads,
            "features": {feature: feature not in missing for feature in FEATURES},
            "reasons": missing | passed_over,
        }
        self._is_open = True

    @property
    def info(self) -> Mapping[str, Any]:
        return self._chosen | {
            "memory_bytes": self._runtime.memory.nbytes if self._is_open else 0,
            "weight_bytes": self._weights.nbytes if self._is_open else 0,
        }

    def allocate(self, tensor: Value) -> WasmTensor:
        heap, memory = self._runtime.heap, self._runtime.memory
        block = heap.allocate(tensor.nbytes)
        used_before = min(block.end, memory.nbytes) - block.start  # new pages come zeroed
        try:
            array = memory.array(block.start, tensor.shape, tensor.data_type)
            array.reshape(-1).view(np.uint8)[: max(used_before, 0)] = 0
        except BaseException:
            heap.free(block)
            raise
        return WasmTensor(block, array)

    def write(self, storage: WasmTensor, data: Array) -> None:
        storage.array[...] = data

    def read(self, storage: WasmTensor) -> Array:
        return storage.array.copy()

    def write_corners(self, pairs: Sequence[tuple[WasmTensor, Array]]) -> None:
        for storage, data in pairs:
            cropped(storage.array, data.shape)[...] = data

    def read_corners(self, pairs: Sequence[tuple[WasmTensor, Shape]]) -> list[Array]:
        return [cropped(storage.array, shape).copy() for storage, shape in pairs]

    def release(self, storage: WasmTensor) -> None:
        self._runtime.heap.free(storage.block)
        del storage.array

    def compile(self, graph: Graph) -> WasmExecutable:
        plan = plan_graph(graph, self._runner.guard_bytes, groups_bytes=_GROUPS_BYTES)
        return self._runner(plan, self._runtime, self._weights)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._runtime.close()
            del self._runtime, self._weights


def _candidates(options: BackendOptions) -> list[str]:
    forced = options.variant or os.environ.get("NNAPI_WASM_VARIANT")
    if forced and forced not in list(VARIANTS):
        source = "variant" if options.variant else "NNAPI_WASM_VARIANT"
        raise TypeError(f"{source} is {forced!r}; choose from {', '.join(VARIANTS)}")
    return [forced] if forced else list(VARIANTS)


def _start_best(
    options: BackendOptions,
    engine: wasmtime.Engine,
    missing: Mapping[str, str],
    passed_over: dict[str, str],
) -> tuple[str, Runtime]:
    """The first candidate that starts. Those before it go into `passed_over`, with the reason."""
    threads = options.threads or min(usable_cpus(), _tuning.MOST_DEFAULT_THREADS)
    for variant in _candidates(options):
        needs = VARIANTS[variant]
        lacking = next((feature for feature in needs if feature in missing), None)
        if lacking:
            passed_over[variant] = f"it needs {lacking}: {missing[lacking]}"
            continue
        try:
            module = load_module(engine, variant)
            return variant, Runtime(engine, module, threads if "threads" in needs else 1)
        except ENGINE_ERRORS as error:
            passed_over[variant] = f"it did not start: {root_cause(error)}"
    variant, reason = passed_over.popitem()
    raise NotSupportedError(f"the WASM binary {variant!r} cannot run here, as {reason}")
