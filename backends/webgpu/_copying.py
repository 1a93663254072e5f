"""Copies between staging buffers and arrays. One core alone cannot keep up with the bus."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, wait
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
        self._pieces: deque[tuple[Array, Array, list[None]]] = deque()  # with its pair's tally
        self._pool = pool
        self._has_started = False
        shared = sum(it.nbytes for it in arrays if it.nbytes >= _BYTES_WORTH_SHARING)
        helpers = max(min(shared // _BYTES_PER_THREAD, threads) - 1, 0)
        self._piece_bytes = padded(max(ceil_div(shared, helpers + 1), _BYTES_PER_THREAD), PAGESIZE)
        self._helpers = [pool.submit(self._stand_by, get_ident()) for _ in range(helpers)]

    def run(self, pairs: Iterable[tuple[Array, Array]]) -> None:
        """Each pair is a target and a source, as flat arrays of bytes."""
        for target, source in pairs:
            self._add(target, source, self._piece_bytes)
        self._start()
        self._copy_pieces()

    def in_order(self, pairs: Iterable[tuple[Array, Array]]) -> Iterator[None]:
        """As `run`, but all threads take one pair after another, and it yields as each is whole."""
        threads = len(self._helpers) + 1
        tallies = [self._add(to, it, ceil_div(len(it), threads)) for to, it in pairs]
        self._start()
        for unfinished in tallies:
            while unfinished:
                if not self._copy_piece():
                    time.sleep(0)  # a helper has the last piece, and needs the GIL to say so
            yield

    def close(self) -> None:
        """Wait for the helpers. Until then a copy is not whole, and its memory must stay mapped."""
        if self._helpers:
            self._has_started = True
            wait([helper for helper in self._helpers if not helper.cancel()])
            self._helpers = []

    def _add(self, target: Array, source: Array, piece_bytes: int) -> list[None]:
        """Gives a list with an item for each piece that is not yet copied."""
        parts = [slice(at, at + piece_bytes) for at in range(0, len(source), piece_bytes)]
        unfinished = [None] * len(parts)
        self._pieces += [(target[it], source[it], unfinished) for it in parts]
        return unfinished

    def _start(self) -> None:
        gone = sum(helper.done() for helper in self._helpers)
        self._has_started = True
        self._helpers += [self._pool.submit(self._copy_pieces) for _ in range(gone)]

    def _stand_by(self, owner: int) -> None:
        deadline = time.perf_counter() + _STANDBY_SECONDS
        while not self._has_started:
            # A pool that has shut down runs its work on the owner's thread.
            if time.perf_counter() > deadline or get_ident() == owner:
                return
            time.sleep(_NAP_SECONDS)
        self._copy_pieces()

    def _copy_pieces(self) -> None:
        while self._copy_piece():
            pass

    def _copy_piece(self) -> bool:
        try:
            target, source, unfinished = self._pieces.popleft()
        except IndexError:
            return False
        target[:] = source
        unfinished.pop()
        return True
