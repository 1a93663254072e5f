"""The shapes of the tiled matmul, and which one suits a product."""

from functools import lru_cache
from typing import NamedTuple

from nnapi.backends.webgpu._limits import MAX_LOOP, Limits, ceil_div


class Tile(NamedTuple):
    """See matmul.wgsl."""

    rows: int
    columns: int
    depth: int
    down: int
    across: int
    slices: int = 1
    stages: int = 1  # a second copy in workgroup memory saves a barrier in each round

    @property
    def invocations(self) -> int:
        return self.down * self.across * self.slices

    @property
    def a_pitch(self) -> int:
        """Quads from one row of A to the next, such that the two are in different banks."""
        return self.depth // 4 + (self.depth % 32 == 0)

    @property
    def workgroup_bytes(self) -> int:
        operands = self.stages * (16 * self.rows * self.a_pitch + 4 * self.depth * self.columns)
        return max(operands, 4 * self.slices * self.rows * self.columns * (self.slices > 1))

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}x{self.depth}"


class Product(NamedTuple):
    batches: int
    rows: int
    columns: int
    inner: int


class Tiling(NamedTuple):
    tile: Tile
    inner_per_split: int


TILES = (Tile(32, 32, 32, 8, 8, 2), Tile(64, 64, 16, 8, 16), Tile(128, 128, 16, 16, 16))


@lru_cache(maxsize=1024)
def choose_tiling(product: Product, limits: Limits) -> Tiling:
    for tile in reversed(TILES):
        count = (
            product.batches
            * ceil_div(product.rows, tile.rows)
            * ceil_div(product.columns, tile.columns)
        )
        if count >= 128 and product.columns > tile.columns // 2:
            break
    rounds = ceil_div(product.inner, tile.depth)
    splits = max(1, min(256 // count, rounds // 6))
    return Tiling(tile, min(ceil_div(rounds, splits), MAX_LOOP) * tile.depth)
