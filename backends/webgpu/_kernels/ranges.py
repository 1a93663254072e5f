"""Dynamic quantization, as a rule with no dispatch of its own.

The kernel that writes a tensor finds its range as it goes, and an integer product works out the
scale and the zero point from that range. See range.wgsl and quantization.wgsl.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nnapi._compiler.expression import apply, clamp, literal, load, select
from nnapi._compiler.program import FitRange, Map, Product, Program, Step
from nnapi._compiler.view import Buffer, View
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._kernels.dispatch import Dispatch, is_quads, workgroups_for
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS, MAX_BINDINGS, Limits
from nnapi.backends.webgpu._shaders import shader

_QUADS = 8  # that an invocation of find_range.wgsl reads
# Those that store with `store_quad`, and nothing but their result.
_CAN_FIND_RANGE = (
    "attention",
    "attention_few",
    "attention_merge",
    "matmul",
    "matmul_matrices",
    "matvec",
    "normalize",
)


class RangeBuffer(Buffer):
    """Pairs of float32: how far a tensor reaches below zero, and how far above."""

    __slots__ = ()


def with_ranges(program: Program) -> Program:
    """In place of each `FitRange`. Its result is still made if any step but a product reads it."""
    fits = [step for step in program.steps if isinstance(step, FitRange)]
    if not fits:
        return program
    # A product may read one range and find the next, and cannot bind one buffer in both ways.
    buffers = [RangeBuffer("float32", 2 * len(fits[turn::2])) for turn in range(min(len(fits), 2))]
    ranges = {
        fit.output.buffer: View(buffers[number % 2], (2,), (1,), number // 2 * 2)
        for number, fit in enumerate(fits)
    }
    steps = [_reading(ranges, step) for step in program.steps]
    needed = {view.buffer for step in steps for view in step.inputs} | {*program.outputs.values()}
    result: list[Step] = [
        Map(output=View.of(it, [it.size]), expression=literal(0, "float32"), nodes=fits[0].nodes)
        for it in buffers
    ]
    for step in steps:
        if not isinstance(step, FitRange):
            result.append(step)
            continue
        found = ranges[step.output.buffer]
        result.append(_find_range(step, found))
        if step.output.buffer in needed:
            result += _scale_and_zero_point(step, found)
    return replace(program, steps=tuple(result))


def fuse_ranges(dispatches: Sequence[Dispatch], limits: Limits) -> tuple[Dispatch, ...]:
    """Leaves the finding of each range to the one dispatch that writes the tensor, if it can."""
    if limits.workgroup_bytes < 2 * DEFAULT_LIMITS.workgroup_bytes:
        return tuple(dispatches)  # some kernels then have no workgroup memory to spare
    writers: defaultdict[Buffer, list[int]] = defaultdict(list)
    result: list[Dispatch] = []
    for dispatch in dispatches:
        if dispatch.shader.name == "find_range" and dispatch.inputs[0].is_whole:
            positions = writers[dispatch.inputs[0].buffer]
            if len(positions) == 1 and (both := _also_finding(result[positions[0]], dispatch)):
                result[positions[0]] = both
                continue
        writers[dispatch.output.buffer].append(len(result))
        result.append(dispatch)
    return tuple(result)


def _also_finding(writer: Dispatch, finder: Dispatch) -> Dispatch | None:
    own = writer.shader
    free = set(range(MAX_BINDINGS)) - {binding.number for binding in own.bindings}
    is_bound = any(view.buffer is finder.output.buffer for view in writer.inputs)
    if own.name not in _CAN_FIND_RANGE or "range" in writer.reads or is_bound or not free:
        return None
    return replace(
        writer,
        shader=shader(own.name, **own.variant, range_binding=min(free)),
        reads={**writer.reads, "range": finder.output},
        nodes=(*writer.nodes, *finder.nodes),
    )


def _reading(ranges: dict[Buffer, View], step: Step) -> Step:
    if not (isinstance(step, Product) and step.quantization):
        return step
    parameters = ranges.get(step.quantization.parameters.buffer, step.quantization.parameters)
    return replace(step, quantization=step.quantization._replace(parameters=parameters))


def _find_range(step: FitRange, found: View) -> Dispatch:
    return Dispatch(
        shader=shader("find_range", wide=is_quads(step.input), quads=_QUADS),
        output=found,
        reads={"input": step.input, "range": found},
        parameters={"size": step.input.size},
        workgroups=workgroups_for(ceil_div(step.input.size, 4 * _QUADS)),
        nodes=step.nodes,
    )


def _scale_and_zero_point(step: FitRange, found: View) -> Iterator[Map]:
    below, above = (load(found.slice(0, side, 1)) for side in (0, 1))
    spacing = (below + above) / 255
    scale = select(apply("eq", spacing, 0), 1, spacing)
    zero_point = apply("round_even", clamp(below / scale, 0, 255))
    for place, value in enumerate((scale, zero_point)):
        yield Map(output=step.output.slice(0, place, 1), expression=value, nodes=step.nodes)
