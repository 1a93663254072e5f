"""Matrix products, convolutions, and the lookup that shares a product's weights."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nnapi._compiler.program import Conv, Epilogue, Lookup, MatMul, Product, Step, Weights
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import View
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._kernels import matrices, tiles
from nnapi.backends.webgpu._kernels.dispatch import (
    Dispatch,
    are_small,
    is_quads,
    window_parameters,
    workgroups_for,
)
from nnapi.backends.webgpu._kernels.matrix_inputs import Coding, quantized, with_whole_quads
from nnapi.backends.webgpu._kernels.ranges import RangeBuffer
from nnapi.backends.webgpu._kernels.siblings import Siblings
from nnapi.backends.webgpu._kernels.splitting import LookupPart
from nnapi.backends.webgpu._kernels.weights import Matrix, float_matrix, integer_matrix
from nnapi.backends.webgpu._limits import MAX_LOOP, Limits, padded
from nnapi.backends.webgpu._shaders import Parameters, shader

_MAX_EXACT_TAPS = 256  # products of 8-bit codes, whose sum float32 still holds
_PLAIN_CLAMPS: dict[object, str] = {(-math.inf, math.inf): "none", (0, math.inf): "relu"}


@dataclass(frozen=True)
class _Part:
    """What one of a shader's included files needs."""

    variant: dict[str, Hashable]
    reads: dict[str, View | None]
    parameters: Parameters

    def __or__(self, other: "_Part") -> "_Part":
        parameters = {**self.parameters, **other.parameters}
        return _Part(self.variant | other.variant, self.reads | other.reads, parameters)

    def dispatch(
        self, name: str, output: View, workgroups: int, operations: int = 0, detail: str = ""
    ) -> Dispatch:
        return Dispatch(
            shader=shader(name, **self.variant),
            output=output,
            reads=self.reads,
            parameters=self.parameters,
            workgroups=workgroups,
            operations=operations,
            detail=detail,
        )


def matmul(step: MatMul, limits: Limits) -> Iterator[Step]:
    parts, scales = (step.parts, step.scales) if isinstance(step, Siblings) else ((step.b,), ())
    matrix = _matrix(step, parts, limits, scales=scales)
    epilogue = _with_views(step.epilogue, lambda view: view.broadcast(step.output.shape))
    rows = _Part({"convolves": False}, {}, {"a_strides": step.a.strides})
    yield from _product(
        _input(step, is_quads(step.a)) | rows, matrix, step.output, epilogue, limits
    )


def conv(step: Conv, limits: Limits) -> Iterator[Step]:
    height, width, group_channels, channels = step.filter.shape
    geometry = window_parameters(step, (height, width))
    is_depthwise = (
        step.groups == channels == step.input.shape[3] > 1
        and not step.transposed
        and height * width <= (_MAX_EXACT_TAPS if step.quantization else MAX_LOOP)
    )
    groups = 1 if is_depthwise else step.groups
    weights = step.filter.by_group(groups) if isinstance(step.filter, View) else step.filter
    output = step.output.by_group(groups)
    epilogue = _with_views(step.epilogue, lambda view: view.by_group(groups))
    if is_depthwise:
        operands = _input(step, is_quads(step.input)) | _weights(float_matrix([weights], limits))
        whole = operands | _Part({}, {}, geometry) | _result(output, epilogue)
        workgroups = workgroups_for(output.shape[2] * ceil_div(channels, 4))
        yield whole.dispatch("depthwise", output, workgroups, step.flops)
        return
    matrix = _matrix(step, [weights], limits, groups)
    a = _input(step, group_channels % 4 == 0 and is_quads(step.input))
    if _may_use_matrices(a, matrix, limits) and (wider := with_whole_quads(step, limits)):
        padding, matrix = wider
        yield padding
        group_channels = padding.output.shape[3]
        a |= _Part({"wide_a": True}, {"a": padding.output}, {})
        geometry = {**geometry, "channels": group_channels}
    windows = _Part(
        {"convolves": True, "transposed": step.transposed},
        {},
        {**geometry, "group_channels": group_channels},
    )
    yield from _product(a | windows, matrix, output, epilogue, limits)


