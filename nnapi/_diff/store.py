"""Arrays by key, in memory up to a budget and in a temporary file beyond it."""

import os
import tempfile
import weakref
from collections.abc import Iterator, MutableMapping
from functools import cached_property
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from nnapi._graph.data_types import Array, Shape

Key = TypeVar("Key")

_BUDGET = 48 << 20
_ALWAYS_KEPT = 4096  # bytes


class _Spilled(NamedTuple):
    offset: int
    shape: Shape
    data_type: np.dtype[np.generic]


class Store(MutableMapping[Key, Array]):
    """Every tensor of a run often takes more memory than the model's weights do."""

    def __init__(self) -> None:
        self._items: dict[Key, Array | _Spilled] = {}
        self._kept = 0

    def __setitem__(self, key: Key, array: Array) -> None:
        if self._kept + array.nbytes <= _BUDGET or array.nbytes <= _ALWAYS_KEPT:
            self._items[key] = array
            self._kept += array.nbytes
        else:
            self._items[key] = _Spilled(self._file.seek(0, os.SEEK_END), array.shape, array.dtype)
            array.tofile(self._file)

    def __getitem__(self, key: Key) -> Array:
        if not isinstance(item := self._items[key], _Spilled):
            return item
        self._file.seek(item.offset)
        return np.fromfile(self._file, item.data_type, int(np.prod(item.shape))).reshape(item.shape)

    def __delitem__(self, key: Key) -> None:
        del self._items[key]

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __iter__(self) -> Iterator[Key]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    @cached_property
    def _file(self) -> BinaryIO:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
