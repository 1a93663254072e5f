"""Rows gathered from a table that is computed from narrow constants."""

import math
from dataclasses import replace

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import load
from nnapi._compiler.patterns.operands import whole
from nnapi._compiler.patterns.weights import narrow_weights
from nnapi._compiler.program import Gather, Lookup, Map, Step, Weights
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import Buffer, View

_DEEPEST = 8  # maps between a table and its constants; 2-bit codes have five


def lookup(flow: Dataflow, step: Gather) -> bool:
    """`table[indices, :]`, where the table is quantized, or a constant that a product reads."""
    positions = _row_positions(step)
    if positions is None or step.table.data_type not in ("float32", "float16"):
        return False
    _, size, inner = step.table.shape
    columns = View(step.table.buffer, (1, 1, inner, size), (0, 0, 1, inner))
    table: Weights | None = narrow_weights(flow, columns)
    if not isinstance(table, Quantized):
        is_tied = not all(isinstance(reader, Gather) for reader in flow.readers(columns))
        table = (table or columns) if is_tied and (table or columns.is_constant) else None
    if table is None:
        return False
    helpers: list[Step] = []
    indices = whole(positions, helpers, "int32")
    output = View.of(step.output.buffer, step.output.shape[1:])
    if output.data_type == "float32":
        return flow.replace(step, Lookup(output=output, table=table, indices=indices), helpers)
    rows = Lookup(output=View.new("float32", output.shape), table=table, indices=indices)
    return flow.replace(step, Map(output=output, expression=load(rows.output)), [*helpers, rows])


def gather_first(flow: Dataflow, step: Gather) -> bool:
    """`f(constants)[indices, :] = f(constants[indices, :])`, for maps too wide to fold."""
    positions, size = _row_positions(step), step.table.shape[1]
    if positions is None or step.table.is_constant or positions.size >= size:
        return False
    steps: list[Step] = []
    gathered: dict[Buffer, Buffer | None] = {}

    def rows_of(buffer: Buffer, depth: int) -> Buffer | None:
        """The chosen rows of a buffer that has `size` of them."""
        inner = buffer.size // size
        table, output = View.of(buffer, (1, size, inner)), (1, positions.size, inner)
        producer = flow.producer(table)
        made: Step | None = None
        if buffer.constant:
            indices = positions._replace(shape=output, strides=(0, *positions.strides, 0))
            made = Gather(output=View.new(buffer.data_type, output), table=table, indices=indices)
        elif isinstance(producer, Map) and producer.output.is_whole and depth < _DEEPEST:
            shape = _with_rows_first(producer.output.shape, size)
            moved = {view: chosen(view.reshape(shape), depth + 1) for view in producer.inputs}
            if found := {view: new for view, new in moved.items() if new and all(moved.values())}:
                made = Map(
                    output=View.new(buffer.data_type, (positions.size, *shape[1:])),
                    expression=producer.expression.with_views(found.__getitem__),
                )
        steps.extend([made] if made else [])
        return made and made.output.buffer

    def chosen(view: View | None, depth: int) -> View | None:
        """A view whose first axis is the rows, over the chosen ones only."""
        if view is None:
            return None
        buffer: Buffer | None = view.buffer
        if stride := view.strides[0]:
            if stride * size != view.buffer.size or view.select(0, 0).span.stop > stride:
                return None
            if view.buffer not in gathered:
                gathered[view.buffer] = rows_of(view.buffer, depth)
            buffer = gathered[view.buffer]
        return buffer and view._replace(buffer=buffer, shape=(positions.size, *view.shape[1:]))

    if rows_of(step.table.buffer, 0) is None:
        return False
    *helpers, last = steps
    output = View.of(step.output.buffer, last.output.shape)
    return flow.replace(step, replace(last, output=output), helpers)


def _row_positions(step: Gather) -> View | None:
    """The `[count]` indices, if each picks a whole row of one table."""
    if step.table.shape[0] > 1 or step.indices.normalised().strides[2]:
        return None
    return step.indices.select(2, 0).select(0, 0)


def _with_rows_first(shape: tuple[int, ...], rows: int) -> tuple[int, ...]:
    """The shape with its leading axes, or the first part of one, merged into that many rows."""
    rest, left = [], rows
    for size in shape:
        taken = math.gcd(size, left)
        rest.append(size // taken)
        left //= taken
    return (rows, *rest)
