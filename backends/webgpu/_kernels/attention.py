"""Scaled dot-product attention as one kernel."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from nnapi._compiler.program import Step
from nnapi._compiler.view import View
from nnapi._rounding import ceil_div
from nnapi.backends.webgpu._kernels.dispatch import Dispatch, is_quads
from nnapi.backends.webgpu._limits import MAX_LOOP, Limits
from nnapi.backends.webgpu._shaders import shader

_QUERIES = 32  # that one workgroup takes
_MAX_WIDTH = 64  # an invocation holds a query and a sum of values in registers


@dataclass(frozen=True, eq=False, kw_only=True)
class Attention(Step):
    """`softmax(queries @ keys.T * scale + mask) @ values`. Every view is strided."""

    queries: View  # [b0, b1, query count, width]
    keys: View  # [b0, b1, key count, width]
    values: View  # likewise
    mask: View | None  # [b0, b1, query count, key count], with a last stride of 1
    scale: float
    zeroes_nan: bool  # whether a row of the softmax that is NaN counts as zeros

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.queries, self.keys, self.values, *([self.mask] if self.mask else []))

    @property
    def flops(self) -> int:
        return 4 * self.output.size * self.keys.shape[2]

    def suits_kernel(self, limits: Limits) -> bool:
        *_, query_count, width = self.queries.shape
        return (
            self.values.shape[3] == width <= _MAX_WIDTH
            and query_count >= _QUERIES // 2
            and self.keys.shape[2] <= 16 * MAX_LOOP
            and is_quads(self.queries, self.keys, self.values, self.output)
            and all(map(limits.can_bind, (self.output, *self.inputs)))
        )


def attention(step: Attention, limits: Limits) -> Iterator[Step]:
    *batches, query_count, width = step.queries.shape
    yield Dispatch(
        shader=shader(
            "attention",
            quads=width // 4,
            queries=_QUERIES,
            wide_mask=is_quads(step.mask),
            zeroes_nan=step.zeroes_nan,
        ),
        output=step.output,
        reads={
            "queries": step.queries,
            "keys": step.keys,
            "values": step.values,
            "mask": step.mask,
        },
        parameters={
            "batches": batches,
            "query_count": query_count,
            "key_count": step.keys.shape[2],
            "output_strides": step.output.strides,
            "query_strides": step.queries.strides,
            "key_strides": step.keys.strides,
            "value_strides": step.values.strides,
            "mask_strides": step.mask.strides if step.mask else (),
            "scale": step.scale,
            "has_mask": step.mask is not None,
        },
        workgroups=math.prod(batches) * ceil_div(query_count, _QUERIES),
        operations=step.flops,
    )
