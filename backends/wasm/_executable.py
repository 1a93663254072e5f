"""Runs a plan in a context's linear memory.

Activations live in an arena that is borrowed from the heap for one run, so all the graphs of a
context reuse the same memory. The image is rewritten only when an address has changed.
"""

import itertools
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from nnapi._graph.data_types import Array
from nnapi.backends._protocol import StepTime
from nnapi.backends.wasm._heap import Block, aligned
from nnapi.backends.wasm._plan import Commands, Plan
from nnapi.backends.wasm._runtime import Runtime
from nnapi.backends.wasm._weights import WeightStore


@dataclass
class WasmTensor:
    block: Block
    array: Array


class WasmExecutable:
    guard_bytes = 0  # that the plan must leave around its tensors

    def __init__(self, plan: Plan, runtime: Runtime, weights: WeightStore) -> None:
        self._plan, self._runtime = plan, runtime
        self._tensors = [*plan.inputs.values(), *plan.outputs.values()]
        self._fixed_bases: list[int] = []  # of the constants and the symbols
        keys: list[Hashable] = []
        with ExitStack() as held:
            held.callback(weights.release, keys)
            for constant in plan.constants:
                self._fixed_bases.append(weights.acquire(constant))
                keys.append(constant.key)
            self._image = runtime.heap.allocate(plan.words.nbytes)
            held.callback(runtime.heap.free, self._image)
            runtime.heap.free(runtime.heap.allocate(plan.arena_bytes))  # fail now, not later
            weights.fill()
            self._held = held.pop_all()
        self._fixed_bases += [runtime.symbols[name] for name in plan.symbols]
        # `compute` keeps its inputs and outputs after the activations.
        sizes = [aligned(tensor.nbytes) + self.guard_bytes for tensor in self._tensors]
        *self._staging_offsets, self._staged_arena_bytes = itertools.accumulate(
            sizes, initial=plan.arena_bytes
        )
        self._staging: dict[Block, tuple[tuple[int, ...], list[Array]]] = {}
        self._bound: tuple[Block, tuple[int, ...]] | None = None
        self._bases: list[int] = []

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with self._arena(self._staged_arena_bytes) as arena:
            outputs = self._stage(arena, inputs)
            self._execute_all()
            return {n: array.copy() for n, array in zip(self._plan.outputs, outputs, strict=True)}

    def run(self, inputs: Mapping[str, WasmTensor], outputs: Mapping[str, WasmTensor]) -> None:
        tensors = [inputs[n] for n in self._plan.inputs] + [outputs[n] for n in self._plan.outputs]
        with self._arena(self._plan.arena_bytes) as arena:
            self._bind(arena, tuple([tensor.block.start for tensor in tensors]))
            self._execute_all()

    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        with self._arena(self._staged_arena_bytes) as arena:
            self._stage(arena, inputs)
            overhead = min(self._time([Commands(0, 0)]) for _ in range(8))  # of an empty call
            return [
                StepTime(kernel, nodes, max(self._time(batches) - overhead, 1e-7), flops)
                for kernel, nodes, flops, batches, _ in self._plan.steps
            ]

    def release(self) -> None:
        self._held.close()
        self._staging.clear()
        del self._runtime

    @contextmanager
    def _arena(self, nbytes: int) -> Iterator[Block]:
        arena = self._runtime.heap.allocate(nbytes)
        try:
            yield arena
        finally:
            self._runtime.heap.free(arena)

    def _stage(self, arena: Block, inputs: Mapping[str, Array]) -> list[Array]:
        """Copy the inputs into the arena, and return the arrays where the outputs will be."""
        if arena not in self._staging:
            addresses = tuple([arena.start + offset for offset in self._staging_offsets])
            arrays = [
                self._runtime.memory.array(address, tensor.shape, tensor.data_type)
                for address, tensor in zip(addresses, self._tensors, strict=True)
            ]
            self._staging = {arena: (addresses, arrays)}
        addresses, arrays = self._staging[arena]
        self._bind(arena, addresses)
        for name, array in zip(self._plan.inputs, arrays, strict=False):
            array[...] = inputs[name]
        return arrays[len(self._plan.inputs) :]

    def _bind(self, arena: Block, tensors: tuple[int, ...]) -> None:
        if self._bound != (arena, tensors):
            self._bound = None  # until the image is whole again
            self._runtime.memory.cover(arena.end)
            self._bases = [0, self._image.start, arena.start, *tensors, *self._fixed_bases]
            words = self._plan.relocated(self._bases)
            self._runtime.memory.array(self._image.start, words.shape, np.uint32)[:] = words
            self._bound = (arena, tensors)

    def _execute_all(self) -> None:
        self._execute(self._plan.batches)

    def _execute(self, batches: Iterable[Commands]) -> None:
        for offset, length in batches:
            self._runtime.run(self._image.start + offset, length)

    def _time(self, batches: Iterable[Commands]) -> float:
        start = time.perf_counter()
        self._execute(batches)
        return time.perf_counter() - start
