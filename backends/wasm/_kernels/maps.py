"""Maps and strided copies, for map.c."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnapi._compiler.expression import compute_type
from nnapi._compiler.program import Map
from nnapi._compiler.view import View, coalesce
from nnapi._graph.data_types import ITEM_SIZES, Shape
from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Encoded, Job

_HARD = re.compile("pow|exp|log|sin|cos|tan|erf|sigmoid|gelu")  # and expm1, log1p and tanh


class _Operand(NamedTuple):
    data: View | list[_abi.Field]
    strides: Shape
    data_type: str


class _Operation(NamedTuple):
    name: str
    slots: tuple[int, ...]
    data_type: str  # of the result


def encode_map(step: Map) -> Encoded:
    if step.is_copy:
        return "copy", [copy_job(step.output, step.inputs[0])]
    inputs = [_operand(view) for view in step.inputs]
    for instruction in step.instructions:
        if instruction.op == "literal":
            words = np.array([instruction.value], instruction.data_type).view(np.uint32).tolist()
            inputs.append(_Operand(words, (0,) * step.output.rank, instruction.data_type))
    input_types = [operand.data_type for operand in inputs]
    operations = _operations(step, input_types)
    if not operations:
        return "fill", [_Tiling(step.output, inputs, _tuning.MAP_TILE_ELEMENTS).copy_job()]

    slot_types = input_types + [operation.data_type for operation in operations]
    sizes = [ITEM_SIZES[data_type] for data_type in slot_types]
    elements = min(_tuning.MAP_TILE_ELEMENTS, _tuning.MAP_TILE_BYTES // sum(sizes) // 16 * 16 or 16)
    assert elements * sum(sizes) <= _abi.MAP_SCRATCH_BYTES
    offsets = [elements * sum(sizes[:slot]) for slot in range(len(sizes))]
    instructions: list[_abi.Field] = [
        _abi.Instruction(operation=name, slots=(*slots, 0, 0)[:3], scratch_offset=offset)
        for (name, slots, _), offset in zip(operations, offsets[len(inputs) :], strict=True)
    ]
    tiling = _Tiling(step.output, inputs, elements)
    hard = sum(1 for operation in operations if _HARD.match(operation.name))
    each = len(sizes) * _tuning.SIMPLE_ELEMENT + hard * _tuning.HARD_ELEMENT
    arguments = tiling.arguments(offsets, instructions)
    return "map", [Job("map", arguments, tiling.tiles, tiling.nanoseconds(each))]


def copy_job(to: View, source: View) -> Job:
    """Copy between strided views of one shape, whose last axis is the destination's densest."""
    to, source = coalesce([to, source])
    return _Tiling(to, [_operand(source)], _tuning.MAP_TILE_ELEMENTS).copy_job()


def _operand(view: View) -> _Operand:
    return _Operand(view, view.strides, view.data_type)


def _operations(step: Map, input_types: Sequence[str]) -> list[_Operation]:
    """The step's instructions over slots: the views, the literals, then each operation's result."""
    operations: list[_Operation] = []
    types = list(input_types)

    def emit(name: str, slots: tuple[int, ...], data_type: str) -> int:
        operations.append(_Operation(name, slots, data_type))
        types.append(data_type)
        return len(types) - 1

    def convert(slot: int, data_type: str) -> int:
        if types[slot] == data_type:
            return slot
        return emit(f"{types[slot]}_to_{data_type}", (slot,), data_type)

    def narrow(slot: int, data_type: str) -> int:
        return convert(convert(slot, compute_type(data_type)), data_type)

    literals = iter(range(len(step.inputs), len(input_types)))
    results: list[int] = []
    for op, data_type, arguments, value in step.instructions:
        slots = tuple([results[argument] for argument in arguments])
        if op == "literal":
            result = next(literals)
        elif op == "load":
            result = convert(value, data_type)
        elif op == "cast":
            result = convert(slots[0], data_type)
        elif op == "quantize":
            result = emit(f"quantize_{value}", slots, data_type)
        elif op == "narrow":
            result = convert(narrow(slots[0], value), data_type)
        else:
            result = emit(f"{op}_{types[slots[-1]]}", slots, data_type)
        results.append(result)
    narrow(results[-1], step.output.data_type)
    return operations


class _Tiling:
    """Tiles of up to `elements`, whose columns are the last axis and whose rows are one other."""

    def __init__(self, output: View, inputs: Sequence[_Operand], elements: int) -> None:
        self._output, self._inputs = output, inputs
        shape = (1, *output.shape)  # there is always an axis for the rows
        columns, others = shape[-1], range(len(shape) - 1)
        dense_across = [
            axis
            for operand in inputs
            if abs(operand.strides[-1]) > 1
            for axis, stride in enumerate(operand.strides[:-1], 1)
            if stride == 1
        ]
        if dense_across:  # a transpose: read along the rows, write along the columns
            row_axis = dense_across[0]
            tile_columns = elements // min(shape[row_axis], _tuning.TRANSPOSED_TILE_ROWS, elements)
        else:
            fills_tile = shape[-2] * columns >= elements // 8
            row_axis = others[-1] if fills_tile else max(others, key=shape.__getitem__)
            tile_columns = elements
        tile_columns = _tile_side(columns, tile_columns)
        self._tile = _tile_side(shape[row_axis], elements // tile_columns), tile_columns
        self._sides = shape[row_axis], columns
        outer = [axis for axis in others if axis != row_axis and shape[axis] > 1]
        self._axes = [*outer, row_axis, len(shape) - 1]
        self._extents = [1] * len(outer) + list(self._tile)
        self._grid = [ceil_div(shape[a], n) for a, n in zip(self._axes, self._extents, strict=True)]
        self.tiles = math.prod(self._grid)

    def nanoseconds(self, each: float) -> float:
        return self._output.size * each + self.tiles * _tuning.ITEM_OVERHEAD

    def copy_job(self) -> Job:
        arguments = self.arguments([0], [])
        return Job("copy", arguments, self.tiles, self.nanoseconds(_tuning.SIMPLE_ELEMENT))

    def arguments(self, scratch_offsets: Sequence[int], instructions: list[_abi.Field]) -> _abi.Map:
        return _abi.Map(
            axis_count=len(self._grid),
            grid=[*self._grid],
            rows=self._sides[0],
            columns=self._sides[1],
            tile_rows=self._tile[0],
            tile_columns=self._tile[1],
            output=self._encode(_operand(self._output), 0),
            input_count=len(self._inputs),
            inputs=[*map(self._encode, self._inputs, scratch_offsets)],
            instruction_count=len(instructions),
            instructions=instructions,
        )

    def _encode(self, operand: _Operand, scratch_offset: int) -> _abi.Operand:
        item_size = ITEM_SIZES[operand.data_type]
        padded = (0, *operand.strides)
        strides = [padded[axis] * item_size for axis in self._axes]
        return _abi.Operand(
            first_tile=_abi.Plane(operand.data, row_stride=strides[-2], column_stride=strides[-1]),
            steps=[stride * extent for stride, extent in zip(strides, self._extents, strict=True)],
            item_size=item_size,
            scratch_offset=scratch_offset,
            is_uniform=not any(strides),
        )


def _tile_side(size: int, most: int) -> int:
    """All of `size` if that fits, or else whole vectors."""
    return size if size <= most else most // 4 * 4 or most
