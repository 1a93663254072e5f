"""Attention, with a kernel for many queries and one for few."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from nnapi._compiler.program import Attention, Step
from nnapi._compiler.view import View
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._kernels.dispatch import Dispatch, is_quads, workgroups_for
from nnapi.backends.webgpu._limits import MAX_LOOP, WORKGROUP_SIZE, Limits, padded
from nnapi.backends.webgpu._shaders import Parameters, shader

_MANY_QUERIES = 16
_PART_WIDTH = 64  # of a query and of a sum of values, that one invocation's registers hold
_ENOUGH_WORKGROUPS = 512  # to fill a large GPU
_ENOUGH_QUERIES = 1 << 15
_UNSPLIT_KEYS = 2 * WORKGROUP_SIZE  # which take no longer than a dispatch to merge splits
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


def attention(step: Attention, limits: Limits) -> Iterator[Step]:
    batches, heads, query_count, _ = step.queries.shape
    shape = choose_sharing(step)
    rounds = step.keys.shape[2] // (shape.keys * shape.slices)
    if query_count < _MANY_QUERIES or rounds > 4 * MAX_LOOP:
        yield from _for_few_queries(step, limits)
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
    yield _dispatch("attention_few", step, written, rows * splits, parameters, is_split=splits > 1)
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
            wide_mask=name == "attention" and is_quads(mask),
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
