"""Matrix products, for product.c, row_product.c and rounded_product.c."""

import dataclasses
from typing import NamedTuple

from nnapi._compiler.program import Epilogue, Lookup, MatMul
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import View
from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._abi import Strides
from nnapi.backends.wasm._jobs import Encoded, Job, even_part
from nnapi.backends.wasm._kernels.maps import copy_job
from nnapi.backends.wasm._kernels.packing import Panels, pack
from nnapi.backends.wasm._kernels.quantizing import (
    as_pairs,
    as_runs,
    as_signed_bytes,
    encode_rescaling,
)
from nnapi.backends.wasm._kernels.sevens import find_sevens
from nnapi.backends.wasm._kernels.structs import encode_epilogue

_BLOCK_MULTIPLE = 4 * _abi.PANEL_WIDTH  # the widest tile


class Convolution(NamedTuple):
    """What makes a product a convolution. Its inner batches are then the groups."""

    patches: _abi.Patches | None = None
    pieces: int = 1  # that each row of A is found in
    pass_multiple: int = 8
    row_step: int = 1


@dataclasses.dataclass(frozen=True)
class Multiplication:
    """`output`, the residual and the gate are `[outer, inner, rows, columns]`."""

    a: View
    b: Panels
    output: View
    depth: int
    epilogue: Epilogue = dataclasses.field(default_factory=Epilogue)
    rescaling: _abi.Rescaling | None = None
    convolution: Convolution = dataclasses.field(default_factory=Convolution)

    def tiled(self, widest_decoded: int = _abi.MAX_BLOCK_COLUMNS) -> Job:
        """By the micro-kernel."""
        outer, inner, rows, columns = self.output.shape
        row_step = min(self.convolution.row_step, rows)
        tiles = ceil_div(ceil_div(rows, row_step), _abi.TILE_ROWS) * row_step
        pass_depth = even_part(self.depth, _abi.MAX_PASS_DEPTH, self.convolution.pass_multiple)
        if self.b.weights.bits == 32:
            block_columns, item_tiles = self._cached_block(), 1
        else:
            block_columns = self._decoded_block(pass_depth, tiles, widest_decoded)
            all_tiles = outer * inner * ceil_div(columns, block_columns) * tiles
            most = min(all_tiles // _tuning.FEWEST_DECODING_ITEMS, _abi.TILES_PER_SWEEP)
            item_tiles = even_part(tiles, most)
        return self._job(
            "integer_product" if self.rescaling else "product",
            block_columns,
            block_items=ceil_div(tiles, item_tiles),
            pass_depth=pass_depth,
            item_tiles=item_tiles,
            row_step=row_step,
        )

    def by_bytes(self, lowest: int, in_groups: bool) -> Job:
        """For integer weights that nearly all lie from `lowest` to `lowest + 127`."""
        job = self.tiled(_abi.MAX_DEEP_BLOCK_COLUMNS)
        assert isinstance(job.arguments, _abi.Product)
        return job._replace(
            kernel="byte_product", arguments=_abi.ByteProduct(job.arguments, lowest, in_groups)
        )

    def by_row(self) -> Job:
        """For one row and narrow weights."""
        kernel = "integer_row_product" if self.rescaling else f"row_product_{self.b.weights.bits}"
        return self._job(kernel, _tuning.NARROWEST_BLOCK, block_items=1)

    def rounded(self) -> Job:
        tiles = ceil_div(self.output.shape[2], _abi.ROUNDED_TILE_ROWS)
        block_columns = _tuning.NARROWEST_BLOCK if tiles == 1 else _tuning.ROUNDED_BLOCK
        return self._job("rounded_product", block_columns, block_items=tiles)

    def _cached_block(self) -> int:
        outer, inner, rows, columns = self.output.shape
        most = _tuning.B_BLOCK_BYTES // (4 * self.depth)
        if rows < columns:  # B is the larger, so threads should read different parts of it
            most = min(most, columns // ceil_div(_tuning.FEWEST_BLOCKS, outer * inner))
        return self._even_block(max(most, _tuning.NARROWEST_BLOCK))

    def _decoded_block(self, pass_depth: int, tiles: int, widest: int) -> int:
        """Narrow enough that threads have items to share without decoding a block twice."""
        outer, inner, _, columns = self.output.shape
        sweeps = outer * inner * ceil_div(tiles, _abi.TILES_PER_SWEEP)
        blocks = ceil_div(_tuning.FEWEST_DECODING_ITEMS, sweeps)
        most = ceil_div(columns, _BLOCK_MULTIPLE) * _BLOCK_MULTIPLE // blocks
        most = min(most, widest, _abi.DECODED_WORDS // (pass_depth + _abi.DECODED_MARGIN))
        if pass_depth < self.depth:
            most = min(most, _abi.MAX_DEEP_BLOCK_COLUMNS)
        return self._even_block(most)

    def _even_block(self, most: int) -> int:
        return even_part(self.output.shape[3], min(most, _abi.MAX_BLOCK_COLUMNS), _BLOCK_MULTIPLE)

    def _job(
        self,
        kernel: str,
        block_columns: int,
        block_items: int,
        pass_depth: int = 0,
        item_tiles: int = 1,
        row_step: int = 1,
    ) -> Job:
        outer, inner, rows, columns = self.output.shape
        epilogue, patches = self.epilogue, self.convolution.patches
        residual = epilogue.residual or epilogue.gate or self.output
        arguments = _abi.Product(
            inner_batches=inner,
            rows=rows,
            columns=columns,
            depth=self.depth,
            block_columns=block_columns,
            pass_depth=pass_depth,
            item_tiles=item_tiles,
            row_step=row_step,
            patches=[patches] if patches else None,
            rescaling=[self.rescaling] if self.rescaling else None,
            a=self.a,
            b=self.b.weights,
            output=self.output,
            a_strides=Strides(*self.a.strides[:3]),
            output_strides=Strides(*self.output.strides[:3]),
            residual_strides=Strides(*residual.strides[:3]),
            b_strides=self.b.strides,
            bias_strides=Strides(0, columns if patches else 0, 0),
            epilogue=encode_epilogue(epilogue, is_half=self.output.buffer.is_half),
        )
        items = outer * inner * ceil_div(columns, block_columns) * block_items
        # Few rows or columns cost nearly as much as a whole tile.
        sums = outer * inner * max(rows, 4) * ceil_div(columns, _abi.PANEL_WIDTH) * _abi.PANEL_WIDTH
        nanoseconds = sums * (self.depth * _tuning.MULTIPLY_ADD + _tuning.SIMPLE_ELEMENT)
        overhead = items * item_tiles * self.convolution.pieces * _tuning.ITEM_OVERHEAD
        return Job(kernel, arguments, items, nanoseconds + overhead)


def encode_matmul(step: MatMul, groups_bytes: bool) -> Encoded:
    a, b, rescaling = step.a, pack(step.b, step.epilogue.factors), None
    bits, is_rounded = b.weights.bits, _may_round(step)
    sevens = None
    if step.quantization:
        assert isinstance(step.b, Quantized)
        if a.shape[2] > 1 and a.shape[3] >= _tuning.SHALLOWEST_BYTE_PRODUCT:
            sevens = find_sevens(step.b)
        a, jobs = (as_signed_bytes if sevens else as_pairs)(a, step.quantization)
        rescaling = encode_rescaling(step, step.quantization)
    elif is_rounded:
        a, jobs = as_runs(a)
    elif a.shape[3] > 1 and a.strides[3] != 1:
        a = View.new("float32", a.shape)
        jobs = [copy_job(a, step.a)]
    else:
        jobs = []
    rows, depth = a.shape[2], step.a.shape[3] if is_rounded else a.shape[3]
    product = Multiplication(a, b, step.output, depth, step.epilogue, rescaling)
    has_whole_words = rescaling or depth * bits % 32 == 0
    if is_rounded:
        name, job = "matmul_rounded", product.rounded()
    elif sevens:
        in_groups = groups_bytes and sevens.suits_groups
        name = "matmul_byte_groups" if in_groups else "matmul_bytes"
        job = product.by_bytes(sevens.lowest, in_groups)
    elif rows == 1 and bits < 32 and has_whole_words and depth <= _tuning.DEEPEST_ROW:
        name, job = "matvec", product.by_row()
    else:
        name, job = "matmul", product.tiled()
    return name + kind_suffix(b, rescaling), [*jobs, *b.jobs, job]


def _may_round(step: MatMul) -> bool:
    b = step.b
    is_4_bit = isinstance(b, Quantized) and b.bits == 4 and b.block % _abi.RUN_LENGTH == 0
    return step.may_quantize and is_4_bit


def kind_suffix(b: Panels, rescaling: _abi.Rescaling | None = None) -> str:
    """For a step's name in a profile."""
    bits = b.weights.bits
    return "_integer" if rescaling else {32: "", 16: "_float16"}.get(bits, f"_{bits}bit")


def encode_lookup(step: Lookup) -> Encoded:
    table, (count, depth) = pack(step.table), (step.indices.size, step.table.shape[2])
    arguments = _abi.Lookup(
        table=table.weights, indices=step.indices, output=step.output, depth=depth
    )
    job = Job("lookup", arguments, count, count * depth * _tuning.HARD_ELEMENT)
    return "lookup" + kind_suffix(table), [job]
