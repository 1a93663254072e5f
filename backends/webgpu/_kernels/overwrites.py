"""Writes into a stream's caches, which take on the maps around them to save dispatches.

A write computes its updates itself. Neighbouring writes share a dispatch, with one small map too:
in a decoder, the two rotary embeddings and both caches' new rows. So do neighbouring small maps
into the program's outputs, such as those that also give the host each layer's new rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, TypeGuard

from nnapi._compiler.expression import Instruction, load
from nnapi._compiler.program import MAX_MAP_INPUTS, MAX_MAP_RANK, Map, Overwrite, Program, Step
from nnapi._compiler.view import Buffer, View, coalesce, reindex
from nnapi.backends.webgpu._kernels.dispatch import Dispatch, are_small, workgroups_for
from nnapi.backends.webgpu._kernels.strided import at_first_row, axes_of, literals_apart
from nnapi.backends.webgpu._limits import MAX_BINDINGS, Limits
from nnapi.backends.webgpu._shaders import shader

_MOST_JOINED = 1 << 14  # elements of a map; a larger one is better off with its own wide kernel


@dataclass(frozen=True, eq=False, kw_only=True)
class PlacedMap(Map):
    """Each element goes that many rows past its place in `output`."""

    rows: View
    row_stride: int

    @property
    def inputs(self) -> tuple[View, ...]:
        return (*super().inputs, self.rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class Overwrites(Step):
    """Its output is the first map's. The others write the program's outputs, which need no slot."""

    maps: tuple[Map, ...]


class _Form(NamedTuple):
    """A map, for overwrite.wgsl."""

    output: int  # among the buffers that the dispatch writes
    inputs: tuple[int, ...]  # among those that it reads
    input_types: tuple[str, ...]  # of those that the expression loads
    instructions: tuple[Instruction, ...]
    literals: tuple[int, ...]
    is_placed: bool


def with_placed_maps(program: Program, limits: Limits) -> Program:
    """In place of each `Overwrite`, and of the map that makes its updates if nothing else reads.

    A copy of the updates into an output is no obstacle: it computes them again.
    """
    if not any(isinstance(step, Overwrite) for step in program.steps):
        return program
    outputs = set(program.outputs.values())
    readers: defaultdict[Buffer, list[Step]] = defaultdict(list)
    for step in program.steps:
        for view in step.inputs:
            readers[view.buffer].append(step)
    makers = {
        step.output.buffer: step
        for step in program.steps
        if isinstance(step, Map) and step.output.is_whole and step.output.buffer not in outputs
        if len(step.inputs) < MAX_MAP_INPUTS and _binds_whole(step, limits)
    }
    replaced: dict[Step, Step | None] = {}
    for step in program.steps:
        if not isinstance(step, Overwrite):
            continue
        replaced[step] = placed = PlacedMap(
            output=at_first_row(step.output, step.updates),
            expression=load(step.updates),
            rows=step.indices,
            row_stride=step.output.strides[1],
            nodes=step.nodes,
        )
        if maker := makers.get(step.updates.buffer):
            others = [it for it in readers[maker.output.buffer] if it is not step]
            copies = [it for it in others if _is_copy(it) and it.output.buffer in outputs]
            fused: dict[Step, Step | None] = {it: _computing(it, maker) for it in copies}
            fused[step] = _computing(placed, maker)
            if len(copies) == len(others) and all(fused.values()):
                replaced |= fused | {maker: None}
    steps = [kept for step in program.steps if (kept := replaced.get(step, step))]
    return replace(program, steps=tuple(steps))


def _is_copy(step: Step) -> TypeGuard[Map]:
    is_load = isinstance(step, Map) and step.expression.op == "load"
    return is_load and step.inputs[0].data_type == step.output.data_type


def _computing(copy: Map, maker: Map) -> Map | None:
    """Over the copy's indices or, if a reshape forbids that, over the maker's."""
    updates, *rows = copy.inputs
    copy = replace(copy, nodes=(*maker.nodes, *copy.nodes))
    if (moved := reindex(maker.inputs, maker.output, updates)) is not None:
        return replace(copy, expression=maker.expression.with_views(moved.__getitem__))
    if not (moved := reindex([copy.output, *rows], updates, maker.output)):
        return None
    if isinstance(copy, PlacedMap):
        copy = replace(copy, rows=moved[copy.rows])
    return replace(copy, output=moved[copy.output], expression=maker.expression)


def join_overwrites(program: Program, limits: Limits) -> Program:
    """Each placed map, and each small map into an output, joins the step before it if it can."""
    if not any(isinstance(step, PlacedMap) for step in program.steps):
        return program
    outputs = set(program.outputs.values())
    steps: list[Step] = []
    for step in program.steps:
        own = (step,) if isinstance(step, PlacedMap) else _joinable(step, limits)
        before = _joinable(steps[-1], limits) if steps and step.output.buffer in outputs else ()
        if before and own and _can_share(before + own):
            steps[-1] = _joined(before + own)
        else:
            steps.append(_joined(own) if isinstance(step, PlacedMap) else step)
    return replace(program, steps=tuple(steps))


def _joined(maps: tuple[Map, ...]) -> Overwrites:
    nodes = tuple([node for it in maps for node in it.nodes])
    return Overwrites(output=maps[0].output, maps=maps, nodes=nodes)


def overwrites(step: Overwrites, limits: Limits) -> Iterator[Step]:
    written, buffers = _buffers_written(step.maps), _buffers_read(step.maps)
    forms, workgroups = [], 0
    words: dict[str, list[int]] = {"maps": [], "starts": [], "axes": [], "literals": []}
    rank = 0
    for each in step.maps:
        views = coalesce([each.output, *each.inputs])
        rank += views[0].rank
        stride = each.row_stride if isinstance(each, PlacedMap) else 0
        instructions, places, literals = literals_apart(each)
        words["maps"] += [workgroups, each.output.size, rank, stride]
        words["starts"] += [0, *(view.offset for view in views), *[0] * (7 - len(views))]
        words["axes"] += [word for axis in axes_of(views) for word in axis]
        words["literals"] += literals
        workgroups += workgroups_for(each.output.size)
        forms.append(
            _Form(
                written.index(each.output.buffer),
                tuple([buffers.index(view.buffer) for view in each.inputs]),
                tuple([view.data_type for view in each.inputs[: -1 if stride else None]]),
                instructions,
                places,
                bool(stride),
            )
        )
    output, *others = map(_whole, written)
    reads = {f"output{number}": view for number, view in enumerate(others, 2)}
    reads |= {f"input{number}": _whole(buffer) for number, buffer in enumerate(buffers)}
    output_types, types = (tuple([it.data_type for it in each]) for each in (written, buffers))
    yield Dispatch(
        shader=shader(
            "overwrite",
            maps=tuple(forms),
            output_types=output_types,
            buffer_types=types,
            has_small_indices=are_small(*(each.output.size for each in step.maps)),
        ),
        output=output,
        reads=reads,
        parameters={name: values for name, values in words.items() if values},
        workgroups=workgroups,
    )


def _joinable(step: Step, limits: Limits) -> tuple[Map, ...]:
    if isinstance(step, Overwrites):
        return step.maps
    if isinstance(step, Map) and step.output.size <= _MOST_JOINED and _binds_whole(step, limits):
        return (step,)
    return ()


def _can_share(maps: Sequence[Map]) -> bool:
    written, read = _buffers_written(maps), _buffers_read(maps)
    return (
        set(written).isdisjoint(read)
        and len(written) + len(read) < MAX_BINDINGS
        and sum(max(each.output.rank, 1) for each in maps) <= MAX_MAP_RANK
        and all(_are_apart(*pair) for pair in combinations(maps, 2))
    )


def _are_apart(first: Map, second: Map) -> bool:
    if first.output.buffer is not second.output.buffer:
        return True
    is_placed = isinstance(first, PlacedMap) or isinstance(second, PlacedMap)
    return not is_placed and first.output.span.stop <= second.output.span.start


def _buffers_written(maps: Sequence[Map]) -> list[Buffer]:
    return list(dict.fromkeys(each.output.buffer for each in maps))


def _buffers_read(maps: Sequence[Map]) -> list[Buffer]:
    return list(dict.fromkeys(view.buffer for each in maps for view in each.inputs))


def _binds_whole(step: Map, limits: Limits) -> bool:
    return all(limits.can_bind(_whole(view.buffer)) for view in (step.output, *step.inputs))


def _whole(buffer: Buffer) -> View:
    return View.of(buffer, [buffer.size])
