"""A host copy of a key-value cache that grows on a GPU, for callers who pass it in and out.

Comparing the caller's arrays with the copy is far quicker than uploading them, and a step then
brings back only its new rows. The caller still gets new arrays, and may change them.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from operator import is_

import numpy as np

from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Value
from nnapi._graph.operators.movement import with_size

_PIECE_BYTES = 1 << 20  # for one thread


class Mirror:
    """Of `count` tensors that are alike, and grow along `axis`.

    They are stacked, as `[tensor, outer axes, position, inner axes]`, so that one NumPy call serves
    many. Threads would spend longer waiting for the GIL than on a single tensor.
    """

    def __init__(self, tensor: Value, count: int, axis: int, pool: Executor) -> None:
        self._shape, self._axis, self._pool = tensor.shape, axis, pool
        outer, inner = math.prod(tensor.shape[:axis]), math.prod(tensor.shape[axis + 1 :])
        self._whole = np.empty((count, outer, tensor.shape[axis], inner), tensor.data_type)
        self._valid = self._given = self._whole[:, :, :0]  # the latter is the caller's own copy
        self._given_arrays: list[Array] = []
        self._copying: list[Future[None]] = []

    def take(self, arrays: Sequence[Array]) -> None:
        self._valid = self._whole[:, :, : arrays[0].shape[self._axis]]
        for own, array in zip(self._valid, arrays, strict=True):
            own[...] = array.reshape(own.shape)

    def equals(self, arrays: Sequence[Array]) -> bool:
        """Bit for bit. The arrays have the shape of those that `finish_step` gave."""
        if not all(map(is_, arrays, self._given_arrays)):
            return all(map(_same_bits, self._valid, arrays))
        first, *others = _pieces(self._valid, self._given)
        jobs = [self._pool.submit(_same_bits, *it) for it in others]
        return all([_same_bits(*first), *(it.result() for it in jobs)])

    def start_step(self, shape: Shape) -> None:
        """Begin to copy the old rows into new arrays of that shape, while the GPU works."""
        stacked = with_size(self._whole.shape, 2, shape[self._axis])
        # In one of a few sizes: a little more than last time would get new pages at each step.
        size = math.prod(stacked)
        self._given = np.empty(1 << size.bit_length(), self._whole.dtype)[:size].reshape(stacked)
        pieces = _pieces(self._given[:, :, : self._valid.shape[2]], self._valid)
        self._copying = [self._pool.submit(np.copyto, *it) for it in pieces]

    def finish_step(self, rows: Array, positions: Array) -> list[Array]:
        """The new arrays, from what `caches.new_rows` says that the step wrote."""
        for job in self._copying:
            job.result()
        old, (count, outer, new, inner) = self._valid.shape[2], self._given.shape
        places = np.arange(outer)[:, None], positions.reshape(outer, -1)
        self._whole[:, :, old:new] = 0
        self._whole[:, *places] = rows.reshape(count, outer, -1, inner)
        self._valid = self._whole[:, :, :new]
        changed = min(old, positions.min())  # a short row of a batch writes over its padding
        self._given[:, :, changed:] = self._valid[:, :, changed:]
        shape = with_size(self._shape, self._axis, new)
        self._given_arrays = list(self._given.reshape(count, *shape))
        return self._given_arrays


def _pieces(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    size = max(_PIECE_BYTES // max(a[0].nbytes, 1), 1)
    return ((a[at : at + size], b[at : at + size]) for at in range(0, len(a), size))


def _same_bits(own: Array, array: Array) -> bool:
    bits = f"u{own.itemsize}"
    return np.array_equal(own.view(bits), array.reshape(own.shape).view(bits))
