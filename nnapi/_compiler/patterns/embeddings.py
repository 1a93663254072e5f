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
    chosen = _ChosenRows(flow, positions, size)
    if chosen.of_buffer(step.table.buffer, _DEEPEST) is None:
        return False
    *helpers, last = chosen.steps
    output = View.of(step.output.buffer, last.output.shape)
    return flow.replace(step, replace(last, output=output), helpers)


class _ChosenRows:
    """Makes the steps that compute just some rows of buffers that each have `size` rows."""

    def __init__(self, flow: Dataflow, positions: View, size: int) -> None:
        self._flow, self._positions, self._size = flow, positions, size
        self._made: dict[Buffer, Buffer] = {}
        self.steps: list[Step] = []

    def of_buffer(self, buffer: Buffer, depth: int) -> Buffer | None:
        if buffer not in self._made:
            step = self._gather(buffer) if buffer.constant else self._map(buffer, depth)
            if step is None:
                return None
            self.steps.append(step)
            self._made[buffer] = step.output.buffer
        return self._made[buffer]

    def _gather(self, buffer: Buffer) -> Gather:
        positions, inner = self._positions, buffer.size // self._size
        shape = (1, positions.size, inner)
        return Gather(
            output=View.new(buffer.data_type, shape),
            table=View.of(buffer, (1, self._size, inner)),
            indices=positions._replace(shape=shape, strides=(0, *positions.strides, 0)),
        )

    def _map(self, buffer: Buffer, depth: int) -> Map | None:
        step = self._flow.producer(View.of(buffer, [buffer.size]))
        if not isinstance(step, Map) or not step.output.is_whole or not depth:
            return None
        shape, moved = _with_rows_first(step.output.shape, self._size), {}
        for view in step.inputs:
            by_row = view.reshape(shape)
            if not by_row or not (chosen := self._of_view(by_row, depth - 1)):
                return None
            moved[view] = chosen
        output = View.new(buffer.data_type, (self._positions.size, *shape[1:]))
        return Map(output=output, expression=step.expression.with_views(moved.__getitem__))

    def _of_view(self, view: View, depth: int) -> View | None:
        """Its first axis is the rows, which must be all alike, or be those of its buffer."""
        chosen, stride = (
            view._replace(shape=(self._positions.size, *view.shape[1:])),
            view.strides[0],
        )
        if not stride:
            return chosen
        if stride * self._size != view.buffer.size or view.select(0, 0).span.stop > stride:
            return None
        buffer = self.of_buffer(view.buffer, depth)
        return chosen._replace(buffer=buffer) if buffer else None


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