def lookup(step: Lookup, limits: Limits) -> Iterator[Step]:
    matrix, (count, inner) = float_matrix([step.table], limits), step.output.shape
    parameters = {
        "count": count,
        "inner": inner,
        "first_column": step.first_column if isinstance(step, LookupPart) else 0,
        "columns": step.table.shape[-1],
    }
    own = _Part({"wide": is_quads(step.output)}, {"indices": step.indices}, parameters)
    workgroups = workgroups_for(count * ceil_div(inner, 4))
    yield (own | _weights(matrix)).dispatch("lookup", step.output, workgroups)


def _with_views(epilogue: Epilogue, change: Callable[[View], View]) -> Epilogue:
    views = {name: it for name, it in vars(epilogue).items() if isinstance(it, View)}
    changed: dict[str, Any] = {name: change(view) for name, view in views.items()}
    return replace(epilogue, **changed)


def _matrix(
    step: Product,
    parts: Sequence[Weights],
    limits: Limits,
    groups: int = 1,
    scales: Sequence[float] = (),
) -> Matrix:
    if step.quantization:
        return integer_matrix([part for part in parts if isinstance(part, Quantized)], groups)
    return float_matrix(parts, limits, groups, scales)


def _weights(matrix: Matrix) -> _Part:
    return _Part({"format": matrix.format}, {**matrix.reads}, matrix.parameters)


def _input(step: Product, is_wide: bool) -> _Part:
    a, coding, parameters = step.operands[0], None, None
    if step.quantization:
        data_type, parameters = step.quantization
        coding = Coding(
            data_type, a.data_type == data_type, isinstance(parameters.buffer, RangeBuffer)
        )
    return _Part({"wide_a": is_wide, "coding": coding}, {"a": a, "quantization": parameters}, {})


def _result(output: View, epilogue: Epilogue) -> _Part:
    """For epilogue.wgsl. The epilogue's views have the output's four axes."""
    factors, bias, addend = epilogue.factors, epilogue.bias, epilogue.residual or epilogue.gate
    variant: dict[str, Hashable] = {
        "output_type": output.data_type,
        "wide_output": is_quads(output, factors, bias, addend),
        "has_factors": factors is not None,
        "activation": "clamp" if epilogue.activation == "none" else epilogue.activation,
        "is_gated": epilogue.gate is not None,
    }
    parameters: Parameters = {
        "batches": output.shape[:2],
        "rows": output.shape[2],
        "columns": output.shape[3],
        "output_strides": output.strides,
        "bias_strides": bias.strides if bias else (),
        "addend_strides": addend.strides if addend else (),
        "bounds": epilogue.bounds if epilogue.activation == "clamp" else (-math.inf, math.inf),
        "scale": epilogue.scale,
        "has_bias": bias is not None,
        "has_addend": addend is not None,
        **({"factor_strides": factors.strides} if factors else {}),
        **({} if output.data_type == "float32" else {"output_zero": epilogue.zero_point}),
    }
    return _Part(variant, {"factors": factors, "bias": bias, "addend": addend}, parameters)


def _pared_down(result: _Part) -> _Part:
    """Tensor cores leave the epilogue a large share of the time, which is worth more pipelines."""
    activation = result.variant["activation"]
    if activation == "clamp":
        activation = _PLAIN_CLAMPS.get(result.parameters["bounds"], activation)
    may_add = result.reads["addend"] is not None
    return result | _Part({"activation": activation, "may_add": may_add}, {}, {})


def _division(product: tiles.Product, workgroups: int) -> _Part:
    return _Part({"has_small_indices": are_small(product.rows, product.inner, workgroups)}, {}, {})


