"""The tiles of the product on subgroup matrices, and which one suits a product."""

import math
from typing import NamedTuple

from nnapi.backends.webgpu._kernels.tiles import Costs, Product, Tiling, cheapest, tiling_of
from nnapi.backends.webgpu._limits import MAX_LOOP, Limits, MatrixShape

MAX_INVOCATIONS = 256
_LEAST_SIDE = 8  # below which most of any tile would be padding


class MatrixTile(NamedTuple):
    """See matmul_matrices.wgsl."""

    rows: int
    columns: int
    chunks: int  # of 16 bytes, along the inner dimension
    # Subgroups:
    down: int
    across: int
    fetches_late: bool = False  # only after the barrier, which some tiles measure faster with

    def terms(self, product: Product) -> int:
        return self.chunks * (16 if product.is_integer else 8)

    def workgroup_bytes(self, shape: MatrixShape) -> int:
        operands = (self.rows + self.columns) * (self.chunks + 1)
        sums = self.down * shape.m * (self.columns // 4 + 2 * self.across)
        return 16 * max(operands, sums)

    def fits(self, shape: MatrixShape, limits: Limits) -> bool:
        own_columns, terms = self.columns // self.across, 16 if shape.is_integer else 8
        return (
            self.rows // self.down % shape.m == own_columns % shape.n == 0
            and shape.m * own_columns % (4 * shape.subgroup_size) == 0
            and self.chunks * terms % shape.k == 0
            and 2 * shape.k >= terms
            and self.down * self.across * shape.subgroup_size <= MAX_INVOCATIONS
            and self.workgroup_bytes(shape) < limits.workgroup_bytes  # range.wgsl needs a little
        )

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"


# NVIDIA's driver shares 48 KB of workgroup memory between all the workgroups on a processor. So the
# deepest tile suits a grid with one for each processor, and shallow ones overlap in a larger grid.
_SMALL = MatrixTile(32, 32, 16, down=2, across=2)
_SQUARE = MatrixTile(64, 64, 8, down=2, across=2)
_TALL = MatrixTile(128, 64, 4, down=2, across=2)
_COSTS = {
    _SMALL: Costs(0.46, 0.1, 0.49),
    _SQUARE: Costs(0.32, 0.91, 0.51),
    _TALL: Costs(0.25, 0.66, 0.41),
    MatrixTile(128, 128, 4, down=2, across=2, fetches_late=True): Costs(0.28, 3.92, 0.41),
    MatrixTile(128, 128, 8, down=2, across=4, fetches_late=True): Costs(0.96, 1.78, 0.37),
}
_SPLITS = (1, 2, 4)
_DEEP = MatrixTile(128, 128, 8, down=2, across=2)  # where B is a tensor, whose rows are only copied
MATRIX_TILES = (*_COSTS, _DEEP)
_SOFTWARE = MatrixTile(16, 32, 4, down=2, across=4)  # Mesa compiles larger ones very slowly


def shape_for(limits: Limits, is_integer: bool = False) -> MatrixShape | None:
    return next((it for it in limits.matrix_shapes if it.is_integer == is_integer), None)


def choose_matrices(product: Product, limits: Limits) -> Tiling | None:
    """None if the device has no matrices that suit the product."""
    shape, side = shape_for(limits, product.is_integer), min(product.rows, product.columns)
    if shape is None or side < _LEAST_SIDE or product.inner > 16 * MAX_LOOP:
        return None
    if limits.is_software:
        return tiling_of(product, _SOFTWARE) if _SOFTWARE.fits(shape, limits) else None
    special = (_TALL, _SQUARE) if product.is_integer else (_DEEP,) if product.bits == 32 else ()
    for tile in special:
        if tile.fits(shape, limits) and _fills_the_gpu(product, tile, limits):
            return tiling_of(product, tile)
    costs = {tile: it for tile, it in _COSTS.items() if tile.fits(shape, limits)}
    if costs and not product.is_integer:
        return cheapest(product, costs, _SPLITS, limits)
    return tiling_of(product, _SMALL) if _SMALL.fits(shape, limits) else None


def _fills_the_gpu(product: Product, tile: MatrixTile, limits: Limits) -> bool:
    is_mostly_used = 2 * product.rows > tile.rows and 2 * product.columns > tile.columns
    return is_mostly_used and math.prod(tiling_of(product, tile).grid(product)) >= limits.processors
