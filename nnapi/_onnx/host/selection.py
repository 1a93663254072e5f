"""Operators that pick some elements by their values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi._graph.data_types import Array


def non_zero(x: Array) -> Array:
    """A scalar has no coordinates, so its result has no rows."""
    if not x.ndim:
        return np.empty((0, int(bool(x))), np.int64)
    return np.array(np.nonzero(x), np.int64)


def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.compress(condition, x, axis)


def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> list[Array]:
    found, firsts, inverse, counts = np.unique(x, True, True, True, axis=axis)
    inverse = inverse.ravel()
    if not sorted:
        order = np.argsort(firsts)
        found, inverse = found.take(order, axis or 0), np.argsort(order)[inverse]
        firsts, counts = firsts[order], counts[order]
    return [found, *(it.astype(np.int64) for it in (firsts, inverse, counts))]


def top_k(
    x: Array,
    count: Array | None = None,
    *,
    axis: int = -1,
    k: int = 0,
    largest: int = 1,
    sorted: int = 1,
) -> list[Array]:
    """Ties go to the lower index, and NaN counts as the largest number."""
    k, size = k if count is None else int(count.item()), x.shape[axis]
    if not 0 <= k <= size:
        raise ValueError(f"k is {k}, for an axis of size {size}")
    rows = np.moveaxis(x, axis, -1)
    if largest:  # the end of a rising sort of the reversed row
        order = size - 1 - _rising(rows[..., ::-1], slice(size - k, size))[..., ::-1]
    else:
        order = _rising(rows, slice(0, k))
    indices = np.moveaxis(order, -1, axis).astype(np.int64)
    return [np.take_along_axis(x, indices, axis), indices]


def _rising(rows: Array, part: slice) -> Array:
    """One end of each row's stable sort. A long row is first cut down to what can reach it."""
    count, size = part.stop - part.start, rows.shape[-1]
    if rows.size != size or not 0 < 4 * count < size:
        return np.argsort(rows, kind="stable")[..., part]
    row, edge = rows.ravel(), part.start or count - 1
    limit = np.partition(row, edge)[edge]
    kept = np.flatnonzero(~(row < limit if part.start else row > limit))
    order = kept[np.argsort(row[kept], kind="stable")]
    return (order[-count:] if part.start else order[:count]).reshape(*rows.shape[:-1], count)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Compress": compress,
    "NonZero": non_zero,
    "TopK": top_k,
    "Unique": unique,
}
