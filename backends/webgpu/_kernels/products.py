"""Matrix products and convolutions."""

import math
from collections.abc import Iterator
from dataclasses import replace

from nnapi._compiler.program import Conv, Epilogue, MatMul, Step
from nnapi._compiler.view import View
from nnapi._rounding import ceil_div
from nnapi.backends.webgpu._kernels import tiles
from nnapi.backends.webgpu._kernels.constants import PackedBuffer, stacked
from nnapi.backends.webgpu._kernels.dispatch import (
    Dispatch,
    is_quads,
    starts_quads,
    window_parameters,
    workgroups_for,
)
from nnapi.backends.webgpu._limits import MAX_LOOP, Limits, padded
from nnapi.backends.webgpu._shaders import Parameters, shader


class _Result:
    """What epilogue.wgsl needs. The epilogue's views have the output's four axes."""

    def __init__(self, output: View, epilogue: Epilogue) -> None:
        bias, residual = epilogue.bias, epilogue.residual
        self.output = output
        self.reads = {"bias": bias, "residual": residual}
        self.variant = {
            "wide_output": is_quads(output, bias, residual),
            "gelu": epilogue.activation == "gelu",
        }
        is_clamped = epilogue.activation == "clamp"
        self.parameters: Parameters = {
            "batches": output.shape[:2],
            "rows": output.shape[2],
            "columns": output.shape[3],
            "output_strides": output.strides,
            "bias_strides": bias.strides if bias else (),
            "residual_strides": residual.strides if residual else (),
            "bounds": epilogue.bounds if is_clamped else (-math.inf, math.inf),
            "scale": epilogue.scale,
            "has_bias": bias is not None,
            "has_residual": residual is not None,
        }


def matmul(step: MatMul, limits: Limits) -> Iterator[Step]:
    bias = step.epilogue.bias
    epilogue = replace(step.epilogue, bias=bias and bias.broadcast(step.output.shape))
    yield from _product(
        step.a,
        step.b,
        _Result(step.output, epilogue),
        limits,
        variant={"convolves": False, "wide_a": is_quads(step.a)},
        parameters={"a_strides": step.a.strides},
    )


def conv(step: Conv, limits: Limits) -> Iterator[Step]:
    height, width, group_channels, channels = step.filter.shape
    geometry = window_parameters(step, (height, width))
    is_depthwise = step.groups == channels == step.input.shape[3] and channels > 1
    if is_depthwise and not step.transposed and height * width <= MAX_LOOP:
        result = _conv_result(step, 1)
        yield Dispatch(
            shader=shader("depthwise", **result.variant),
            output=step.output,
            reads={**result.reads, "input": step.input, "weights": step.filter},
            parameters={**result.parameters, **geometry},
            workgroups=workgroups_for(step.output.size // channels * ceil_div(channels, 4)),
            operations=step.flops,
        )
        return
    is_wide = group_channels % 4 == 0 and is_quads(step.input)
    yield from _product(
        step.input,
        step.filter.by_group(step.groups),
        _conv_result(step, step.groups),
        limits,
        variant={"convolves": True, "transposed": step.transposed, "wide_a": is_wide},
        parameters={**geometry, "group_channels": group_channels},
    )


def _conv_result(step: Conv, groups: int) -> _Result:
    bias, residual = step.epilogue.bias, step.epilogue.residual
    epilogue = replace(
        step.epilogue,
        bias=bias and bias.by_group(groups),
        residual=residual and residual.by_group(groups),
    )
    return _Result(step.output.by_group(groups), epilogue)


def _product(
    a: View,
    b: View,
    result: _Result,
    limits: Limits,
    *,
    variant: dict[str, bool],
    parameters: Parameters,
) -> Iterator[Dispatch]:
    """One dispatch, or with the inner dimension split, two."""
    b = _packed(b, limits)
    *batches, rows, columns = result.output.shape
    product = tiles.Product(math.prod(batches), rows, columns, inner=b.shape[2])
    parameters = {**parameters, "b_strides": b.strides, "inner": product.inner}
    variant = {**variant, "wide_b": starts_quads(b)}
    if product.wastes_tiles:
        yield Dispatch(
            shader=shader("matmul_direct", **variant, **result.variant),
            output=result.output,
            reads={**result.reads, "a": a, "b": b},
            parameters={**result.parameters, **parameters},
            workgroups=workgroups_for(product.quads),
            operations=2 * math.prod(product),
        )
        return

    tiling = tiles.choose_tiling(product, limits)
    tile, grid = tiling.tile, tiling.grid(product)
    splits = grid[3]
    target, written, split_stride = result, result.output, 0
    if splits > 1:
        written = View.new("float32", (splits, *batches, rows, padded(columns, 4)))
        target, split_stride = _Result(written.select(0, 0), Epilogue()), written.strides[0]
    yield Dispatch(
        shader=shader("matmul", tile=tile, **variant, **target.variant),
        output=written,
        reads={**target.reads, "a": a, "b": b},
        parameters={
            **target.parameters,
            **parameters,
            "grid": grid,
            "inner_per_split": tiling.inner_per_split,
            "split_stride": split_stride,
        },
        workgroups=math.prod(grid),
        detail=f"{tile}, {splits} splits" if splits > 1 else str(tile),
        operations=2 * math.prod(product),
    )
    if splits > 1:
        yield Dispatch(
            shader=shader("matmul_finish", **result.variant),
            output=result.output,
            reads={**result.reads, "partials": written},
            parameters={**result.parameters, "quads": product.quads, "splits": splits},
            workgroups=workgroups_for(product.quads),
        )


def _packed(b: View, limits: Limits) -> View:
    """Constant weights as rows of whole quads, however they were laid out."""
    is_as_wanted = starts_quads(b) and b.size >= b.buffer.size
    if not b.is_constant or is_as_wanted or isinstance(b.buffer, PackedBuffer):
        return b
    rows = stacked([b.distinct_batches()], padded(b.shape[3], 4)).select(0, 0)
    return rows.broadcast(b.shape) if rows.buffer.nbytes <= limits.binding_bytes else b
