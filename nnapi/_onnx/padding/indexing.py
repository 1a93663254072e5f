"""Rules for gathers and scatters. WebNN clamps whatever indices lie in the padding."""

from collections.abc import Sequence

from nnapi._api.operand import MLOperand
from nnapi._graph.operators.movement import with_size
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.padding.call import PaddedCall, Rule, agreed, masked, valid_part, whole
from nnapi._onnx.sizes import capacities, varies


def from_start(b: Emitter, indices: MLOperand, *sizes: int) -> MLOperand:
    """Indices that may count from the end, as ones that do not. Sizes go with their last axis."""
    size = b.constant(sizes if sizes[1:] else sizes[0], indices.data_type)
    return b.where(b.lesser(indices, b.constant(0, indices.data_type)), indices + size, indices)


def _into_padded(b: Emitter, indices: MLOperand, *sizes: int) -> MLOperand:
    return from_start(b, indices, *sizes) if varies(*sizes) else indices


def _gather(call: PaddedCall) -> list[MLOperand]:
    shape, axis = call.first.shape, call.options["axis"]
    indices = _into_padded(call.b, call.operands["indices"], shape[axis])
    return call.record([*shape[:axis], *indices.shape, *shape[axis + 1 :]], indices=indices)


def _gather_nd(call: PaddedCall) -> list[MLOperand]:
    shape, (*points, depth) = call.first.shape, call.operands["indices"].shape
    indices = _into_padded(call.b, call.fitted("indices", [*points, int(depth)]), *shape[:depth])
    return call.record([*points, *shape[depth:]], indices=indices)


def _by_elements(call: PaddedCall) -> tuple[MLOperand, MLOperand]:
    """The input and the indices, padded alike off the axis."""
    axis, names = call.options["axis"], ("input", "indices")
    shapes = [call.operands[name].shape for name in names]
    common = tuple(agreed(*(with_size(it, axis, 1) for it in shapes)))
    x, indices = (
        call.fitted(name, with_size(common, axis, shape[axis]))
        for name, shape in zip(names, shapes, strict=True)
    )
    return x, indices


def _gather_elements(call: PaddedCall) -> list[MLOperand]:
    x, indices = _by_elements(call)
    indices = _into_padded(call.b, indices, x.shape[call.options["axis"]])
    return call.record(indices.shape, input=x, indices=indices)


def _scatter_elements(call: PaddedCall) -> list[MLOperand]:
    (x, indices), axis = _by_elements(call), call.options["axis"]
    return _scatter(call, x, indices, indices.shape, [axis], [axis])


def _scatter_nd(call: PaddedCall) -> list[MLOperand]:
    x, (*points, depth) = call.first, call.operands["indices"].shape
    indices = call.fitted("indices", [*points, int(depth)])
    return _scatter(call, x, indices, [*points, *x.shape[depth:]], range(depth), range(len(points)))


def _scatter_reduce(call: PaddedCall) -> list[MLOperand]:
    x, rows = call.first, call.operands["indices"]
    return _scatter(call, x, rows, [*rows.shape, x.shape[1]], [0], [0])


def _scatter(
    call: PaddedCall,
    x: MLOperand,
    indices: MLOperand,
    updates_shape: Sequence[int],
    indexed_axes: Sequence[int],
    point_axes: Sequence[int],
) -> list[MLOperand]:
    """Updates in the padding are sent to a spare position past the end of the first axis."""
    b, shape, first = call.b, x.shape, indexed_axes[0]
    agreed(updates_shape, call.operands["updates"].shape)
    indices = from_start(b, indices, *(shape[axis] for axis in indexed_axes))
    if varies(*(indices.shape[axis] for axis in point_axes)):
        spare = capacities(shape)[first]
        x = valid_part(b, whole(b, x), with_size(shape, first, spare + 1))
        indices = masked(b, indices, point_axes, (spare, *[0] * len(indexed_axes[1:])))
    updates = call.fitted("updates", updates_shape)
    return call.record(shape, input=x, indices=indices, updates=updates)


RULES: dict[str, Rule] = {
    "gather": _gather,
    "gather_elements": _gather_elements,
    "gather_nd": _gather_nd,
    "scatter_elements": _scatter_elements,
    "scatter_nd": _scatter_nd,
    "scatter_reduce": _scatter_reduce,
}
