"""The right operand of a product, laid out for weights.wgsl."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnapi._compiler.program import Weights
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import Buffer, View
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import ITEM_SIZES, Array, Shape
from nnapi.backends.webgpu._kernels.constants import side_by_side
from nnapi.backends.webgpu._kernels.dispatch import starts_quads
from nnapi.backends.webgpu._limits import Limits, padded
from nnapi.backends.webgpu._shaders import Parameters


class Format(NamedTuple):
    """What a shader is specialised for."""

    bits: int
    is_wide: bool = True  # whether it can be read a quad at a time
    is_scaled: bool = False
    block: int = 0  # the rows that share a scale, or 0 for all
    has_half_scales: bool = False
    has_zero_points: bool = False


class Matrix(NamedTuple):
    format: Format
    inner: int
    reads: dict[str, View]
    parameters: Parameters


def format_of(weights: Weights) -> Format:
    if isinstance(weights, View):
        return Format(8 * ITEM_SIZES[weights.data_type])
    return Format(
        weights.bits,
        is_scaled=True,
        block=weights.block if weights.scales.shape[1] > 1 else 0,
        has_half_scales=weights.scales.data_type == "float16",
        has_zero_points=isinstance(weights.zero_points, View),
    )


def is_narrow(weights: Weights) -> bool:
    return format_of(weights).bits < 32


def packed_bytes(weights: Weights) -> int:
    """Of the largest buffer that they are packed into."""
    if isinstance(weights, Quantized):
        return padded(weights.codes.shape[1], 4) * padded(weights.shape[-1], 4)
    *batches, inner, columns = weights.distinct_batches().shape
    column_bytes = padded(inner * ITEM_SIZES[weights.data_type], 4)
    return math.prod(batches) * column_bytes * padded(columns, 4)


def columns_of(weights: Weights, kept: range) -> Weights:
    if isinstance(weights, View):
        return weights.slice(3, kept.start, len(kept))
    codes, scales, *zero_points = (view.slice(0, kept.start, len(kept)) for view in weights.views)
    return weights._replace(
        shape=(*weights.shape[:-1], len(kept)),
        codes=codes,
        scales=scales,
        zero_points=zero_points[0] if zero_points else weights.zero_points,
    )


def float_matrix(
    parts: Sequence[Weights], limits: Limits, groups: int = 1, scales: Sequence[float] = ()
) -> Matrix:
    """The parts side by side. Views are `[b0, b1, k, n]`; codes are cut into `groups` batches."""
    if codes := [part for part in parts if isinstance(part, Quantized)]:
        return _scaled_matrix(codes, groups)
    views = [part for part in parts if isinstance(part, View)]
    b, format_ = views[0], format_of(views[0])
    if len(views) == 1 and format_.bits == 32 and not _is_worth_packing(b, limits):
        format_ = format_._replace(is_wide=starts_quads(b))
        return Matrix(format_, b.shape[2], {"b": b}, {"b_strides": b.strides})
    words = side_by_side([view.distinct_batches() for view in views], 32 // format_.bits, scales)
    return Matrix(format_, b.shape[2], {"b": words}, {"b_strides": _strides(words)})


def integer_matrix(parts: Sequence[Quantized], groups: int = 1) -> Matrix:
    """For matmul_integers.wgsl."""
    words = side_by_side([_by_group(part.codes, groups) for part in parts], 4)
    has_zero_points = any(part.zero_points != 0 for part in parts)
    reads = {"b": words, "columns": _column_table(parts, groups)}
    format_ = Format(8, has_zero_points=has_zero_points)
    return Matrix(format_, parts[0].codes.shape[1], reads, {"b_strides": _strides(words)})


def _is_worth_packing(b: View, limits: Limits) -> bool:
    is_as_wanted = starts_quads(b) and b.size >= b.buffer.size
    return b.is_constant and not is_as_wanted and packed_bytes(b) <= limits.binding_bytes


def _scaled_matrix(parts: Sequence[Quantized], groups: int) -> Matrix:
    first = parts[0]
    fields = zip(*([_by_group(view, groups) for view in part.views] for part in parts), strict=True)
    reads = {
        name: side_by_side(views, 4 if name == "b" else 1)
        for name, views in zip(("b", "scales", "zero_points"), fields, strict=False)
    }
    parameters: Parameters = {
        "b_strides": _strides(reads["b"]),
        "scale_strides": _strides(reads["scales"]),
        "zero_point": first.zero_points if isinstance(first.zero_points, int) else 0,
    }
    return Matrix(format_of(first), math.prod(first.shape[:-1]), reads, parameters)


def _column_table(parts: Sequence[Quantized], groups: int) -> View:
    """`[groups, 3, columns]`: the bits of each scale, the sum of the codes, and the zero point."""
    columns = sum(part.shape[-1] for part in parts) // groups
    shape = (groups, 3, padded(columns, 4))

    def rows_for(part: Quantized) -> Array:
        zeros = part.zero_points
        rows = np.empty((3, part.shape[-1]), np.int32)
        rows[0] = part.scales.array()[:, 0].view(np.int32)
        rows[1] = part.codes.array().sum(axis=1, dtype=np.int32)
        rows[2] = zeros if isinstance(zeros, int) else zeros.array()[:, 0]
        return rows

    def read() -> Array:
        table = np.zeros(shape, np.int32)
        rows = np.concatenate([rows_for(part) for part in parts], axis=1)
        table[..., :columns] = rows.reshape(3, groups, columns).swapaxes(0, 1)
        return table

    sources = [it.constant_key if isinstance(it, View) else it for part in parts for it in part]
    constant = Constant(("webgpu columns", groups, *sources), read)
    return View.of(Buffer("int32", math.prod(shape), constant), shape)


def _by_group(rows: View, groups: int) -> View:
    """From `[n, k]` to `[1, groups, k, n / groups]`."""
    (count, length), (down, along) = rows.shape, rows.strides
    shape = (1, groups, length, count // groups)
    return rows._replace(shape=shape, strides=(0, down * shape[3], along, down))


def _strides(words: View) -> Shape:
    """Of the result of `side_by_side`, counted in groups. A single batch serves for all."""
    outer = zip(words.shape[:3], words.strides, strict=False)
    return (*(stride // words.shape[4] * (size > 1) for size, stride in outer), 1)
