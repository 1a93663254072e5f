"""NumPy's basic indexing, as WebNN's slice, reverse and reshape."""

from numbers import Integral
from types import EllipsisType
from typing import NamedTuple, TypeAlias

from nnapi._graph.data_types import Shape

_Item: TypeAlias = int | slice | EllipsisType | None
Index: TypeAlias = _Item | tuple[_Item, ...]


class Selection(NamedTuple):
    """The arguments of the three operators, in the order in which they apply."""

    starts: list[int]
    sizes: list[int]
    strides: list[int]
    reversed_axes: list[int]
    shape: Shape


def select(shape: Shape, index: Index) -> Selection:
    """What `array[index]` picks from an array of this shape."""
    picked: list[range] = []  # the positions along each axis of the array
    new_shape = []
    for item in _expanded(index, len(shape)):
        if item is None:
            new_shape.append(1)
            continue
        picked.append(_positions(item, len(picked), shape[len(picked)]))
        if isinstance(item, slice):
            new_shape.append(len(picked[-1]))
    return Selection(
        starts=[min(it[0], it[-1]) for it in picked],
        sizes=[abs(it[-1] - it[0]) + 1 for it in picked],
        strides=[abs(it.step) for it in picked],
        reversed_axes=[axis for axis, it in enumerate(picked) if it.step < 0],
        shape=tuple(new_shape),
    )


def _expanded(index: Index, rank: int) -> list[int | slice | None]:
    """The items, with a whole slice for each axis that `...` stands for or that is left out."""
    items = index if isinstance(index, tuple) else (index,)
    for item in items:
        if isinstance(item, bool) or not isinstance(item, Integral | slice | EllipsisType | None):
            raise TypeError(
                f"an operand takes integers, slices, None and ... as indices, not "
                f"{type(item).__name__}; use builder.gather() for indices in a tensor, "
                "and builder.where() for a mask"
            )
    if items.count(...) > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    stated = [item for item in items if item is not ...]
    if (count := len(stated) - stated.count(None)) > rank:
        raise IndexError(f"too many indices: {count} for an operand of rank {rank}")
    gap = items.index(...) if ... in items else len(items)
    return [*stated[:gap], *[slice(None)] * (rank - count), *stated[gap:]]


def _positions(item: int | slice, axis: int, size: int) -> range:
    if isinstance(item, slice):
        positions = range(size)[item]
        if not positions:
            raise TypeError(
                f"{item} selects nothing from axis {axis}, of size {size}, "
                "and WebNN has no empty tensors"
            )
    elif -size <= item < size:
        positions = range(size)[item:][:1]
    else:
        raise IndexError(f"index {item} is out of bounds for axis {axis} with size {size}")
    # A lone position needs no step, and the one given may be too large for a stride.
    return positions if len(positions) > 1 else range(positions[0], positions[0] + 1)
