"""Reductions, scans, pools, softmax and normalization."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from nnapi._compiler.expression import apply, load
from nnapi._compiler.program import Map, Normalize, Pool, Reduce, ReduceKind, Scan, Softmax, Step
from nnapi._compiler.view import View
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import integer_range
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._kernels.dispatch import (
    Dispatch,
    are_small,
    is_quads,
    window_parameters,
    workgroups_for,
)
from nnapi.backends.webgpu._kernels.strided import words_of
from nnapi.backends.webgpu._limits import MAX_LOOP, WORKGROUP_SIZE, Limits
from nnapi.backends.webgpu._shaders import Parameters, shader

_OPERATIONS = {
    "sum": "add",
    "mean": "add",
    "product": "mul",
    "max": "max",
    "min": "min",
    "arg_max": "max",
    "arg_min": "min",
}
_ENOUGH_INVOCATIONS = 1 << 17  # to fill a large GPU
_REDUCE_CHUNK = 64 * WORKGROUP_SIZE
_SCAN_CHUNK = 64
_FEW_ROWS = 512  # whose time is that of one, so each gets as large a team as it can use
_LONGEST_ROW = 1 << 16  # that one team takes alone


class _Teams(NamedTuple):
    """See team.wgsl."""

    tasks: int
    team_size: int
    member_stride: int

    @property
    def parameters(self) -> Parameters:
        return self._asdict()

    @property
    def workgroups(self) -> int:
        return workgroups_for(self.tasks * self.team_size)


def _teams(tasks: int, items: int, *, is_contiguous: bool, least_share: int = 8) -> _Teams:
    """For tasks of so many items each, which are either neighbours in memory or far apart."""
    size = 1
    while size < WORKGROUP_SIZE and items > size * least_share:
        # Tasks with neighbouring items read best a warp at a time, however many there are.
        is_enough = tasks * size >= _ENOUGH_INVOCATIONS and (size >= 32 or not is_contiguous)
        if is_enough and items <= size * MAX_LOOP:
            break
        size *= 2
    return _Teams(tasks, size, 1 if is_contiguous else WORKGROUP_SIZE // size)


def _identity(operation: str, data_type: str) -> list[int]:
    low, high = (-math.inf, math.inf) if data_type == "float32" else integer_range(data_type)
    return words_of({"add": 0, "mul": 1, "max": low, "min": high}[operation], data_type)


def reduce(step: Reduce, limits: Limits) -> Iterator[Step]:
    """A long axis is reduced in chunks, and then the chunks' results are."""
    outer, size, inner = step.input.shape
    gives_position = step.kind.startswith("arg")
    source, candidates, count = step.input, None, size
    while count > _REDUCE_CHUNK:
        count = ceil_div(count, _REDUCE_CHUNK)
        partial = View.new(step.output.data_type, (outer, count, inner))
        yield _reduce_chunks(step.kind, source, candidates, partial, _REDUCE_CHUNK, limits)
        source, candidates = (source, partial) if gives_position else (partial, None)
    divisor = size if step.kind == "mean" else 1
    yield _reduce_chunks(step.kind, source, candidates, step.output, count, limits, divisor)


def _reduce_chunks(
    kind: str,
    source: View,
    candidates: View | None,
    output: View,
    chunk: int,
    limits: Limits,
    divisor: int = 1,
) -> Dispatch:
    _, size, inner = source.shape
    count = (candidates or source).shape[1]
    teams = _teams(output.size, chunk, is_contiguous=inner == 1)
    return Dispatch(
        shader=shader(
            "reduce",
            type=source.data_type,
            operation=_OPERATIONS[kind],
            gives_position=kind.startswith("arg"),
            has_candidates=candidates is not None,
            shuffles=limits.has_subgroups,
        ),
        output=output,
        reads={"input": source, "candidates": candidates},
        parameters={
            **teams.parameters,
            "size": size,
            "inner": inner,
            "chunks": ceil_div(count, chunk),
            "chunk_size": chunk,
            "count": count,
            "identity": _identity(_OPERATIONS[kind], source.data_type),
            "divisor": divisor,
        },
        workgroups=teams.workgroups,
        detail=kind,
    )


