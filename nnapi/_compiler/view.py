"""Buffers, and strided views that make transposes, slices and broadcasts free."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnapi._graph.constant import Constant
from nnapi._graph.data_types import ITEM_SIZES, Array, Shape


@dataclass(eq=False, slots=True)
class Buffer:
    """A flat run of elements. Each is written once a run, before any step reads the buffer."""

    data_type: str
    size: int
    constant: Constant | None = None  # reads as `size` elements, in any shape
    is_half: bool = False  # a float16 tensor held in float32, which a backend may round to float16

    @property
    def nbytes(self) -> int:
        return self.size * ITEM_SIZES[self.data_type]


def dense_strides(shape: Sequence[int]) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def inverse_permutation(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class View(NamedTuple):
    """Element `i` is `buffer[offset + dot(i, strides)]`.

    Strides count elements and may be zero or negative. That of an axis of size 1 means nothing.
    """

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def of(buffer: Buffer, shape: Sequence[int]) -> "View":
        return View(buffer, tuple(shape), dense_strides(shape))

    @staticmethod
    def new(data_type: str, shape: Sequence[int]) -> "View":
        return View.of(Buffer(data_type, math.prod(shape)), shape)

    @staticmethod
    def in_order(data_type: str, shape: Sequence[int], order: Sequence[int]) -> "View":
        """A new buffer whose axes lie in memory in that order, outermost first."""
        stored = View.new(data_type, [shape[axis] for axis in order])
        return stored.permute(inverse_permutation(order))

    @staticmethod
    def holding(array: Array) -> "View":
        return View.of(Buffer(array.dtype.name, array.size, Constant.of(array)), array.shape)

    @staticmethod
    def of_numbers(numbers: Sequence[float]) -> "View":
        """A float32 constant whose key is its contents."""
        array = np.array(numbers, np.float32)
        constant = Constant(("numbers", array.tobytes()), lambda: array)
        return View.of(Buffer("float32", array.size, constant), array.shape)

    @property
    def data_type(self) -> str:
        return self.buffer.data_type

    @property
    def is_constant(self) -> bool:
        return self.buffer.constant is not None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements lie one after another in row-major order, from `offset`."""
        expected = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if size > 1 and stride != expected:
                return False
            expected *= size
        return True

    @property
    def is_whole(self) -> bool:
        """Whether the view is its entire buffer, in row-major order."""
        return self.size == self.buffer.size and self.is_dense

    @property
    def is_broadcast(self) -> bool:
        return any(n > 1 and not s for n, s in zip(self.shape, self.strides, strict=True))

    @property
    def span(self) -> range:
        """From the lowest element of the buffer that the view touches to the highest."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        first = self.offset + sum(reach for reach in reaches if reach < 0)
        return range(first, first + sum(map(abs, reaches)) + 1)

    def memory_order(self) -> list[int]:
        """The axes from outermost in memory to innermost; those of size 1 keep their place."""
        moving = [axis for axis, size in enumerate(self.shape) if size > 1]
        ranked = iter(sorted(moving, key=lambda axis: -abs(self.strides[axis])))
        return [next(ranked) if size > 1 else axis for axis, size in enumerate(self.shape)]

    def permute(self, order: Sequence[int]) -> "View":
        shape = tuple([self.shape[axis] for axis in order])
        return View(self.buffer, shape, tuple([self.strides[axis] for axis in order]), self.offset)

    def broadcast(self, shape: Shape) -> "View":
        if shape == self.shape:
            return self
        kept = [s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, shape, (0,) * (len(shape) - self.rank) + tuple(kept), self.offset)

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis] = count
        strides[axis] *= step if count > 1 else 1
        offset = self.offset + start * self.strides[axis]
        return View(self.buffer, tuple(shape), tuple(strides), offset)

    def select(self, axis: int, index: int) -> "View":
        """One position along an axis, without that axis."""
        return self.slice(axis, index, 1).permute([a for a in range(self.rank) if a != axis])

    def normalised(self) -> "View":
        """With a stride of 0 for each axis of size 1, so that equal views compare equal."""
        if 1 not in self.shape:
            return self
        strides = [stride * (n > 1) for n, stride in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, self.shape, tuple(strides), self.offset)

    def by_rows(self) -> "View | None":
        """The view with a last stride of 1 and none that is negative, if it can have those."""
        view = self.normalised()
        if min(view.strides) < 0 or (view.shape[-1] > 1 and view.strides[-1] != 1):
            return None
        return view._replace(strides=(*view.strides[:-1], 1))

    def by_group(self, groups: int) -> "View":
        """From dense `[..., channels]` to `[1, groups, rows, channels of a group]`."""
        channels = self.shape[-1]
        shape = (1, groups, self.size // channels, channels // groups)
        return self._replace(shape=shape, strides=(0, channels // groups, channels, 1))

    def distinct_batches(self) -> "View":
        """A matmul's operand, with each batch axis along which it only repeats cut to size 1."""
        batches = [self.shape[axis] if self.strides[axis] else 1 for axis in (0, 1)]
        return self._replace(shape=(*batches, *self.shape[2:]))

    def reshape(self, shape: Sequence[int]) -> "View | None":
        """The same elements in row-major order under a new shape, if strides can express it."""
        if shape == self.shape:
            return self
        (runs,) = coalesce([self])
        pending = list(zip(runs.shape, runs.strides, strict=True))
        left, stride = 1, 1
        strides = []
        for size in reversed(shape):
            if size > 1 and left == 1:
                left, stride = pending.pop()
            if left % size:
                return None
            strides.append(stride)
            left //= size
            stride *= size
        return View(self.buffer, tuple(shape), tuple(reversed(strides)), self.offset)

    def array(self) -> Array:
        """The elements of a view of a constant, not copied."""
        assert self.buffer.constant is not None
        return self.over(self.buffer.constant.read())

    def over(self, contents: Array) -> Array:
        """The view's elements within a C-contiguous array that stands for its buffer."""
        flat = contents.reshape(-1)
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat, self.offset * flat.itemsize, strides)

    @property
    def constant_key(self) -> tuple[object, ...]:
        """Equal for views of constants that hold the same data, across graphs too."""
        assert self.buffer.constant is not None
        return (self.buffer.constant.key, self.shape, self.strides, self.offset)


