"""Copies between staging buffers and arrays. One core alone cannot keep up with the bus."""

import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Executor, wait
from contextlib import suppress
from mmap import PAGESIZE
from threading import get_ident

from nnapi._graph.data_types import Array
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._limits import padded

_BYTES_PER_THREAD = 3 << 19
_BYTES_WORTH_SHARING = 1 << 19  # threads that copy smaller arrays mostly wait for the GIL
_NAP_SECONDS = 5e-5
_STANDBY_SECONDS = 0.02


class HostCopy:
    """One transfer. Make it before waiting for the GPU, so that its helpers are awake by then.

    Waking an idle core can take as long as the copy itself, so they stand by in short naps.
    """

    def __init__(self, pool: Executor, threads: int, arrays: Iterable[Array]) -> None:
        self._pieces: deque[tuple[Array, Array]] = deque()
        self._pool = pool
        self._has_started = False
        shared = sum(it.nbytes for it in arrays if it.nbytes >= _BYTES_WORTH_SHARING)
        helpers = max(min(shared // _BYTES_PER_THREAD, threads) - 1, 0)
        self._piece_bytes = padded(max(ceil_div(shared, helpers + 1), _BYTES_PER_THREAD), PAGESIZE)
        self._helpers = [pool.submit(self._stand_by, get_ident()) for _ in range(helpers)]

    def run(self, pairs: Iterable[tuple[Array, Array]]) -> None:
        """Each pair is a target and a source, as flat arrays of bytes."""
        try:
            for target, source in pairs:
                for start in range(0, len(source), self._piece_bytes):
                    part = slice(start, start + self._piece_bytes)
                    self._pieces.append((target[part], source[part]))
            gone = sum(helper.done() for helper in self._helpers)
            self._has_started = True
            self._helpers += [self._pool.submit(self._copy_pieces) for _ in range(gone)]
            self._copy_pieces()
        finally:
            self.close()  # the memory must stay mapped until the helpers end

    def close(self) -> None:
        if self._helpers:
            self._has_started = True
            wait([helper for helper in self._helpers if not helper.cancel()])
            self._helpers = []

    def _stand_by(self, owner: int) -> None:
        deadline = time.perf_counter() + _STANDBY_SECONDS
        while not self._has_started:
            # A pool that has shut down runs its work on the owner's thread.
            if time.perf_counter() > deadline or get_ident() == owner:
                return
            time.sleep(_NAP_SECONDS)
        self._copy_pieces()

    def _copy_pieces(self) -> None:
        with suppress(IndexError):  # none is left
            while True:
                target, source = self._pieces.popleft()
                target[:] = source
