"""Inputs that grow along one axis from run to run, as a key-value cache does.

`concat(past, new)` would move all of the past. Here the graph takes the past with room for the new
rows, and scatters those into it, which a backend can do in place. The room holds zeros.
"""

from collections.abc import Sequence

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Value
from nnapi._graph.operators.movement import with_size
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.operand import Operand, own
from nnapi._onnx.padding.call import agreed, masked, valid_part, varying_axes, whole
from nnapi._onnx.sizes import capacities, same_shape

WITH_ROOM = "nnapi:room after "  # and the name of the input
NEW_ROWS, NEW_POSITIONS = "nnapi:new rows", "nnapi:new positions"  # see `new_rows`


def has_room(b: Emitter, past: MLOperand, new: MLOperand, axis: int) -> bool:
    """Whether `grown` can serve. It does once for each of the emitter's `caches`."""
    if past not in b.caches or varying_axes(past, range(len(past.shape))) != (axis,):
        return False
    lengths = past.shape[axis], new.shape[axis]
    fits = capacities([sum(lengths)]) == (sum(capacities(lengths)),)
    return fits and WITH_ROOM + b.caches[past] not in b.recorder.inputs


def next_rows(b: Emitter, start: int, count: int, axis: int, rank: int) -> MLOperand:
    """The positions after a past of that length, for the new rows and for their padding too."""
    [padded] = capacities([count])
    return b.table(along(axis, rank, padded), "int32", _counting, start, padded)


def _counting(start: int, count: int) -> Array:
    return np.arange(start, start + count)


def grown(
    b: Emitter, past: MLOperand, new: MLOperand, axis: int, rows: MLOperand | None = None
) -> MLOperand:
    """The past, made longer by the new rows. They follow it, unless distinct `rows` are given."""
    start, count = past.shape[axis], new.shape[axis]
    shape = tuple(agreed(with_size(past.shape, axis, 1), with_size(new.shape, axis, 1)))
    new = valid_part(b, whole(b, new), with_size(shape, axis, count))
    updates = whole(b, masked(b, new, [axis], 0))
    rows = rows or next_rows(b, start, count, axis, len(shape))
    shape, name = with_size(shape, axis, start + count), b.caches[past]
    room = b.input(WITH_ROOM + name, capacities(shape), past.data_type)
    indices = b.once(_expanded, rows, updates.shape)
    value = own(b.scatter_elements(room, indices, updates, axis=axis)).value
    b.zero_padded[value], b.grown_from[value] = (axis, start + count), (name, indices, updates)
    return Operand(b, value, shape)


def is_grown(b: Emitter, x: Operand) -> bool:
    """Whether it is all that `grown` gave, and so has only zeros as its padding."""
    if x.value not in b.grown_from:
        return False
    axis, length = b.zero_padded[x.value]
    return same_shape(x.shape, with_size(x.value.shape, axis, length))


def new_rows(b: Emitter, caches: Sequence[Value]) -> dict[str, MLOperand]:
    """What `grown` wrote into these caches, stacked, and where. Nothing unless they grew alike."""
    _, (indices, *others), updates = zip(*(b.grown_from[it] for it in caches), strict=True)
    forms = {(it.shape, it.data_type, b.zero_padded[it][0]) for it in caches}
    if len(forms) > 1 or any(it is not indices for it in others):
        return {}
    [(shape, _, axis)] = forms
    sizes = [size if at <= axis else 1 for at, size in enumerate(indices.shape)]
    return {
        NEW_ROWS: b.concat(updates, 0),
        NEW_POSITIONS: b.slice(indices, [0] * len(shape), sizes),
    }


def _expanded(b: Emitter, rows: MLOperand, shape: Shape) -> MLOperand:
    return b.expand(rows, shape)
