"""Attention, with a kernel for many queries and one for few."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from nnapi._compiler.program import Attention, Step
from nnapi._compiler.view import View
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._kernels.dispatch import Dispatch, are_small, is_quads, workgroups_for
from nnapi.backends.webgpu._kernels.matrices import MAX_INVOCATIONS, shape_for
from nnapi.backends.webgpu._limits import MAX_LOOP, WORKGROUP_SIZE, Limits, MatrixShape, padded
from nnapi.backends.webgpu._shaders import Parameters, shader

_MANY_QUERIES = 16
_PART_WIDTH = 64  # of a query and of a sum of values, that one invocation's registers hold
_ENOUGH_WORKGROUPS = 512  # to fill a large GPU
_ENOUGH_QUERIES = 1 << 15
_FEW_INVOCATIONS = 256
_UNSPLIT_KEYS = 512  # which take no longer than a dispatch to merge splits
_MOST_KEYS_PER_SPLIT = 1 << 16


class Sharing(NamedTuple):
    """How invocations share a query. See attention.wgsl."""

    slices: int
    parts: int
    keys: int

    @property
    def queries(self) -> int:
        return WORKGROUP_SIZE // self.slices // self.parts


def choose_sharing(step: Attention) -> Sharing:
    width = max(step.queries.shape[3], step.values.shape[3])
    if width > _PART_WIDTH:
        return Sharing(1, 2, 8) if width <= 2 * _PART_WIDTH else Sharing(1, 4, 4)
    # Slices cost a merge, and are for when the queries alone would leave the GPU idle.
    queries = step.output.size // step.output.shape[3]
    if width <= _PART_WIDTH // 2 and queries >= _ENOUGH_QUERIES:
        fills_groups = step.output.shape[2] % WORKGROUP_SIZE == 0
        return Sharing(1, 1, 16) if fills_groups else Sharing(2, 1, 8)
    return Sharing(4, 1, 8)


class MatrixBlock(NamedTuple):
    """See attention_matrices.wgsl."""

    subgroups: int
    keys: int

    @staticmethod
    def padded_widths(shape: MatrixShape, width: int, value_width: int) -> tuple[int, int]:
        """To whole matrices, and for the values, to a chunk for each lane that shares a query."""
        columns = max(shape.n, 8 * shape.subgroup_size // shape.m)
        return padded(width, shape.k), padded(value_width, columns)

    def workgroup_bytes(self, shape: MatrixShape, width: int, value_width: int) -> int:
        depth, breadth = self.padded_widths(shape, width, value_width)
        queries = self.subgroups * shape.m
        operands = self.keys * (2 * depth + 2 * breadth + 32)
        weights_and_sums = queries * (2 * self.keys + 4 * max(self.keys, breadth) + 32)
        return max(operands + weights_and_sums, queries * (2 * depth + 16))

    def fits(self, shape: MatrixShape, widths: tuple[int, int], limits: Limits) -> bool:
        return (
            shape.k % 8 == shape.n % 8 == shape.subgroup_size % shape.m == 0
            and self.padded_widths(shape, self.keys, self.keys) == (self.keys, self.keys)
            and self.subgroups * shape.subgroup_size <= MAX_INVOCATIONS
            and self.workgroup_bytes(shape, *widths) <= limits.workgroup_bytes
        )


# The first that fits is taken.
MATRIX_BLOCKS = (MatrixBlock(4, 64), MatrixBlock(4, 32), MatrixBlock(2, 32))
SOFTWARE_BLOCK = MatrixBlock(2, 16)  # Mesa compiles larger ones very slowly


def choose_block(step: Attention, shape: MatrixShape, limits: Limits) -> MatrixBlock | None:
    """The weights are rounded to float16, so the result must be float16 as the operands are."""
    # A result that leaves the graph is not marked as float16, but its nodes are.
    types = {node.outputs[0].data_type for node in step.nodes if node.op == "matmul"}
    gives_halves = step.output.buffer.is_half or types == {"float16"}
    operands = (step.queries, step.keys, step.values)
    widths = step.queries.shape[3], step.values.shape[3]
    if not (gives_halves and all(view.buffer.is_half for view in operands)):
        return None
    blocks = [SOFTWARE_BLOCK] if limits.is_software else MATRIX_BLOCKS
    return next((block for block in blocks if block.fits(shape, widths, limits)), None)


def attention(step: Attention, limits: Limits) -> Iterator[Step]:
    batches, heads, query_count, _ = step.queries.shape
    shape = choose_sharing(step)
    rounds = step.keys.shape[2] // (shape.keys * shape.slices)
    if query_count < _MANY_QUERIES or rounds > 4 * MAX_LOOP:
        yield from _for_few_queries(step, limits)
        return
    if (matrix := shape_for(limits)) and (block := choose_block(step, matrix, limits)):
        workgroups = batches * heads * ceil_div(query_count, block.subgroups * matrix.m)
        name = "attention_matrices"
        yield _dispatch(name, step, step.output, workgroups, {}, shape=matrix, block=block)
        return
    workgroups = batches * heads * ceil_div(query_count, shape.queries)
    yield _dispatch("attention", step, step.output, workgroups, {}, shape=shape)


def _for_few_queries(step: Attention, limits: Limits) -> Iterator[Step]:
    """Many keys are split between workgroups, where the queries alone would leave the GPU idle."""
    *outer, width = step.output.shape
    rows, key_count = step.output.size // width, step.keys.shape[2]
    wanted = 1 if key_count <= _UNSPLIT_KEYS else ceil_div(_ENOUGH_WORKGROUPS, rows)
    keys_per_split = min(padded(ceil_div(key_count, wanted), WORKGROUP_SIZE), _MOST_KEYS_PER_SPLIT)
    splits = ceil_div(key_count, keys_per_split)
    written = step.output
    if splits > 1:
        written = View.new("float32", (*outer, splits * (padded(width, 4) + 4)))
    parameters = {"splits": splits, "keys_per_split": keys_per_split}
    variant = {"is_split": splits > 1, "invocations": _FEW_INVOCATIONS}
    variant["has_small_indices"] = are_small(rows * splits)
    yield _dispatch("attention_few", step, written, rows * splits, parameters, **variant)
    if splits > 1:
        yield Dispatch(
            shader=shader(
                "attention_merge", wide=is_quads(step.output), zeroes_nan=step.zeroes_nan
            ),
            output=step.output,
            reads={"partials": written},
            parameters={**_layout(step.output), "value_width": width, "splits": splits},
            workgroups=workgroups_for(rows * ceil_div(width, 4)),
        )


def _layout(output: View) -> Parameters:
    sizes = dict(zip(("batches", "heads", "query_count"), output.shape, strict=False))
    return {**sizes, "output_strides": output.strides}


def _dispatch(
    name: str,
    step: Attention,
    output: View,
    workgroups: int,
    parameters: Parameters,
    **variant: Hashable,
) -> Dispatch:
    queries, keys, values, mask = step.queries, step.keys, step.values, step.mask
    return Dispatch(
        shader=shader(
            name,
            width=queries.shape[3],
            value_width=values.shape[3],
            wide=is_quads(queries, keys, values, step.output),
            wide_mask=name != "attention_few" and is_quads(mask),
            zeroes_nan=step.zeroes_nan,
            **variant,
        ),
        output=output,
        reads={"queries": queries, "keys": keys, "values": values, "mask": mask},
        parameters={
            **_layout(output),
            **parameters,
            "heads_per_key": queries.shape[1] // keys.shape[1],
            "key_count": keys.shape[2],
            "query_strides": queries.strides,
            "key_strides": keys.strides,
            "value_strides": values.strides,
            "mask_strides": mask.strides if mask else (),
            "scale": step.scale,
            "has_mask": mask is not None,
            "is_causal": step.causal,
        },
        workgroups=workgroups,
        operations=step.flops,
    )
