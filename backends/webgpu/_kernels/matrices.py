"""The tiles of the product on subgroup matrices, and which one suits a product."""

import math
from typing import NamedTuple

from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._kernels.tiles import Product
from nnapi.backends.webgpu._limits import MAX_LOOP, Limits, MatrixShape

_MAX_INVOCATIONS = 256
_LEAST_SIDE = 8  # below which most of any tile would be padding


class MatrixTile(NamedTuple):
    """See matmul_matrices.wgsl."""

    rows: int
    columns: int
    chunks: int  # of 16 bytes, along the inner dimension
    # Subgroups:
    down: int
    across: int

    def workgroup_bytes(self, shape: MatrixShape) -> int:
        operands = (self.rows + self.columns) * (self.chunks + 1)
        sums = self.down * shape.m * (self.columns // 4 + self.across)
        return 16 * max(operands, sums)

    def grid(self, product: Product) -> tuple[int, int, int]:
        """Workgroups across the columns, down the rows, and through the batches."""
        sides = ceil_div(product.columns, self.columns), ceil_div(product.rows, self.rows)
        return (*sides, product.batches)

    def fits(self, shape: MatrixShape, limits: Limits) -> bool:
        own_columns, terms = self.columns // self.across, 16 if shape.is_integer else 8
        return (
            self.rows // self.down % shape.m == own_columns % shape.n == 0
            and shape.m * own_columns % (4 * shape.subgroup_size) == 0
            and self.chunks * terms % shape.k == 0
            and 2 * shape.k >= terms
            and self.down * self.across * shape.subgroup_size <= _MAX_INVOCATIONS
            and self.workgroup_bytes(shape) < limits.workgroup_bytes  # range.wgsl needs a little
        )

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"


# The largest first.
MATRIX_TILES = (
    MatrixTile(256, 128, 4, down=4, across=2),
    MatrixTile(128, 128, 4, down=2, across=2),
    MatrixTile(128, 64, 8, down=2, across=2),
    MatrixTile(64, 64, 8, down=2, across=2),
    MatrixTile(32, 32, 16, down=2, across=2),
)
# In place of the two largest, where B is a tensor whose rows are only copied.
DEEP_MATRIX_TILE = MatrixTile(128, 128, 8, down=2, across=2)
# Quantizing the input takes more registers, and with smaller tiles more time than matrices save.
INTEGER_MATRIX_TILE = MatrixTile(128, 256, 4, down=2, across=4)
SOFTWARE_TILE = MatrixTile(16, 32, 4, down=2, across=4)  # Mesa compiles larger ones very slowly


def choose_matrices(product: Product, limits: Limits) -> tuple[MatrixShape, MatrixTile] | None:
    """The largest tile of which there are enough to fill the GPU, if the device has any."""
    shape = next((it for it in limits.matrix_shapes if it.is_integer == product.is_integer), None)
    is_thin = min(product.rows, product.columns) < _LEAST_SIDE
    if shape is None or is_thin or product.inner > 16 * MAX_LOOP:
        return None
    if limits.is_software:
        return (shape, SOFTWARE_TILE) if SOFTWARE_TILE.fits(shape, limits) else None
    tiles = (DEEP_MATRIX_TILE, *MATRIX_TILES[2:]) if product.bits == 32 else MATRIX_TILES
    for tile in [INTEGER_MATRIX_TILE] if product.is_integer else tiles:
        is_enough = math.prod(tile.grid(product)) >= limits.processors
        is_filled = 2 * product.rows > tile.rows and 2 * product.columns > tile.columns
        if ((is_enough and is_filled) or tile is MATRIX_TILES[-1]) and tile.fits(shape, limits):
            return shape, tile
    return None
