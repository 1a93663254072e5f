"""Constants in the layout that a kernel wants, described as data.

A plan does not hold rearranged weights. It says how to make them from the program's constants, so
that an export ships each constant once, and any runner can pack it: with NumPy here, and in
JavaScript after the download.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nnapi._compiler.view import Buffer, View, coalesce, dense_strides
from nnapi._graph.data_types import ITEM_SIZES, Array, Shape

_CACHED_BYTES = 1 << 18
_MIXED_AT_ONCE = 512  # columns: too few for BLAS to start threads, which would compete with ours


class Copy(NamedTuple):
    """`packed[offset + dot(i, strides)] = source[i] * scale`, for each index `i` of the source."""

    source: View  # of a constant, with the packing's data type
    strides: Shape
    offset: int = 0
    scale: float = 1.0  # other than 1 for float32 only


@dataclass(frozen=True, eq=False)
class Packing:
    """An array of zeros, into which each copy is made. No two copies write the same element.

    With a `mix` matrix of `[rows, terms]`, the copies fill a float32 `[terms, columns]` instead,
    and the packed array is the `[rows, columns]` product of the two, as Winograd's filters are.
    """

    data_type: str
    shape: Shape
    copies: tuple[Copy, ...] = ()
    mix: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def of(cls, source: View) -> Self:
        """The view's elements in row-major order."""
        return cls(source.data_type, source.shape, (Copy(source, dense_strides(source.shape)),))

    @classmethod
    def whole(cls, buffer: Buffer) -> Self:
        """A constant as it is."""
        return cls.of(View.of(buffer, (buffer.size,)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * ITEM_SIZES[self.data_type]

    @property
    def key(self) -> Hashable:
        """Equal for packings that give the same data, so that graphs can share one."""
        copies = tuple([(copy.source.constant_key, *copy[1:]) for copy in self.copies])
        return (self.data_type, self.size, copies, self.mix)

    def array(self) -> Array:
        """The packed data, which must not be modified: it may be the constant's own."""
        if len(self.copies) == 1 and self.key == Packing.of(self.copies[0].source).key:
            return np.ascontiguousarray(self.copies[0].source.array())
        packed = np.empty(self.shape, self.data_type)
        self.fill(packed)
        return packed

    def fill(self, packed: Array) -> None:
        """Write every element of a C-contiguous array of the packing's size and type."""
        packed = packed.reshape(-1)
        if not self.mix:
            _make_copies(self.copies, packed)
            return
        matrix = np.array(self.mix, np.float32)
        columns = self.size // len(matrix)
        terms = np.empty(matrix.shape[1] * columns, np.float32)
        _make_copies(self.copies, terms)
        piece = math.gcd(columns, _MIXED_AT_ONCE)
        source, result = (
            array.reshape(-1, columns // piece, piece).swapaxes(0, 1) for array in (terms, packed)
        )
        with np.errstate(all="ignore"):
            np.matmul(matrix, source, out=result)


def _make_copies(copies: tuple[Copy, ...], packed: Array) -> None:
    if sum(copy.source.size for copy in copies) < packed.size:
        packed.fill(0)
    target = Buffer(packed.dtype.name, packed.size)
    buffer, data = None, packed
    for source, strides, offset, scale in copies:
        if source.buffer is not buffer:  # reading a folded constant computes it, so do that once
            buffer = source.buffer
            data = View.of(buffer, (buffer.size,)).array()
        destination, source = coalesce([View(target, source.shape, strides, offset), source])
        to, values = destination.over(packed), source.over(data)
        if scale == 1:
            _copy_in_blocks(to, values)
        else:
            with np.errstate(all="ignore"):
                np.multiply(values, np.float32(scale), out=to)


def _copy_in_blocks(to: Array, values: Array) -> None:
    """`to[...] = values`, a few rows of the source at a time, so that they stay in the cache."""
    if to.ndim > 1 and to.strides[-1] == values.strides[-1] == to.itemsize:
        row = f"V{to.shape[-1] * to.itemsize}"  # NumPy moves a short row fastest as one element
        to, values = to.view(row), values.view(row)
    axis = int(np.argmax(np.abs(values.strides)))
    step = max(_CACHED_BYTES * to.shape[axis] // to.nbytes, 64)
    for first in range(0, to.shape[axis], step):
        block = (*[slice(None)] * axis, slice(first, first + step))
        to[block] = values[block]
