"""Gathers and scatters. A map first brings the indices into range, so kernels need not check."""

import math

from nnapi._compiler.expression import Expression, apply, cast, clamp, load, select
from nnapi._compiler.lowering.emitter import Operands, Result, Rule, StepEmitter, along
from nnapi._compiler.program import Gather, Scatter, ScatterReduce
from nnapi._compiler.view import View


def _in_range(indices: View, size: int) -> Expression:
    if indices.data_type == "uint32":
        return cast(apply("min", load(indices), size - 1), "int32")
    clamped = cast(clamp(load(indices), -size, size - 1), "int32")
    return select(apply("lt", clamped, 0), clamped + size, clamped)


def _positions(emitter: StepEmitter, indices: View, size: int) -> View:
    """Once for all the nodes that use these indices, as each layer of a model may."""
    if (indices, size) not in emitter.positions:
        emitter.positions[indices, size] = emitter.map(_in_range(indices, size))
    return emitter.positions[indices, size]


def _for_whole_slices(emitter: StepEmitter, table: View, positions: View) -> View:
    outer, _, inner = table.shape
    row = emitter.reshape(positions, [positions.size])
    return along(row, 1, 3).broadcast((outer, positions.size, inner))


def _gather(emitter: StepEmitter, table: View, indices: View) -> View:
    output = View.new(table.data_type, indices.shape)
    return emitter.emit(Gather, output, table=table, indices=indices)


def gather_along(emitter: StepEmitter, view: View, axis: int, positions: View) -> View:
    """The slices at int32 positions that are in range, flattened into the axis."""
    grouped = emitter.group(view, [axis])
    indices = _for_whole_slices(emitter, grouped.view, positions)
    return grouped.restore(_gather(emitter, grouped.view, indices), positions.size)


def _gather_slices(emitter: StepEmitter, operands: Operands) -> Result:
    view, axis = operands["input"], emitter.options["axis"]
    positions = _positions(emitter, operands["indices"], view.shape[axis])
    return gather_along(emitter, view, axis, positions)


def _by_element(emitter: StepEmitter, operands: Operands) -> tuple[View, View]:
    """The table and indices of gather_elements and scatter_elements."""
    view, axis = operands["input"], emitter.options["axis"]
    outer, inner = math.prod(view.shape[:axis]), math.prod(view.shape[axis + 1 :])
    positions = _positions(emitter, operands["indices"], view.shape[axis])
    return (
        emitter.dense(view, (outer, view.shape[axis], inner)),
        emitter.dense(positions, (outer, positions.shape[axis], inner)),
    )


def _by_coordinates(emitter: StepEmitter, operands: Operands) -> tuple[View, View]:
    """The table and indices of gather_nd and scatter_nd."""
    view, coordinates = operands["input"], operands["indices"]
    indexed = view.shape[: coordinates.shape[-1]]
    rows: View | None = None
    for axis, size in enumerate(indexed):
        position = _in_range(coordinates.select(coordinates.rank - 1, axis), size)
        rows = emitter.map(position if rows is None else load(rows) * size + position)
    assert rows is not None
    table = emitter.dense(view, (1, math.prod(indexed), view.size // math.prod(indexed)))
    return table, _for_whole_slices(emitter, table, rows)


def _scatter(emitter: StepEmitter, operands: Operands, base: View, indices: View) -> View:
    updates = operands["updates"]
    if updates.data_type != base.data_type:  # one of two float16 tensors is held in float32
        updates = emitter.map(load(updates), base.data_type)
    updates = emitter.dense(updates, indices.shape)
    output = View.new(base.data_type, base.shape)
    return emitter.emit(Scatter, output, base=base, indices=indices, updates=updates)


def _scatter_reduce(emitter: StepEmitter, operands: Operands) -> Result:
    base = emitter.dense(operands["input"])
    return emitter.emit(
        ScatterReduce,
        View.new(base.data_type, base.shape),
        op=emitter.options["reduction"],
        base=base,
        indices=_positions(emitter, operands["indices"], base.shape[0]),
        updates=emitter.dense(operands["updates"]),
    )


RULES: dict[str, Rule] = {
    "scatter_reduce": _scatter_reduce,
    "gather": _gather_slices,
    "gather_elements": lambda emitter, given: _gather(emitter, *_by_element(emitter, given)),
    "gather_nd": lambda emitter, given: _gather(emitter, *_by_coordinates(emitter, given)),
    "scatter_elements": lambda emitter, given: _scatter(
        emitter, given, *_by_element(emitter, given)
    ),
    "scatter_nd": lambda emitter, given: _scatter(emitter, given, *_by_coordinates(emitter, given)),
}