def scan(step: Scan, limits: Limits) -> Iterator[Step]:
    """Each chunk starts from the total of those before it, which a shorter scan finds."""
    outer, size, inner = step.input.shape
    chunks = ceil_div(size, _SCAN_CHUNK)
    carries = None
    if chunks > 1:
        totals, carries = (View.new(step.input.data_type, (outer, chunks, inner)) for _ in "ab")
        yield _reduce_chunks("sum", step.input, None, totals, _SCAN_CHUNK, limits)
        yield Scan(input=totals, output=carries, exclusive=True, reversed=step.reversed)
    yield Dispatch(
        shader=shader("scan", type=step.input.data_type),
        output=step.output,
        reads={"input": step.input, "carries": carries},
        parameters={
            "tasks": outer * chunks * inner,
            "size": size,
            "inner": inner,
            "chunks": chunks,
            "chunk_size": _SCAN_CHUNK,
            "exclusive": step.exclusive,
            "reversed": step.reversed,
        },
        workgroups=workgroups_for(outer * chunks * inner),
    )


def pool(step: Pool, limits: Limits) -> Iterator[Step]:
    data_type, taps = step.input.data_type, math.prod(step.window)
    if taps > 4 * MAX_LOOP * WORKGROUP_SIZE:
        raise NotSupportedError(f"a pooling window of {taps:,} elements is too large for webgpu")
    is_wide = data_type == "float32" and is_quads(step.input, step.output)
    tasks = step.output.size // (4 if is_wide else 1)
    teams = _teams(tasks, taps, is_contiguous=False, least_share=9)
    operation = _OPERATIONS[step.kind]
    is_small = are_small(math.prod(step.output.shape[:3]), taps)
    yield Dispatch(
        shader=shader(
            "pool", type=data_type, operation=operation, wide=is_wide, has_small_indices=is_small
        ),
        output=step.output,
        reads={"input": step.input},
        parameters={
            **teams.parameters,
            **window_parameters(step, step.window),
            "is_mean": step.kind == "mean",
            "identity": _identity(operation, data_type),
        },
        workgroups=teams.workgroups,
        detail=step.kind,
    )


def softmax(step: Softmax, limits: Limits) -> Iterator[Step]:
    if step.input.shape[1] <= _LONGEST_ROW:
        yield _along_rows(
            "softmax", step.output, {"input": step.input}, {}, shuffles=limits.has_subgroups
        )
        return
    peak = _row_statistic("max", step.input)
    shifted = load(step.input) - load(_across(peak))
    powers = Map(output=View.new("float32", step.input.shape), expression=apply("exp", shifted))
    total = _row_statistic("sum", powers.output)
    yield from (peak, powers, total)
    yield Map(output=step.output, expression=load(powers.output) / load(_across(total)))


def normalize(step: Normalize, limits: Limits) -> Iterator[Step]:
    shape = step.input.shape
    if shape[1] <= _LONGEST_ROW:
        reads = {"input": step.input, "scale": step.scale, "bias": step.bias}
        present = {"has_scale": step.scale is not None, "has_bias": step.bias is not None}
        parameters = {"epsilon": step.epsilon, **present}
        variant = {"centred": step.centred, "shuffles": limits.has_subgroups}
        yield _along_rows("normalize", step.output, reads, parameters, **variant)
        return
    deviation = load(step.input)
    if step.centred:
        mean = _row_statistic("mean", step.input)
        rough = Map(output=View.new("float32", shape), expression=deviation - load(_across(mean)))
        error = _row_statistic("mean", rough.output)  # of the mean: see normalize.wgsl
        deviation = load(rough.output) - load(_across(error))
        yield from (mean, rough, error)
    squares = Map(output=View.new("float32", shape), expression=deviation * deviation)
    variance = _row_statistic("mean", squares.output)
    result = deviation / apply("sqrt", load(_across(variance)) + step.epsilon)
    if step.scale is not None:
        result *= load(step.scale.broadcast(shape))
    if step.bias is not None:
        result += load(step.bias.broadcast(shape))
    yield from (squares, variance, Map(output=step.output, expression=result))


def _along_rows(
    name: str, output: View, reads: dict[str, View | None], parameters: Parameters, **variant: bool
) -> Dispatch:
    rows, size = output.shape
    least_share = 1 if rows <= _FEW_ROWS else 4
    teams = _teams(rows, ceil_div(size, 4), is_contiguous=True, least_share=least_share)
    return Dispatch(
        shader=shader(name, wide=is_quads(output, *reads.values()), **variant),
        output=output,
        reads=reads,
        parameters={**teams.parameters, **parameters, "size": size},
        workgroups=teams.workgroups,
    )


def _row_statistic(kind: ReduceKind, rows: View) -> Reduce:
    columns = rows._replace(shape=(*rows.shape, 1), strides=(*rows.strides, 1))
    return Reduce(kind=kind, input=columns, output=View.new("float32", (rows.shape[0], 1)))


def _across(statistic: Reduce) -> View:
    """Its result, repeated along the rows that it came from."""
    return statistic.output.broadcast(statistic.input.shape[:2])
