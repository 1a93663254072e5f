"""The packed constants of all a context's graphs."""

from collections.abc import Hashable, Iterable

from nnapi.backends._packing import Packing
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.wasm._heap import Block
from nnapi.backends.wasm._runtime import Runtime


class WeightStore:
    """Addresses come first and data later, so that a graph too big to fit costs no packing."""

    def __init__(self, runtime: Runtime) -> None:
        self._heap, self._memory = runtime.heap, runtime.memory
        self._sizes: dict[Block, int] = {}
        self._unfilled: dict[Block, Packing] = {}
        heap, sizes, unfilled = self._heap, self._sizes, self._unfilled

        def free(block: Block) -> None:  # not a method, as a cycle would keep the memory mapped
            del sizes[block]
            unfilled.pop(block, None)
            heap.free(block)

        self._shared = SharedWeights(free)

    @property
    def nbytes(self) -> int:
        return sum(self._sizes.values())

    def acquire(self, weights: Packing) -> int:
        """The address that the data will have after `fill`."""

        def reserve() -> Block:
            block = self._heap.allocate(weights.nbytes)
            self._sizes[block] = weights.nbytes
            self._unfilled[block] = weights
            return block

        return self._shared.acquire(weights.key, reserve).start

    def fill(self) -> None:
        self._memory.cover(max((block.end for block in self._unfilled), default=0))
        for block, weights in list(self._unfilled.items()):
            weights.fill(self._memory.array(block.start, weights.shape, weights.data_type))
            del self._unfilled[block]

    def release(self, keys: Iterable[Hashable]) -> None:
        self._shared.release(keys)
