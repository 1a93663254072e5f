"""Maps, gathers and scatters: kernels that walk strided views, an invocation to a position."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from nnapi._compiler.expression import Instruction, literal, load
from nnapi._compiler.program import Gather, Map, Scatter, ScatterReduce, Step
from nnapi._compiler.view import View, coalesce
from nnapi._graph.data_types import ITEM_SIZES
from nnapi.backends.webgpu._kernels.dispatch import Dispatch, is_quads, workgroups_for
from nnapi.backends.webgpu._kernels.splitting import GatherPart
from nnapi.backends.webgpu._limits import BINDING_ALIGNMENT, Limits
from nnapi.backends.webgpu._shaders import Parameters, shader

# Anything smaller takes no measurable time, so it is not worth a second pipeline.
_MIN_WIDE_SIZE = 1024


def words_of(number: float, data_type: str) -> list[int]:
    """The bits of a number of a compute type, as a shader's `decode_TYPE` takes them."""
    return list(np.array([number], data_type).view(np.uint32).tolist())


def literals_apart(step: Map) -> tuple[tuple[Instruction, ...], tuple[int, ...], list[int]]:
    """The instructions without their numbers, the places of those, and four words for each."""
    literals = {i: part for i, part in enumerate(step.instructions) if part.op == "literal"}
    instructions = [
        part._replace(value=None) if part.op == "literal" else part for part in step.instructions
    ]
    vectors = [[*words_of(part.value, part.data_type), 0, 0, 0] for part in literals.values()]
    return tuple(instructions), tuple(literals), [word for it in vectors for word in it[:4]]


def map_elements(step: Map, limits: Limits) -> Iterator[Step]:
    output, inputs = step.output, step.inputs
    is_wide = output.size >= _MIN_WIDE_SIZE and _item_size(output) < 8 and is_quads(output)
    type_of = _bits_type if step.is_copy else lambda view: view.data_type
    instructions, literals, words = literals_apart(step)
    if step.is_copy:
        instructions = (Instruction("load", "", (), 0),)
    parameters = dict(_walk([output, *inputs], is_wide))
    if literals:
        parameters["literals"] = words
    yield Dispatch(
        shader=shader(
            "map",
            wide=is_wide,
            output_type=type_of(output),
            inputs=tuple(
                (type_of(view), is_wide and _item_size(view) == 4 and is_quads(view))
                for view in inputs
            ),
            instructions=instructions,
            literals=literals,
        ),
        output=output,
        reads={f"input{number}": view for number, view in enumerate(inputs)},
        parameters=parameters,
        workgroups=workgroups_for(output.size // (4 if is_wide else 1)),
        detail="copy" if step.is_copy else "",
        converts=_only_converts(step),
    )


def _only_converts(step: Map) -> bool:
    views = (step.output, *step.inputs)
    return (
        sorted(view.data_type for view in views) == ["float16", "float32"]
        and all(view.is_whole for view in views)
        and all(part.op in ("load", "narrow") for part in step.instructions)
    )


def gather(step: Gather, limits: Limits) -> Iterator[Step]:
    output, table, indices = step.output, step.table, step.indices
    is_wide = _item_size(output) < 8 and indices.strides[2] == 0 and is_quads(output, table)
    yield Dispatch(
        shader=shader("gather", type=_bits_type(output), wide=is_wide),
        output=output,
        reads={"table": table, "indices": indices},
        parameters={
            **_walk([output, at_first_row(table, output), indices], is_wide),
            "first_row": step.first_row if isinstance(step, GatherPart) else 0,
            "rows": table.shape[1],
            "row_stride": table.strides[1],
        },
        workgroups=workgroups_for(output.size // (4 if is_wide else 1)),
    )


def scatter(step: Scatter, limits: Limits) -> Iterator[Step]:
    output, indices, updates = step.output, step.indices, step.updates
    if indices.strides[2] == 0:  # whole rows move, so one claim a row will do
        indices = indices.slice(2, 0, 1)
    claims = View.new("uint32", (*output.shape[:2], indices.shape[2]))
    row_numbers = indices._replace(strides=(0, 1, 0))
    yield Map(output=View.of(claims.buffer, [claims.size]), expression=literal(0, "uint32"))
    yield Dispatch(
        shader=shader("scatter_claim"),
        output=claims,
        reads={"indices": indices},
        parameters={
            **_walk([at_first_row(claims, indices), indices, row_numbers]),
            "rows": claims.shape[1],
            "row_stride": claims.strides[1],
        },
        workgroups=workgroups_for(indices.size),
    )
    views = [output, step.base, claims.broadcast(output.shape), at_first_row(updates, output)]
    yield Dispatch(
        shader=shader("scatter", type=_bits_type(output)),
        output=output,
        reads={"base": step.base, "claims": claims, "updates": updates},
        parameters={**_walk(views), "row_stride": updates.strides[1]},
        workgroups=workgroups_for(output.size),
    )


def scatter_reduce(step: ScatterReduce, limits: Limits) -> Iterator[Step]:
    output, (count, inner) = step.output, step.updates.shape
    flat_output, flat_base = coalesce([output, step.base])
    yield Map(output=flat_output, expression=load(flat_base))
    most = max(
        (limits.binding_bytes - 2 * BINDING_ALIGNMENT) // (4 * inner), 1
    )  # rows in a binding
    for first_row, first in product(range(0, output.shape[0], most), range(0, count, most)):
        rows = output.slice(0, first_row, min(most, output.shape[0] - first_row))
        indices, updates = (
            view.slice(0, first, min(most, count - first)) for view in (step.indices, step.updates)
        )
        yield Dispatch(
            shader=shader("scatter_reduce", type=output.data_type, operation=step.op),
            output=rows,
            reads={"indices": indices, "updates": updates},
            parameters={
                "count": updates.size,
                "inner": inner,
                "first_row": first_row,
                "rows": rows.shape[0],
            },
            workgroups=workgroups_for(updates.size),
            detail=step.op,
        )


def axes_of(views: Sequence[View]) -> list[list[int]]:
    """Eight words for each, innermost first: its size, and its stride in each view."""
    unused = [0] * (7 - len(views))
    return [
        [size, *(view.strides[axis] for view in views), *unused]
        for axis, size in reversed(list(enumerate(views[0].shape)))
    ]


def _walk(views: Sequence[View], is_wide: bool = False) -> Parameters:
    """The parameters of strided.wgsl, for views of one shape in the order of their bindings."""
    views = coalesce(views)
    axes = axes_of(views)
    lane_strides = axes[0]
    if is_wide:
        axes[0] = [lane_strides[0] // 4, *(4 * stride for stride in lane_strides[1:])]
    return {
        "count": views[0].size // (4 if is_wide else 1),
        "rank": len(axes),
        "lane_strides": lane_strides,
        "axes": [word for axis in axes for word in axis],
    }


def at_first_row(table: View, like: View) -> View:
    return table.slice(1, 0, 1).broadcast(like.shape)


def _item_size(view: View) -> int:
    return ITEM_SIZES[view.data_type]


def _bits_type(view: View) -> str:
    """Elements that are only moved share a pipeline with all others of their size."""
    return f"uint{8 * _item_size(view)}"
