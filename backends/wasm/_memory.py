"""A module's linear memory, seen from Python as NumPy arrays."""

import ctypes
import functools
import math
import mmap
from collections.abc import Callable

import numpy as np
import wasmtime
from numpy.typing import DTypeLike

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array, Shape
from nnapi.backends.wasm._bindings import SharedMemory

_PAGE_BYTES = 1 << 16
_MAX_PAGES = (1 << 16) - 1  # as the binaries are linked
OVERREAD_BYTES = 64  # kernels load whole vectors at the end of a tensor
_HUGE_PAGES_FROM = 16 << 20  # small contexts stay small

CAPACITY = _MAX_PAGES * _PAGE_BYTES - OVERREAD_BYTES


def memory_type(pages: int, max_pages: int, *, shared: bool) -> wasmtime.MemoryType:
    return wasmtime.MemoryType(wasmtime.Limits(pages, max_pages), shared=shared)


class LinearMemory:
    """Grows in place, and lives as long as any array that points into it."""

    def __init__(self, store: wasmtime.Store, pages: int, *, shared: bool) -> None:
        self.extern: SharedMemory | wasmtime.Memory
        self._grow: Callable[[int], int]
        if shared:
            self.extern = SharedMemory(store.engine, memory_type(pages, _MAX_PAGES, shared=True))
            self._grow, data = self.extern.grow, self.extern.data_ptr()
        else:
            self.extern = wasmtime.Memory(store, memory_type(pages, _MAX_PAGES, shared=False))
            self._grow = functools.partial(self.extern.grow, store)
            data = self.extern.data_ptr(store)
        self.nbytes = pages * _PAGE_BYTES
        base = ctypes.addressof(data.contents)
        reserved = (ctypes.c_ubyte * CAPACITY).from_address(base)
        vars(reserved)["owners"] = (self.extern, store)
        self._reserved = memoryview(reserved)
        _prefer_huge_pages(base + _HUGE_PAGES_FROM, CAPACITY - _HUGE_PAGES_FROM)

    def cover(self, end: int) -> None:
        """Grow until the addresses before `end` can be used."""
        pages = -((self.nbytes - end - OVERREAD_BYTES) // _PAGE_BYTES)
        if pages > 0:
            try:
                self.nbytes = (self._grow(pages) + pages) * _PAGE_BYTES
            except wasmtime.WasmtimeError as error:
                raise OperationError(f"the system refused WASM {end:,} bytes of memory") from error

    def array(self, address: int, shape: Shape, data_type: DTypeLike) -> Array:
        self.cover(address + math.prod(shape) * np.dtype(data_type).itemsize)
        return np.ndarray(shape, data_type, self._reserved, address)


def _prefer_huge_pages(address: int, nbytes: int) -> None:
    """Every run streams all the weights, which would miss the TLB on each small page."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        madvise = ctypes.CDLL(None).madvise
        madvise(ctypes.c_void_p(address), ctypes.c_size_t(nbytes), mmap.MADV_HUGEPAGE)
