"""Matrix products, for product.c."""

import math
from typing import NamedTuple

from nnapi._compiler.program import Epilogue, MatMul
from nnapi._compiler.view import View
from nnapi._rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._abi import Strides
from nnapi.backends.wasm._jobs import Encoded, Job, even_part
from nnapi.backends.wasm._kernels.maps import copy_job
from nnapi.backends.wasm._kernels.packing import Panels, pack
from nnapi.backends.wasm._kernels.structs import encode_epilogue


class Convolution(NamedTuple):
    """What makes a product a convolution. Its inner batches are then the groups."""

    patches: _abi.Patches | None
    pieces: int  # that each row of A is found in
    pass_multiple: int = 8
    row_step: int = 1


def encode_matmul(step: MatMul) -> Encoded:
    a, jobs = step.a, []
    if a.shape[3] > 1 and a.strides[3] != 1:
        a = View.new("float32", a.shape)
        jobs.append(copy_job(a, step.a))
    panels = pack(step.b)
    return "matmul", [*jobs, *panels.jobs, product(a, panels, step.output, step.epilogue)]


def product(
    a: View,
    panels: Panels,
    output: View,
    epilogue: Epilogue,
    convolution: Convolution | None = None,
) -> Job:
    """`output`, and the residual, are `[outer, inner, rows, columns]`."""
    outer, inner, rows, columns = output.shape
    depth = panels.data.shape[3]
    patches, pieces, pass_multiple, row_step = convolution or Convolution(None, 1)
    row_step = min(row_step, rows)
    block_columns = _block_columns(output, depth)
    tiles = ceil_div(ceil_div(rows, row_step), _abi.TILE_ROWS) * row_step
    arguments = _abi.Product(
        inner_batches=inner,
        rows=rows,
        columns=columns,
        depth=depth,
        block_columns=block_columns,
        pass_depth=even_part(depth, _abi.MAX_PASS_DEPTH, pass_multiple),
        row_step=row_step,
        patches=[patches] if patches else None,
        a=a,
        panels=panels.data,
        output=output,
        a_strides=Strides(*a.strides[:3]),
        panel_strides=panels.strides,
        output_strides=Strides(*output.strides[:3]),
        residual_strides=Strides(*(epilogue.residual or output).strides[:3]),
        bias_strides=Strides(0, columns if patches else 0, 0),
        epilogue=encode_epilogue(epilogue, columns * inner if patches else columns),
    )
    items = outer * inner * ceil_div(columns, block_columns) * tiles
    # Few rows or columns cost nearly as much as a whole tile.
    sums = outer * inner * max(rows, 4) * math.prod(panels.data.shape[2::2])
    nanoseconds = sums * (depth * _tuning.MULTIPLY_ADD + _tuning.SIMPLE_ELEMENT)
    return Job("product", arguments, items, nanoseconds + items * pieces * _tuning.ITEM_OVERHEAD)


def _block_columns(output: View, depth: int) -> int:
    outer, inner, rows, columns = output.shape
    most = _tuning.B_BLOCK_BYTES // (4 * depth)
    if rows < columns:  # B is the larger, so threads should read different parts of it
        most = min(most, columns // ceil_div(_tuning.FEWEST_BLOCKS, outer * inner))
    most = min(max(most, _tuning.NARROWEST_BLOCK), _abi.MAX_BLOCK_COLUMNS)
    return even_part(columns, most, 4 * _abi.PANEL_WIDTH)