def coalesce(views: Sequence[View]) -> list[View]:
    """Views of one shape, with as few axes as still describe them all, and at least one."""
    shape: list[int] = []
    columns: list[list[int]] = []
    for axis, size in enumerate(views[0].shape):
        if size == 1:
            continue
        column = [view.strides[axis] for view in views]
        if shape and columns[-1] == [stride * size for stride in column]:
            shape[-1] *= size
            columns[-1] = column
        else:
            shape.append(size)
            columns.append(column)
    if not shape:
        return [View(view.buffer, (1,), (1,), view.offset) for view in views]
    return [
        View(view.buffer, tuple(shape), strides, view.offset)
        for view, strides in zip(views, zip(*columns, strict=True), strict=True)
    ]


def covers_once(view: View) -> bool:
    """Whether the view has each element of its buffer exactly once."""
    return view.permute(view.memory_order()).is_whole


def reindex(views: Sequence[View], source: View, target: View) -> dict[View, View] | None:
    """Views that are indexed like `source`, re-expressed to be indexed like `target`.

    Those two are of one buffer, which `source` covers once. None if strides cannot express it.
    """
    target = target.normalised()
    if target == source.normalised():
        return {view: view.normalised() for view in views}
    order = source.memory_order()
    dense, moved = source.permute(order), {}
    if not dense.is_whole or min(target.strides, default=0) < 0:
        return None
    for view in views:
        runs, along = coalesce([dense, view.permute(order)])
        # Where the target starts along each run, and how far each of its axes moves along it.
        offset, strides = along.offset, [0] * target.rank
        for size, unit, stride in zip(runs.shape, runs.strides, along.strides, strict=True):
            reach = target.offset // unit % size
            offset += reach * stride
            for axis, distance in enumerate(target.strides):
                if move := distance // unit % size:
                    reach += (target.shape[axis] - 1) * move
                    strides[axis] += move * stride
            if reach >= size:
                return None
        moved[view] = View(view.buffer, target.shape, tuple(strides), offset)
    return moved
