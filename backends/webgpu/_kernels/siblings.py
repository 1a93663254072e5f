"""Merges the products of one input with several constant matrices, such as attention's three.

    x @ A + a, x @ B + b  ->  x @ [A B] + [a b]

The results then lie side by side in each row, so only steps that take strided views may read them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from nnapi._compiler.program import Attention, Map, MatMul, Program, Step, Weights
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import Buffer, View
from nnapi.backends._packing import Copy
from nnapi.backends.webgpu._kernels.constants import packed
from nnapi.backends.webgpu._kernels.weights import format_of, is_narrow, packed_bytes
from nnapi.backends.webgpu._limits import Limits


@dataclass(frozen=True, eq=False, kw_only=True)
class Siblings(MatMul):
    """Its `b` is only the first of the parts."""

    parts: tuple[Weights, ...]
    scales: tuple[float, ...]  # for float32 parts to be multiplied by as they are packed


def merge_siblings(program: Program, limits: Limits) -> Program:
    # The views of each buffer that are read, or None for one that cannot be moved.
    readings: defaultdict[Buffer, list[View | None]] = defaultdict(list)
    for buffer in program.outputs.values():
        readings[buffer].append(None)
    for step in program.steps:
        for view in step.inputs:
            readings[view.buffer].append(view if isinstance(step, Map | Attention) else None)
    families: defaultdict[Hashable, list[MatMul]] = defaultdict(list)
    for step in program.steps:
        if isinstance(step, MatMul) and _may_merge(step, readings[step.output.buffer]):
            families[_family_of(step)].append(step)

    replaced: dict[Step, Step | None] = {}
    moves: dict[Buffer, Callable[[View], View]] = {}
    for family in families.values():
        if len(family) > 1 and (merged := _merged(family, limits)):
            replaced |= dict.fromkeys(family) | {family[0]: merged}
            for step, first in zip(family, _first_columns(family), strict=False):
                columns = range(first, first + step.output.shape[3])
                moves[step.output.buffer] = partial(_moved, merged.output, columns)
    steps = [kept for step in program.steps if (kept := replaced.get(step, step))]
    return replace(program, steps=tuple([_reading_from(moves, step) for step in steps]))


def _may_merge(step: MatMul, readings: Sequence[View | None]) -> bool:
    epilogue, (*batches, _, columns) = step.epilogue, step.output.shape
    return (
        batches == [1, 1]
        and columns % 4 == 0
        and step.output.is_whole
        and (isinstance(step.b, Quantized) or step.b.is_constant)
        and (epilogue.bias is None or epilogue.bias.is_constant)
        and not (epilogue.factors or epilogue.residual or epilogue.gate)
        and all(view and _keeps_to_rows(view, columns) for view in readings)
    )


def _family_of(step: MatMul) -> Hashable:
    """What products must have in common."""
    b, scale = step.b, step.epilogue.scale if is_narrow(step.b) else 1.0
    zero_point = b.zero_points if isinstance(b, Quantized) and len(b.views) == 2 else None
    weights = None if step.quantization else (format_of(b), zero_point)
    epilogue = replace(step.epilogue, scale=scale, bias=None)
    return step.a, step.quantization, weights, epilogue, step.output.data_type


def _merged(family: Sequence[MatMul], limits: Limits) -> Siblings | None:
    """It runs in the place of the first, since they have the same inputs but for constants."""
    first, (*starts, columns) = family[0], _first_columns(family)
    output = View.new(first.output.data_type, (*first.output.shape[:3], columns))
    output.buffer.is_half = all(step.output.buffer.is_half for step in family)
    fits = sum(packed_bytes(step.b) for step in family) <= limits.binding_bytes
    if not (fits and limits.can_bind(output) and limits.can_bind(first.a)):
        return None
    biases = [
        Copy(step.epilogue.bias, (1,), start)
        for step, start in zip(family, starts, strict=True)
        if step.epilogue.bias
    ]
    scale = first.epilogue.scale if is_narrow(first.b) else 1.0
    bias = packed([columns], biases) if biases else None
    return Siblings(
        a=first.a,
        b=first.b,
        parts=tuple([step.b for step in family]),
        scales=() if is_narrow(first.b) else tuple([step.epilogue.scale for step in family]),
        quantization=first.quantization,
        epilogue=replace(first.epilogue, scale=scale, bias=bias),
        output=output,
        nodes=tuple(dict.fromkeys(node for step in family for node in step.nodes)),
    )


def _first_columns(family: Sequence[MatMul]) -> list[int]:
    """Of each, and then the count of them all."""
    return list(accumulate((step.output.shape[3] for step in family), initial=0))


def _keeps_to_rows(view: View, columns: int) -> bool:
    """Whether each axis of a view of `[rows, columns]` goes either down the rows or along one."""
    along = tuple([stride if stride % columns else 0 for stride in view.strides])
    span = view._replace(strides=along, offset=view.offset % columns).span
    return span.start >= 0 and span.stop <= columns


def _moved(merged: View, columns: range, view: View) -> View:
    width, own_width = merged.shape[3], len(columns)
    strides = [each if each % own_width else each // own_width * width for each in view.strides]
    row, column = divmod(view.offset, own_width)
    return View(merged.buffer, view.shape, tuple(strides), row * width + columns[column])


def _reading_from(moves: dict[Buffer, Callable[[View], View]], step: Step) -> Step:
    def move(view: View) -> View:
        return moves[view.buffer](view) if view.buffer in moves else view

    if not any(view.buffer in moves for view in step.inputs):
        return step
    if isinstance(step, Map):
        return replace(step, expression=step.expression.with_views(move))
    assert isinstance(step, Attention)
    queries, keys, values = map(move, (step.queries, step.keys, step.values))
    mask = step.mask and move(step.mask)
    return replace(step, queries=queries, keys=keys, values=values, mask=mask)
