"""Matrix products, for product.c."""

import math
from typing import NamedTuple

from nnapi._compiler.program import Epilogue, MatMul
from nnapi._compiler.view import View
from nnapi._rounding import ceil_div
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._calls import Call, Encoded, Target, Word, even_part
from nnapi.backends.wasm._kernels.maps import copy_call
from nnapi.backends.wasm._kernels.packing import Panels, pack
from nnapi.backends.wasm._kernels.structs import epilogue_words


class Patches(NamedTuple):
    """What makes a product a convolution. Its inner batches are then the groups."""

    words: list[Word] | None
    pieces: int  # that each row of A is found in
    pass_multiple: int = 8
    row_step: int = 1


def encode_matmul(step: MatMul, target: Target) -> Encoded:
    a, calls = step.a, []
    if a.shape[3] > 1 and a.strides[3] != 1:
        a = View.new("float32", a.shape)
        calls.append(copy_call(a, step.a))
    panels = pack(step.b, target.symbols["panel_width"])
    return "matmul", [*calls, *panels.calls, product(a, panels, step.output, step.epilogue, target)]


def product(
    a: View,
    panels: Panels,
    output: View,
    epilogue: Epilogue,
    target: Target,
    patches: Patches | None = None,
) -> Call:
    """`output`, and the residual, are `[outer, inner, rows, columns]`."""
    outer, inner, rows, columns = output.shape
    depth = panels.data.shape[3]
    words, pieces, pass_multiple, row_step = patches or Patches(None, 1)
    row_step = min(row_step, rows)
    block_columns = _block_columns(output, depth, target)
    tiles = ceil_div(ceil_div(rows, row_step), target.symbols["tile_rows"]) * row_step
    arguments: list[Word] = [
        *(inner, rows, columns, depth, block_columns),
        even_part(depth, target.symbols["max_pass_depth"], pass_multiple),
        *(row_step, words, a, panels.data, output),
        *a.strides[:3],
        *panels.strides,
        *output.strides[:3],
        *(epilogue.residual or output).strides[:3],
        *(0, columns if patches else 0, 0),  # the bias's strides
        *epilogue_words(epilogue, columns * inner if patches else columns),
    ]
    items = outer * inner * ceil_div(columns, block_columns) * tiles
    # Few rows or columns cost nearly as much as a whole tile.
    sums = outer * inner * max(rows, 4) * math.prod(panels.data.shape[2::2])
    nanoseconds = sums * (depth * _tuning.MULTIPLY_ADD + _tuning.SIMPLE_ELEMENT)
    return Call("product", arguments, items, nanoseconds + items * pieces * _tuning.ITEM_OVERHEAD)


def _block_columns(output: View, depth: int, target: Target) -> int:
    outer, inner, rows, columns = output.shape
    most = _tuning.B_BLOCK_BYTES // (4 * depth)
    if rows < columns:  # B is the larger, so each thread should read a part of its own
        most = min(most, columns // ceil_div(target.threads, outer * inner))
    most = min(max(most, _tuning.NARROWEST_BLOCK), target.symbols["max_block_columns"])
    return even_part(columns, most, 4 * target.symbols["panel_width"])
