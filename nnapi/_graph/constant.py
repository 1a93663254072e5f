"""Data known at build time, with an identity that lets graphs share one copy of it."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Self

from nnapi._graph.data_types import Array

_serial_numbers = itertools.count()


@dataclass(frozen=True, eq=False, slots=True)
class Constant:
    """An array that may be evaluated lazily, with a cache key.

    Constants with equal keys hold equal data, so a backend that caches its packed weights by `key`
    never calls `read` for the same weights twice. A lazy constant (the compiler's `Recipe`) keeps
    no result: transposed or rescaled weights take host memory only while they are being uploaded.
    """

    key: Hashable
    read: Callable[[], Array]  # C-contiguous, and not to be modified
    cost: int = 0  # how many recipes one `read` evaluates

    @classmethod
    def of(cls, array: Array) -> Self:
        """Adopt a C-contiguous array, which the caller must leave unchanged from now on."""
        frozen = array.view()
        frozen.flags.writeable = False
        return cls(next(_serial_numbers), lambda: frozen)
