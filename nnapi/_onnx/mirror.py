"""A host copy of a key-value cache that grows on a GPU, for callers who pass it in and out.

Comparing the caller's arrays with the copy is far quicker than uploading them, and a step then
brings back only its new rows. The caller still gets new arrays, and may change them.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from operator import is_

import numpy as np

from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Value
from nnapi._graph.operators.movement import with_size
from nnapi._util.cpus import usable_cpus
from nnapi._util.rounding import ceil_div
from nnapi._util.threads import ThreadPool

# Each thread slows the one that drives the GPU a little, so n of them need n * n times this.
_BYTES_FOR_ONE_THREAD = 5 << 17
_MOST_THREADS = 8


def new_pool() -> Executor:
    return ThreadPool(min(usable_cpus(), _MOST_THREADS), "nnapi-mirror")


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
        self._jobs: list[Future[bool]] = []

    def take(self, arrays: Sequence[Array]) -> None:
        self._valid = self._whole[:, :, : arrays[0].shape[self._axis]]
        for own, array in zip(self._valid, arrays, strict=True):
            own[...] = array.reshape(own.shape)
        self._given_arrays = []

    def may_equal(self, arrays: Sequence[Array]) -> bool:
        """Of arrays like the last step's. If they are those very ones, `was_current` will tell."""
        if all(map(is_, arrays, self._given_arrays)):
            return True
        self._given_arrays = []
        return all(map(_same_bits, self._valid, arrays))

    def start_step(self, shape: Shape) -> None:
        """While the GPU works, check the last arrays and copy the old rows into new ones."""
        last = self._given if self._given_arrays else None
        stacked = with_size(self._whole.shape, 2, shape[self._axis])
        # In one of a few sizes: a little more than last time would get new pages at each step.
        size = math.prod(stacked)
        self._given = np.empty(1 << size.bit_length(), self._whole.dtype)[:size].reshape(stacked)
        own, new = self._valid, self._given[:, :, : self._valid.shape[2]]

        def carry_over(piece: slice) -> bool:
            new[piece] = own[piece]
            return last is None or _same_bits(own[piece], last[piece])

        threads = min(max(math.isqrt(own.nbytes // _BYTES_FOR_ONE_THREAD), 1), _MOST_THREADS)
        step = ceil_div(len(own), threads)
        starts = range(0, len(own), step)
        self._jobs = [self._pool.submit(carry_over, slice(at, at + step)) for at in starts]

    def was_current(self) -> bool:
        """Whether the step began from what the caller gave. If so, the copies are done too."""
        return all(job.result() for job in self._jobs)

    def finish_step(self, rows: Array, positions: Array) -> list[Array]:
        """The new arrays, from the step's `caches.new_rows`. Ask `was_current` first."""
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


def _same_bits(own: Array, array: Array) -> bool:
    words = f"u{math.gcd(own.shape[-1] * own.itemsize, 8)}"
    return np.array_equal(own.view(words), array.reshape(own.shape).view(words))