def _may_use_matrices(a: _Part, matrix: Matrix, limits: Limits) -> bool:
    """They take terms that the graph has in float16, or int8 weights with no zero point."""
    view, coding, format_ = a.reads["a"], a.variant["coding"], matrix.format
    assert view
    if not matrices.shape_for(limits, coding is not None):
        return False
    if isinstance(coding, Coding):
        return not format_.has_zero_points and (coding.is_stored or view.size == view.buffer.size)
    has_half_weights = format_.bits == 16 or format_.has_half_scales
    return view.buffer.is_half and (has_half_weights or matrix.reads["b"].buffer.is_half)


def _is_in_chunks(view: View | None, run: object, terms: int) -> bool:
    """Whether runs of that length along its last axis can be read `terms` elements at a time."""
    assert view
    assert isinstance(run, int)
    strides = [view.strides[axis] for axis in range(3) if view.shape[axis] > 1]
    return view.strides[3] == 1 and all(each % terms == 0 for each in (run, view.offset, *strides))


def _product(
    a: _Part, matrix: Matrix, output: View, epilogue: Epilogue, limits: Limits
) -> Iterator[Dispatch]:
    *batches, rows, columns = output.shape
    is_integer = a.variant["coding"] is not None
    product = tiles.Product(
        math.prod(batches), rows, columns, matrix.inner, matrix.format.bits, is_integer
    )
    operands = a | _weights(matrix) | _Part({}, {}, {"inner": product.inner})
    result, flops = _result(output, epilogue), 2 * product.multiplications
    kind = "integer" if is_integer else f"{matrix.format.bits}-bit" * (matrix.format.bits < 32)
    if product.wastes_tiles:
        workgroups = workgroups_for(product.quads)
        yield (operands | result).dispatch("matmul_direct", output, workgroups, flops, kind)
        return
    if product.suits_matvec:
        shape = tiles.choose_matvec(product, limits)
        workgroups = shape.workgroups(product)
        own = _Part({**shape._asdict(), "shuffles": limits.has_subgroups}, {}, {})
        whole = operands | result | own | _division(product, workgroups)
        yield whole.dispatch("matvec", output, workgroups, flops, kind)
        return
    name, tiling = "matmul_matrices", None
    if _may_use_matrices(a, matrix, limits):
        tiling = matrices.choose_matrices(product, limits)
    if tiling is None:
        name, tiling = "matmul", tiles.choose_tiling(product, limits)
    else:
        view, coding = a.reads["a"], a.variant["coding"]
        if view and isinstance(coding, Coding) and not coding.is_stored:
            yield (quantizing := quantized(view, coding, a.reads["quantization"]))
            view = view._replace(buffer=quantizing.output.buffer)
            operands |= _Part({"coding": coding._replace(is_stored=True)}, {"a": view}, {})
        run = a.parameters.get("group_channels", product.inner)
        variant: dict[str, Hashable] = {
            "shape": matrices.shape_for(limits, is_integer),
            "a_in_chunks": _is_in_chunks(view, run, 16 if is_integer else 8),
            "b_in_chunks": _is_in_chunks(matrix.reads["b"], columns, 8),
        }
        operands |= _Part(variant, {}, {})

    grid = tiling.grid(product)
    splits = grid[3]
    target, written, split_stride = result, output, 0
    if splits > 1:
        written = View.new("float32", (splits, *batches, rows, padded(columns, 4)))
        target, split_stride = _result(written.select(0, 0), Epilogue()), written.strides[0]
    if name == "matmul_matrices":
        target = _pared_down(target)
    tiled = _division(product, math.prod(grid)) | _Part(
        {"tile": tiling.tile},
        {},
        {"grid": grid, "inner_per_split": tiling.inner_per_split, "split_stride": split_stride},
    )
    detail = ", ".join(filter(None, [str(tiling.tile), kind, f"{splits} splits" * (splits > 1)]))
    yield (operands | target | tiled).dispatch(name, written, math.prod(grid), flops, detail)
    if splits > 1:
        sums = _Part({}, {"partials": written}, {"quads": product.quads, "splits": splits})
        yield (result | sums).dispatch("matmul_finish", output, workgroups_for(product.quads))
