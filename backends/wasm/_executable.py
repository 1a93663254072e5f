"""A graph as an image in linear memory.

Activations live in an arena that is borrowed from the heap for one run, so all the graphs of a
context reuse the same memory. The image is rewritten only when an address has changed.
"""

import itertools
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from nnapi._compiler import compile_graph
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph
from nnapi.backends._protocol import StepTime
from nnapi.backends.wasm._calls import Target, Weights
from nnapi.backends.wasm._heap import Block, aligned
from nnapi.backends.wasm._linker import Commands, link
from nnapi.backends.wasm._runtime import Runtime
from nnapi.backends.wasm._weights import WeightStore


@dataclass
class WasmTensor:
    block: Block
    array: Array


class WasmExecutable:
    def __init__(self, graph: Graph, runtime: Runtime, weights: WeightStore) -> None:
        program = compile_graph(graph)
        self._runtime = runtime
        self._inputs, self._outputs = list(program.inputs), list(program.outputs)
        tensors = [graph.inputs[name] for name in self._inputs]
        tensors += [graph.outputs[name] for name in self._outputs]
        self._tensor_types = [(tensor.shape, tensor.data_type) for tensor in tensors]
        keys: list[Hashable] = []

        def place_weights(wanted: Weights) -> int:
            address = weights.acquire(wanted)
            keys.append(wanted.key)
            return address

        with ExitStack() as held:
            held.callback(weights.release, keys)
            self._image = link(program, Target(runtime.symbols, runtime.threads), place_weights)
            self._block = runtime.heap.allocate(self._image.words.nbytes)
            held.callback(runtime.heap.free, self._block)
            runtime.heap.free(runtime.heap.allocate(self._image.arena_bytes))  # fail now, not later
            weights.fill()
            self._held = held.pop_all()
        # `compute` keeps its inputs and outputs after the activations.
        sizes = [aligned(tensor.nbytes) for tensor in tensors]
        *self._staging_offsets, self._staged_arena_bytes = itertools.accumulate(
            sizes, initial=self._image.arena_bytes
        )
        self._staging: dict[Block, tuple[tuple[int, ...], list[Array]]] = {}
        self._bound: tuple[Block, tuple[int, ...]] | None = None

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with self._arena(self._staged_arena_bytes) as arena:
            outputs = self._stage(arena, inputs)
            self._execute(self._image.batches)
            return {name: array.copy() for name, array in zip(self._outputs, outputs, strict=True)}

    def run(self, inputs: Mapping[str, WasmTensor], outputs: Mapping[str, WasmTensor]) -> None:
        tensors = [inputs[name] for name in self._inputs] + [outputs[n] for n in self._outputs]
        with self._arena(self._image.arena_bytes) as arena:
            self._bind(arena, tuple([tensor.block.start for tensor in tensors]))
            self._execute(self._image.batches)

    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        with self._arena(self._staged_arena_bytes) as arena:
            self._stage(arena, inputs)
            overhead = min(self._time([Commands(0, 0)]) for _ in range(8))  # of an empty call
            return [
                StepTime(kernel, nodes, max(self._time(batches) - overhead, 1e-7), flops)
                for kernel, nodes, flops, batches in self._image.steps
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
            places = zip(addresses, self._tensor_types, strict=True)
            arrays = [self._runtime.memory.array(address, *kind) for address, kind in places]
            self._staging = {arena: (addresses, arrays)}
        addresses, arrays = self._staging[arena]
        self._bind(arena, addresses)
        for name, array in zip(self._inputs, arrays, strict=False):
            array[...] = inputs[name]
        return arrays[len(self._inputs) :]

    def _bind(self, arena: Block, tensors: tuple[int, ...]) -> None:
        if self._bound != (arena, tensors):
            self._bound = None  # until the image is whole again
            self._runtime.memory.cover(arena.end)
            words = self._image.relocated(self._block.start, arena.start, tensors)
            self._runtime.memory.array(self._block.start, words.shape, np.uint32)[:] = words
            self._bound = (arena, tensors)

    def _execute(self, batches: Iterable[Commands]) -> None:
        for offset, length in batches:
            self._runtime.run(self._block.start + offset, length)

    def _time(self, batches: Iterable[Commands]) -> float:
        start = time.perf_counter()
        self._execute(batches)
        return time.perf_counter() - start
