"""The shapes of the tiled matmul, and which one suits a product."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol, TypeVar

from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._limits import MAX_LOOP, Limits

MAX_INTEGER_INNER = 1 << 17
_MATVEC_INVOCATIONS = 256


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

    def terms(self, product: "Product") -> int:
        return self.depth * product.terms_per_word

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}x{self.depth}"


class Product(NamedTuple):
    batches: int
    rows: int
    columns: int
    inner: int
    bits: int = 32  # of a weight
    is_integer: bool = False  # then a word holds four terms, and the sum is never split

    @property
    def multiplications(self) -> int:
        return self.batches * self.rows * self.columns * self.inner

    @property
    def terms_per_word(self) -> int:
        return 4 if self.is_integer else 1

    @property
    def quads(self) -> int:
        """In the output, with each row padded to whole ones."""
        return self.batches * self.rows * ceil_div(self.columns, 4)

    @property
    def wastes_tiles(self) -> bool:
        """Whether it is many short products that would each fill little of the smallest tile."""
        is_thin = self.columns <= 8 or self.rows * self.columns <= 64
        is_many = self.batches > 1 and self.quads >= 1024
        return is_thin and is_many and self.inner <= 256 and not self.is_integer

    @property
    def suits_matvec(self) -> bool:
        """Whether it has few rows, and sums that are neither too short nor too long to share."""
        return self.rows <= 4 and 64 <= self.inner <= 1 << 14


class Matvec(NamedTuple):
    """See matvec.wgsl."""

    across: int
    run: int
    runs: int

    def workgroups(self, product: Product) -> int:
        return product.batches * product.rows * ceil_div(product.columns, 4 * self.across)


def choose_matvec(product: Product, limits: Limits) -> Matvec:
    """Wider strips read memory better, if there are still enough of them to fill the GPU."""
    across = next((n for n in (32, 16, 8, 4) if product.quads >= 2.9 * limits.processors * n), 2)
    run = {32: 4, 16: 8}.get(product.bits, 16)
    # Shorter runs give every invocation a share of a short sum.
    if product.inner * across <= _MATVEC_INVOCATIONS * 8 and product.bits >= 4:
        run = run if product.is_integer else min(run, 8)
    is_one_pass = product.inner * across <= _MATVEC_INVOCATIONS * run
    return Matvec(across, run, runs=1 if is_one_pass else 2)


class Sides(Protocol):
    @property
    def rows(self) -> int: ...

    @property
    def columns(self) -> int: ...

    def terms(self, product: Product) -> int:
        """How far along the inner dimension one round goes."""


AnyTile = TypeVar("AnyTile", bound=Sides)


class Tiling(NamedTuple):
    tile: Sides
    inner_per_split: int

    def grid(self, product: Product) -> tuple[int, int, int, int]:
        """Workgroups across the columns, down the rows, through the batches and the splits."""
        return (
            ceil_div(product.columns, self.tile.columns),
            ceil_div(product.rows, self.tile.rows),
            product.batches,
            ceil_div(product.inner, self.inner_per_split),
        )


class Costs(NamedTuple):
    """Microseconds, fitted to timings of the products in common models on an H100."""

    round: float  # of a processor's time, for one workgroup to go `depth` further
    workgroup: float  # of a processor's time, to start one and store its tile
    latency: float  # of each round, which other workgroups cannot hide


_SMALL = Tile(16, 32, 64, down=4, across=8, slices=8)
_SQUARE = Tile(64, 64, 16, down=8, across=16)
_WIDE = Tile(32, 128, 16, down=4, across=32)
TILES = {
    _SMALL: Costs(0.287, 0.39, 0.24),
    Tile(32, 32, 32, down=8, across=8, slices=2): Costs(0.219, 0.31, 0.28),
    _SQUARE: Costs(0.374, 0.80, 0.27),
    _WIDE: Costs(0.367, 0.79, 0.32),
    Tile(64, 128, 16, down=8, across=16, stages=2): Costs(0.66, 6.0, 0.60),
}
# Decoding weights moves the balance a little.
_HALF_TILES = {it._replace(stages=2) if it == _SQUARE else it: costs for it, costs in TILES.items()}
CODED_TILES = TILES | {Tile(96, 64, 16, down=8, across=16): Costs(0.535, 1.2, 0.22)}
INTEGER_TILES = {
    _SMALL: Costs(0.8, 0.39, 0.47),
    Tile(16, 32, 32, down=4, across=8, slices=4): Costs(0.28, 0.2, 0.53),
    _SQUARE: Costs(1.15, 1.0, 0.4),
    _WIDE: Costs(0.8, 1.0, 0.43),
}
# A software adapter spends most of a small product's time compiling it.
_SOFTWARE_TILES = {Tile(16, 16, 16, down=16, across=4): Costs(0.07, 0.39, 0.06)}
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_FINISH_COST = 4.0  # of the dispatch that adds up the splits
_PARTIAL_COST = 3e-6  # of each element that it reads
_SOFTWARE_THRESHOLD = 1 << 24  # multiplications, past which running costs more than compiling


@lru_cache(maxsize=1024)
def choose_tiling(product: Product, limits: Limits) -> Tiling:
    """By estimate rather than by trial, so that the order of each sum is the same every time."""
    if limits.is_software and product.multiplications > _SOFTWARE_THRESHOLD:
        # Two tiles are few to compile, and a CPU gains nothing from splits.
        return tiling_of(product, _SQUARE if product.rows > _SMALL.rows else _SMALL)
    tiles = _costs_for(product, limits).items()
    fitting = {tile: it for tile, it in tiles if tile.workgroup_bytes <= limits.workgroup_bytes}
    return cheapest(product, fitting, _SPLITS, limits)


def cheapest(
    product: Product, costs: Mapping[AnyTile, Costs], splits: Sequence[int], limits: Limits
) -> Tiling:
    estimates = {
        (tiling := tiling_of(product, tile, count)): _estimate(product, tiling, cost, limits)
        for tile, cost in costs.items()
        for count in ([1] if product.is_integer else splits)
        if count == 1 or count * 16 * product.quads <= limits.binding_bytes
    }
    return min(estimates, key=estimates.__getitem__)


def tiling_of(product: Product, tile: Sides, splits: int = 1) -> Tiling:
    terms = tile.terms(product)
    return Tiling(tile, terms * min(ceil_div(product.inner, terms * splits), MAX_LOOP))


def _costs_for(product: Product, limits: Limits) -> dict[Tile, Costs]:
    if limits.is_software:
        return _SOFTWARE_TILES
    if product.is_integer:
        return INTEGER_TILES
    return {32: TILES, 16: _HALF_TILES}.get(product.bits, CODED_TILES)


def _estimate(product: Product, tiling: Tiling, costs: Costs, limits: Limits) -> float:
    grid = tiling.grid(product)
    rounds, splits = tiling.inner_per_split // tiling.tile.terms(product), grid[3]
    turns = ceil_div(math.prod(grid), limits.processors)
    time = rounds * costs.latency + turns * (rounds * costs.round + costs.workgroup)
    if splits > 1:
        time += _FINISH_COST + _PARTIAL_COST * splits * math.prod(product[:3])
    return time
