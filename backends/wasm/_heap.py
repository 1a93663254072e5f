"""Which addresses of a linear memory are in use. It never touches the memory itself."""

import bisect
from typing import NamedTuple

from nnapi._errors import OperationError
from nnapi._util.rounding import ceil_div

ALIGNMENT = 64  # a cache line


class Block(NamedTuple):
    start: int
    end: int


def aligned(nbytes: int) -> int:
    return ceil_div(nbytes, ALIGNMENT) * ALIGNMENT


class Heap:
    """Hands out the lowest gap that fits, so that memory grows only when it must."""

    def __init__(self, start: int, end: int) -> None:
        self._gaps = [Block(aligned(start), end)]  # in order

    def allocate(self, nbytes: int) -> Block:
        size = aligned(max(nbytes, 1))
        for position, (start, end) in enumerate(self._gaps):
            if end - start >= size:
                rest = [Block(start + size, end)] if end - start > size else []
                self._gaps[position : position + 1] = rest
                return Block(start, start + size)
        largest = max((end - start for start, end in self._gaps), default=0)
        raise OperationError(
            f"out of WASM memory: {nbytes:,} bytes are needed, and the largest free part of "
            f"this context's 4 GiB has {largest:,}"
        )

    def free(self, block: Block) -> None:
        first = last = bisect.bisect(self._gaps, block)
        start, end = block
        if first and self._gaps[first - 1].end == start:
            first -= 1
            start = self._gaps[first].start
        if last < len(self._gaps) and self._gaps[last].start == end:
            end = self._gaps[last].end
            last += 1
        self._gaps[first:last] = [Block(start, end)]
